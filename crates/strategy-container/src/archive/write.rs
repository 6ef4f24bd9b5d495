//! Turning the files in a container or a volume from one tree into another.
//!
//! The engine unpacks archives, and has no call that deletes. But it clears an entry's place
//! before it makes the entry, so a hard link to nothing removes a path and then fails. That
//! needs no program in the container, and takes one request for each path.

use std::{
    collections::{BTreeSet, HashMap},
    io::{self, Write},
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{
    ContentReader, Snapshot, Store, random,
    tree::{Attributes, Node, Time, Tree, names_in, nodes_match},
};
use tar::{Builder, EntryType, Header};

use super::{
    cost::{REQUEST_COST, cost},
    entries::XATTR_PREFIX,
};
use crate::{engine::Engine, trees::empty_tree};

/// A directory that loses more entries than this may be quicker to remove and write again.
const MANY_REMOVALS: usize = 8;

/// Which modification time a written file gets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileTimes {
    Saved,
    /// The time of the write, so that build tools notice the file.
    Now,
}

/// Writes one directory of a tree into a container.
pub(crate) struct ArchiveWriter<'a> {
    pub(crate) store: &'a Store,
    pub(crate) engine: &'a Engine,
    pub(crate) container: &'a str,
    /// The directory to write, by its path in the trees.
    pub(crate) top: &'a Path,
    /// The same directory, by its path in the container.
    pub(crate) top_in_container: &'a Path,
    /// The paths in the trees where something is mounted. All others than `top` are left alone.
    pub(crate) mounts: &'a [PathBuf],
    pub(crate) times: FileTimes,
}

/// What it takes to turn one tree into another.
#[derive(Default)]
struct Work {
    removals: Vec<Removal>,
    /// The paths to write after the removals.
    puts: BTreeSet<PathBuf>,
}

struct Removal {
    path: PathBuf,
    /// A path at or below `path`, whose absence shows that the removal worked.
    witness: PathBuf,
}

