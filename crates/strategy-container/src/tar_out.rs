//! Turning the files in a container or a volume from one tree into another.
//!
//! The engine unpacks archives, and has no call that deletes. But it clears an entry's place
//! before it makes the entry, so a hard link to nothing removes a path and then fails. That
//! needs no program in the container, and takes one request for each path.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_tree_store::{
    ContentReader, Snapshot, Store, sys,
    tree::{Attributes, Node, names_in, nodes_match},
};
use tar::{Builder, EntryType, Header};

use crate::{
    capture::empty_tree,
    engine::Engine,
    fetch::{REQUEST_COST, cost},
    tar_in::XATTR_PREFIX,
};

/// A directory that loses more entries than this may be quicker to remove and write again.
const MANY_REMOVALS: usize = 8;

pub(crate) struct Rewriter<'a> {
    pub(crate) store: &'a Store,
    pub(crate) engine: &'a Engine,
    pub(crate) container: &'a str,
    /// The directory to rewrite, in the trees and in the container.
    pub(crate) top: &'a Path,
    pub(crate) place: &'a Path,
    /// The paths in the trees where something is mounted. All others than `top` are left alone.
    pub(crate) mounts: &'a [PathBuf],
    /// Whether files get the present time, so that build tools notice them.
    pub(crate) touches: bool,
}

#[derive(Default)]
struct Work {
    /// What to remove, and a path that is then gone for good.
    removals: Vec<(PathBuf, PathBuf)>,
    puts: BTreeSet<PathBuf>,
}

