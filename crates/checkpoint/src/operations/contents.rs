//! Reading what two states of one member hold: files, hunks and rows.

use std::{
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
};

use retake_sandbox_core::{Change, Error, ErrorKind, Result, SavedState, TreePair, text};
use retake_store::{Snapshot, Store, tree::Node};
use retake_tree_store::{FileVersions, Presence, presence};

use crate::{model::Parts, session::Member};

/// One of the two states that a diff compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// The one that the changes start from.
    Earlier,
    /// The one that they lead to.
    Later,
}

/// A member, and the two states of it that are compared.
pub(super) struct ComparedMember {
    pub(super) store: Arc<Store>,
    pub(super) member: Member,
    pub(super) from: SavedState,
    pub(super) to: SavedState,
    pub(super) trees: Vec<TreePair>,
}

impl ComparedMember {
    pub(super) async fn new(
        store: &Arc<Store>,
        member: &Member,
        from: &SavedState,
        to: &SavedState,
    ) -> Result<Self> {
        Ok(Self {
            store: Arc::clone(store),
            member: member.clone(),
            from: from.clone(),
            to: to.clone(),
            trees: member.sandbox.trees(from, to).await?,
        })
    }

    pub(super) async fn parts(&self, change: &Change) -> Result<Parts> {
        let Self { member, from, to, .. } = self;
        let patch = member.sandbox.patch(from, to, change).await?;
        let rows = match change.rows {
            Some(_) => member.sandbox.changed_rows(from, to, change).await?,
            None => Vec::new(),
        };
        Ok(Parts::new(change, patch, rows))
    }

    /// Writes one version of the file at `path` to `out`. For a symlink that is its target.
    pub(super) async fn read<W: Write + Send + 'static>(
        &self,
        path: &Path,
        version: Version,
        mut out: W,
    ) -> Result<W> {
        let name = &self.member.record.resource.name;
        let shown = text::path(path);
        let Some((tree, inside)) =
            self.trees.iter().find_map(|it| Some((it, path.strip_prefix(&it.place).ok()?)))
        else {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("that part of `{name}` is not saved as a file"),
            )
            .with_hint(
                "`retake plan export` writes a database out, and `retake diff` shows its rows.",
            ));
        };
        let state = if version == Version::Earlier { tree.from.clone() } else { tree.to.clone() };
        let inside = inside.to_owned();
        let read = move |store: &Store| {
            let failed = |cause| Error::io("write out", &inside, cause);
            match store.lookup(Snapshot::root_of(store, &state)?, &inside)? {
                Some(Node::File(file)) => {
                    let mut written = 0;
                    let mut write_at = |offset: u64, bytes: &[u8]| {
                        // The store leaves out stretches of zeros.
                        io::copy(&mut io::repeat(0).take(offset - written), &mut out)
                            .map_err(failed)?;
                        written = offset + bytes.len() as u64;
                        out.write_all(bytes).map_err(failed)
                    };
                    store.stream(file.content, &mut write_at)?;
                    write_at(file.content.size, &[])?;
                }
                Some(Node::Symlink { target, .. }) => out.write_all(&target).map_err(failed)?,
                Some(Node::Directory(_)) => {
                    return Err(Error::new(
                        ErrorKind::InvalidInput,
                        format!("{shown} is a directory"),
                    )
                    .with_hint(
                        "Name a file. `retake plan export` writes out a whole checkpoint.",
                    ));
                }
                _ => return Err(absent(&shown, presence(store, &[state], &inside)?)),
            }
            out.flush().map_err(failed)?;
            Ok(out)
        };
        self.store.run(read).await
    }
}

fn absent(path: &str, presence: Presence) -> Error {
    let reason = match presence {
        Presence::LeftOut(reason) => format!(": it is not covered ({reason})"),
        _ => String::new(),
    };
    Error::new(ErrorKind::NotFound, format!("that checkpoint has no file {path}{reason}"))
        .with_hint("`retake log -- PATH` lists the checkpoints that changed a path.")
}

/// What `trees` have at each of `paths`, in the earlier and in the later state.
pub(super) fn look_up<'a>(
    store: &Store,
    trees: &[TreePair],
    paths: impl Iterator<Item = &'a Path>,
) -> Result<Vec<FileVersions>> {
    let mut roots = Vec::new();
    for tree in trees {
        roots.push((
            &tree.place,
            Snapshot::root_of(store, &tree.from)?,
            Snapshot::root_of(store, &tree.to)?,
        ));
    }
    let versions = |path: &Path| {
        for (place, from, to) in &roots {
            if let Ok(inside) = path.strip_prefix(place) {
                return Ok((store.lookup(*from, inside)?, store.lookup(*to, inside)?));
            }
        }
        Ok((None, None))
    };
    paths.map(versions).collect()
}