impl ArchiveWriter<'_> {
    pub(crate) fn rewrite(&self, from: &Snapshot, to: &Snapshot) -> Result<()> {
        let work = self.plan(from, to)?;
        // What is damaged in the store must come to light before anything is removed.
        if !work.removals.is_empty() {
            self.write_archive(to, &work.puts, &mut io::sink())?;
        }
        for removal in &work.removals {
            self.remove(removal)?;
        }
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
        let mut work = Work::default();
        let old = self.store.lookup(from.root, self.top)?;
        let new = self.store.lookup(to.root, self.top)?;
        self.compare(self.top, old.as_ref(), new.as_ref(), &mut work)?;
        self.add_hard_links(from, to, &mut work)?;
        Ok(work)
    }

    /// Writes all names of a file if one of them is written, or if its set of names changes.
    fn add_hard_links(&self, from: &Snapshot, to: &Snapshot, work: &mut Work) -> Result<()> {
        for set in from.links.groups().iter().chain(to.links.groups()) {
            if !self.is_own(&set[0]) {
                continue;
            }
            let is_in = |snapshot: &Snapshot| snapshot.links.groups().binary_search(set).is_ok();
            if is_in(from) && is_in(to) && !set.iter().any(|path| work.puts.contains(path)) {
                continue;
            }
            for path in set {
                if let Some(Node::File(_)) = self.store.lookup(to.root, path)? {
                    work.puts.insert(path.clone());
                }
            }
        }
        Ok(())
    }

    /// Whether `path` lies in `top`, and in no other mount below that.
    fn is_own(&self, path: &Path) -> bool {
        path.starts_with(self.top)
            && !self.mounts.iter().any(|mount| {
                mount != self.top && mount.starts_with(self.top) && path.starts_with(mount)
            })
    }

    /// Adds to `work` what turns `old` into `new` at `path`.
    fn compare(
        &self,
        path: &Path,
        old: Option<&Node>,
        new: Option<&Node>,
        work: &mut Work,
    ) -> Result<()> {
        let is_left_out =
            matches!((old, new), (_, Some(Node::LeftOut(_))) | (Some(Node::LeftOut(_)), None));
        if nodes_match(old, new) || !self.is_own(path) || is_left_out {
            return Ok(());
        }
        // Removing a directory would reach into whatever is mounted below it.
        let must_stay = path == self.top || self.holds_mount(path);
        match new {
            Some(Node::Directory(_)) => return self.compare_directory(path, old, new, work),
            None if must_stay => return self.compare_directory(path, old, new, work),
            Some(_) if must_stay => {
                let message = format!(
                    "/{} cannot become a file, since something is mounted there",
                    text::path(path)
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            Some(_) => {
                work.puts.insert(path.to_owned());
            }
            None => work.removals.push(Removal { path: path.to_owned(), witness: path.to_owned() }),
        }
        Ok(())
    }

    fn holds_mount(&self, path: &Path) -> bool {
        self.mounts.iter().any(|mount| mount != path && mount.starts_with(path))
    }

    /// `new` is a directory, or else `None` for a directory that can only be emptied.
    fn compare_directory(
        &self,
        path: &Path,
        old: Option<&Node>,
        new: Option<&Node>,
        work: &mut Work,
    ) -> Result<()> {
        let mut before = self.store.tree_or_empty(old)?;
        let after = self.store.tree_or_empty(new)?;
        let gone: Vec<_> =
            before.entries.iter().filter(|entry| after.get(&entry.name).is_none()).collect();
        let cost_of_removals = gone.len() as u64 * REQUEST_COST;
        let starts_afresh = gone.len() > MANY_REMOVALS
            && !self.holds_mount(path)
            && self.in_container(path) != Path::new("")
            && cost(self.store, new, cost_of_removals)? < cost_of_removals
            // What was left out of the saved tree could not be written again.
            && cost(self.store, old, u64::MAX)? < u64::MAX;
        if starts_afresh {
            work.removals.push(Removal {
                path: path.to_owned(),
                witness: os::fs::join(path, &gone[0].name),
            });
            before = Tree::default().into();
        }
        let was_directory = matches!(old, Some(Node::Directory(_)));
        if new.is_some()
            && (starts_afresh || !was_directory || !before.attributes.matches(&after.attributes))
        {
            work.puts.insert(path.to_owned());
        }
        for name in names_in(&[&before, &after]) {
            self.compare(&os::fs::join(path, name), before.get(name), after.get(name), work)?;
        }
        Ok(())
    }

    fn in_container(&self, path: &Path) -> PathBuf {
        self.top_in_container.iter().chain(path.strip_prefix(self.top).unwrap_or(path)).collect()
    }

    /// Removes a path by unpacking a hard link to a file that does not exist.
    fn remove(&self, Removal { path, witness }: &Removal) -> Result<()> {
        let name = self.in_container(path);
        let nothing = format!("retake-nothing-{:016x}", random()?);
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
        // The engine can look only for a path that is UTF-8. For another, its complaint about the
        // link's target shows that it got as far as clearing the path.
        let is_gone = match Path::new("/").join(self.in_container(witness)).to_str() {
            Some(witness) => !self.engine.has_path(self.container, witness)?,
            None => answer.as_ref().is_err_and(|error| error.describe().contains(&nothing)),
        };
        if is_gone {
            return Ok(());
        }
        let error = Error::new(
            ErrorKind::Unsupported,
            format!("this engine did not remove /{}", text::path(witness)),
        )
        .with_hint("It takes Docker's own engine.");
        match answer {
            Ok(()) => Err(error),
            Err(cause) => Err(error.with_source(cause)),
        }
    }

    fn write_archive(
        &self,
        snapshot: &Snapshot,
        paths: &BTreeSet<PathBuf>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut archive = Builder::new(out);
        let now = os::clock::now();
        let mut first_names = HashMap::new();
        for set in snapshot.links.groups() {
            for later in &set[1..] {
                first_names.insert(later, set[0].as_path());
            }
        }
        for path in paths {
            let Some(node) = self.store.lookup(snapshot.root, path)? else { continue };
            let name = self.in_container(path);
            if name == Path::new("") {
                continue;
            }
            let mut attributes = match node.attributes() {
                Some(attributes) => attributes.clone(),
                None => self.store.tree_or_empty(Some(&node))?.attributes.clone(),
            };
            if self.times == FileTimes::Now {
                attributes.mtime = now;
            }
            let first_name = first_names.get(path).copied();
            // An error of the store comes wrapped in an I/O error.
            self.append(&mut archive, &name, &node, &attributes, first_name).map_err(|cause| {
                cause.downcast().unwrap_or_else(|cause| Error::io("send", path, cause))
            })?;
        }
        archive.finish().context("send", self.top)
    }

    /// Appends one entry. A file that has a `first_name` becomes a hard link to that.
    fn append(
        &self,
        archive: &mut Builder<&mut dyn Write>,
        name: &Path,
        node: &Node,
        attributes: &Attributes,
        first_name: Option<&Path>,
    ) -> io::Result<()> {
        let records = pax_records(node, attributes, self.times);
        archive.append_pax_extensions(
            records.iter().map(|(key, value)| (key.as_str(), value.as_slice())),
        )?;
        match (node, first_name) {
            (Node::File(_), Some(first)) => archive.append_link(
                &mut header(EntryType::Link, attributes),
                name,
                self.in_container(first),
            ),
            (Node::File(file), None) => {
                let mut header = header(EntryType::Regular, attributes);
                header.set_size(file.content.size);
                archive.append_data(&mut header, name, ContentReader::new(self.store, file.content))
            }
            (Node::Symlink { .. }, _) => {
                archive.append_data(&mut header(EntryType::Symlink, attributes), name, io::empty())
            }
            _ => archive.append_data(
                &mut header(EntryType::Directory, attributes),
                name,
                io::empty(),
            ),
        }
    }
}

/// The keys and values of what a plain header cannot hold.
fn pax_records(node: &Node, attributes: &Attributes, times: FileTimes) -> Vec<(String, Vec<u8>)> {
    let mut records = Vec::new();
    for xattr in &attributes.xattrs {
        let key = format!("{XATTR_PREFIX}{}", String::from_utf8_lossy(&xattr.name));
        records.push((key, xattr.value.clone()));
    }
    if times == FileTimes::Now {
        let Time { seconds, nanos } = attributes.mtime;
        records.push(("mtime".to_owned(), format!("{seconds}.{nanos:09}").into_bytes()));
    }
    if let Node::Symlink { target, .. } = node {
        // In the header itself, the target would be tidied up.
        records.push(("linkpath".to_owned(), target.clone()));
    }
    records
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