impl Rewriter<'_> {
    pub(crate) fn rewrite(&self, from: &Snapshot, to: &Snapshot) -> Result<()> {
        let work = self.plan(from, to)?;
        // What is damaged in the store must come to light before anything is removed.
        if !work.removals.is_empty() {
            self.write_archive(to, &work.puts, &mut io::sink())?;
        }
        work.removals.iter().try_for_each(|(path, witness)| self.remove(path, witness))?;
        if work.puts.is_empty() {
            return Ok(());
        }
        self.engine.upload(self.container, |out| self.write_archive(to, &work.puts, out))
    }

    /// Writes an archive of all that is in `tree` and in no mount.
    pub(crate) fn write_whole(&self, tree: &Snapshot, out: &mut dyn Write) -> Result<()> {
        let work = self.plan(&empty_tree(self.store)?, tree)?;
        self.write_archive(tree, &work.puts, out)
    }

    fn plan(&self, from: &Snapshot, to: &Snapshot) -> Result<Work> {
        let (mut work, store) = (Work::default(), self.store);
        self.compare(
            self.top,
            store.lookup(from.root, self.top)?.as_ref(),
            store.lookup(to.root, self.top)?.as_ref(),
            &mut work,
        )?;
        for set in
            from.links.groups().iter().chain(to.links.groups()).filter(|set| self.is_own(&set[0]))
        {
            let is_kept = [from, to]
                .iter()
                .all(|snapshot| snapshot.links.groups().binary_search(set).is_ok());
            for path in set
                .iter()
                .filter(|_| !is_kept || set.iter().any(|path| work.puts.contains(path)))
                .collect::<Vec<_>>()
            {
                work.puts.extend(
                    store
                        .lookup(to.root, path)?
                        .filter(|node| node.as_file().is_some())
                        .map(|_| path.clone()),
                );
            }
        }
        Ok(work)
    }

    fn is_own(&self, path: &Path) -> bool {
        path.starts_with(self.top)
            && !self.mounts.iter().any(|mount| {
                mount != self.top && mount.starts_with(self.top) && path.starts_with(mount)
            })
    }

    fn compare(
        &self,
        path: &Path,
        old: Option<&Node>,
        new: Option<&Node>,
        work: &mut Work,
    ) -> Result<()> {
        if nodes_match(old, new)
            || !self.is_own(path)
            || matches!((old, new), (_, Some(Node::LeftOut(_))) | (Some(Node::LeftOut(_)), None))
        {
            return Ok(());
        }
        // Removing a directory would reach into whatever is mounted below it.
        let holds_mount = self.mounts.iter().any(|mount| mount != path && mount.starts_with(path));
        let is_directory = |node: Option<&Node>| node.and_then(Node::as_directory).is_some();
        match new {
            _ if is_directory(new) || (new.is_none() && (holds_mount || path == self.top)) => {}
            Some(_) if holds_mount || path == self.top => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "/{} cannot become a file, since something is mounted there",
                        text::path(path)
                    ),
                ));
            }
            Some(_) => {
                work.puts.insert(path.to_owned());
                return Ok(());
            }
            None => {
                work.removals.push((path.to_owned(), path.to_owned()));
                return Ok(());
            }
        }
        let (mut before, after) = (self.store.tree_or_empty(old)?, self.store.tree_or_empty(new)?);
        let gone: Vec<_> = before
            .entries
            .iter()
            .filter(|entry| after.get(&entry.name).is_none())
            .map(|entry| sys::join(path, &entry.name))
            .collect();
        let budget = gone.len() as u64 * REQUEST_COST;
        let starts_afresh = gone.len() > MANY_REMOVALS
            && !holds_mount
            && self.in_container(path) != Path::new("")
            && cost(self.store, new, budget)? < budget
            && cost(self.store, old, u64::MAX)? < u64::MAX;
        if starts_afresh {
            work.removals.push((path.to_owned(), gone[0].clone()));
            before = Default::default();
        }
        if is_directory(new)
            && (starts_afresh
                || !is_directory(old)
                || !before.attributes.matches(&after.attributes))
        {
            work.puts.insert(path.to_owned());
        }
        names_in(&[&before, &after]).into_iter().try_for_each(|name| {
            self.compare(&sys::join(path, name), before.get(name), after.get(name), work)
        })
    }

    fn in_container(&self, path: &Path) -> PathBuf {
        self.place.iter().chain(path.strip_prefix(self.top).unwrap_or(path)).collect()
    }

    fn remove(&self, path: &Path, witness: &Path) -> Result<()> {
        let (name, nothing) =
            (self.in_container(path), format!("retake-nothing-{:016x}", sys::random()?));
        let write = |out: &mut dyn Write| {
            let mut archive = Builder::new(out);
            archive
                .append_link(&mut header(EntryType::Link, &Attributes::default()), &name, &nothing)
                .and_then(|()| archive.finish())
                .context("remove", &name)
        };
        let answer = self.engine.upload(self.container, write);
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
            return answer;
        }
        // The engine takes a path to look for as text.
        let is_gone = match Path::new("/").join(self.in_container(witness)).to_str() {
            Some(witness) => !self.engine.has_path(self.container, witness)?,
            None => answer.as_ref().is_err_and(|error| error.describe().contains(&nothing)),
        };
        let kept = Error::new(
            ErrorKind::Unsupported,
            format!("this engine did not remove /{}", text::path(witness)),
        )
        .with_hint("It takes Docker's own engine.");
        if is_gone { Ok(()) } else { Err(answer.err().into_iter().fold(kept, Error::with_source)) }
    }

    fn write_archive(
        &self,
        snapshot: &Snapshot,
        paths: &BTreeSet<PathBuf>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (mut archive, now) = (Builder::new(out), sys::now());
        let first_names: std::collections::HashMap<_, _> = snapshot
            .links
            .groups()
            .iter()
            .flat_map(|set| set[1..].iter().map(|later| (later, &set[0])))
            .collect();
        for path in paths {
            let (name, Some(node)) =
                (self.in_container(path), self.store.lookup(snapshot.root, path)?)
            else {
                continue;
            };
            let mut attributes = node
                .attributes()
                .cloned()
                .unwrap_or(self.store.tree_or_empty(Some(&node))?.attributes.clone());
            attributes.mtime = if self.touches { now } else { attributes.mtime };
            let mut append = || {
                let mut extensions: Vec<_> = attributes
                    .xattrs
                    .iter()
                    .map(|xattr| {
                        (
                            format!("{XATTR_PREFIX}{}", String::from_utf8_lossy(&xattr.name)),
                            xattr.value.clone(),
                        )
                    })
                    .collect();
                extensions.extend(self.touches.then(|| {
                    ("mtime".to_owned(), format!("{}.{:09}", now.seconds, now.nanos).into_bytes())
                }));
                if let Node::Symlink { target, .. } = &node {
                    // In the header itself, the target would be tidied up.
                    extensions.push(("linkpath".to_owned(), target.clone()));
                }
                archive.append_pax_extensions(
                    extensions.iter().map(|(key, value)| (key.as_str(), value.as_slice())),
                )?;
                match (&node, first_names.get(path)) {
                    (Node::File(_), Some(first)) => archive.append_link(
                        &mut header(EntryType::Link, &attributes),
                        &name,
                        self.in_container(first),
                    ),
                    (Node::File(file), None) => {
                        let mut header = header(EntryType::Regular, &attributes);
                        header.set_size(file.content.size);
                        archive.append_data(
                            &mut header,
                            &name,
                            ContentReader::new(self.store, file.content),
                        )
                    }
                    (Node::Symlink { .. }, _) => archive.append_data(
                        &mut header(EntryType::Symlink, &attributes),
                        &name,
                        io::empty(),
                    ),
                    _ => archive.append_data(
                        &mut header(EntryType::Directory, &attributes),
                        &name,
                        io::empty(),
                    ),
                }
            };
            if !name.as_os_str().as_bytes().is_empty() {
                append().map_err(|cause| {
                    cause.downcast().unwrap_or_else(|cause| Error::io("send", path, cause))
                })?;
            }
        }
        archive.finish().context("send", self.top)
    }
}

fn header(kind: EntryType, attributes: &Attributes) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(attributes.permissions());
    header.set_uid(attributes.owner.0.into());
    header.set_gid(attributes.owner.1.into());
    header.set_mtime(attributes.mtime.seconds.max(0) as u64);
    header
}
