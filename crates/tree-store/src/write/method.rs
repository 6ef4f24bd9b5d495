//! Choosing how an entry is replaced: by a rename, in place, or not at all.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    path::{Path, PathBuf},
};

use retake_os::{
    self as os, Errno,
    fs::{Access, Stat},
    inode_flags, mounts,
};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{Links, Snapshot, tree::Node};

use super::{
    losses::{Loss, Losses},
    plan::{Method, Replacement},
};
use crate::entries::is_own;

pub(super) struct MethodChooser<'a> {
    root_path: &'a Path,
    old_links: &'a Links,
    old_groups: HashMap<&'a Path, usize>,
    new_groups: HashMap<&'a Path, usize>,
    mount_sources: BTreeSet<PathBuf>,
    losses: &'a Losses,
}

impl<'a> MethodChooser<'a> {
    pub(super) fn new(
        root: &File,
        root_path: &'a Path,
        from: &'a Snapshot,
        to: &'a Snapshot,
        losses: &'a Losses,
    ) -> Result<Self> {
        Ok(Self {
            root_path,
            old_links: &from.links,
            old_groups: from.links.by_path(),
            new_groups: to.links.by_path(),
            mount_sources: mounts::sources_below(root).context("read the mounts of", root_path)?,
            losses,
        })
    }

    /// The method for `replacement`, which is at `path` below the root. `allows_renames` is what
    /// [`takes_renames`] says of its `directory`.
    pub(super) fn choose(
        &self,
        directory: &File,
        allows_renames: bool,
        replacement: &Replacement,
        path: &Path,
    ) -> Result<Method> {
        let Replacement { name, old, new, .. } = replacement;
        let full_path = self.root_path.join(path);
        let mut losses = Vec::new();
        if self.mount_sources.iter().any(|source| source.starts_with(path)) {
            losses.push(Loss::BindMount);
        }
        if let (Some(Node::File(old)), Some(Node::File(new))) = (old, new) {
            let stat = os::fs::stat(directory, name).context("read", &full_path)?;
            let has_foreign_owner = !os::user::may_own(stat.uid, stat.gid)
                && new.attributes.owner == (stat.uid, stat.gid);
            let is_better_in_place = !allows_renames || has_foreign_owner || !losses.is_empty();
            let has_one_name = stat.links == 1 && !self.new_groups.contains_key(path);
            if is_better_in_place
                && has_one_name
                && (is_own(&stat) || os::user::is_root() || old.attributes.matches(&new.attributes))
                && os::fs::open_for_writing(directory, name).is_ok()
            {
                return Ok(Method::InPlace);
            }
            let names_inside =
                self.old_groups.get(path).map_or(1, |group| self.old_links.groups()[*group].len());
            if stat.links as usize > names_inside {
                losses.push(Loss::OutsideLinks);
            }
        }
        if !allows_renames {
            let parent = full_path.parent().unwrap_or(&full_path);
            refuse_protected(&os::fs::stat(directory, b"").context("read", parent)?, parent)?;
            return Err(foreign_directory("write in", parent)
                .with_context(format!("cannot change {}", text::path(path))));
        }
        self.losses.add(losses, &full_path);
        Ok(Method::Rename)
    }
}

/// Whether entries can be renamed in `directory`, if need be once its owner has changed its mode.
pub(super) fn takes_renames(directory: &File, path: &Path) -> Result<bool> {
    let stat = os::fs::stat(directory, b"").context("read", path)?;
    if stat.protection != 0 {
        return Ok(false);
    }
    match os::fs::check_access(directory, ".", Access::W_OK) {
        Ok(()) => Ok(true),
        Err(Errno::EACCES) => Ok(is_own(&stat)),
        Err(cause) => Err(Error::io("write in", path, cause)),
    }
}

/// The error for a directory of another user's, in which `action` is denied.
pub(super) fn foreign_directory(action: &str, path: &Path) -> Error {
    Error::io(action, path, Errno::EACCES).with_hint(format!(
        "It belongs to another user. `sudo chown -R \"$(id -u)\" {}` makes it yours.",
        text::shell_word(path)
    ))
}

/// Fails if the entry is immutable or append-only. Someone meant that, so not even root lifts it.
pub(super) fn refuse_protected(stat: &Stat, path: &Path) -> Result<()> {
    let (state, letters) = match stat.protection {
        0 => return Ok(()),
        inode_flags::APPEND_ONLY => ("append-only", "a"),
        inode_flags::IMMUTABLE => ("immutable", "i"),
        _ => ("immutable and append-only", "ia"),
    };
    let sudo = if os::user::is_root() { "" } else { "sudo " };
    Err(Error::new(ErrorKind::Io, format!("{} is {state}", text::path(path)))
        .with_path(path)
        .with_hint(format!(
            "Lift that with `{sudo}chattr -{letters} {}`, then try again.",
            text::shell_word(path)
        )))
}
