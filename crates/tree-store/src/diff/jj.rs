//! Showing a `.jj` directory in a diff.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{Change, ChangeKind, ContentId, Diff, Difference, Result};
use retake_store::tree::{Node, nodes_match};

use super::{Differ, kind_of};
use crate::repositories::jj::{GIT_DIRECTORY, Role, deliberate_heads, heads, role};

/// Older versions keep the repository's settings here. They can run code.
const SETTINGS: [&str; 2] = ["repo/config.toml", "workspace-config.toml"];

/// Shows the `.jj` at `path` as one line, plus the files in it that can run code.
pub(super) fn diff(
    differ: Differ,
    path: &Path,
    from: Option<&Node>,
    to: Option<&Node>,
) -> Result<Diff> {
    let plain = Differ { summarise_repositories: false, ..differ };
    let mut files = plain.nodes(path, from, to)?.changes;
    let mut diff = Diff::default();
    if files.is_empty() {
        return Ok(diff);
    }
    let is_real = match (from, to) {
        (Some(Node::Directory(from)), Some(Node::Directory(to))) => {
            is_real(plain, path, *from, *to, &files)?
        }
        _ => true,
    };
    if !is_real {
        diff.difference = Difference::Incidental;
        return Ok(diff);
    }
    diff.difference = Difference::Real;
    let mut change = Change::new(differ.resource, path, kind_of(from, to));
    change.detail = Some("jj repository".into());
    diff.changes.push(change);
    files.retain(|file| to.is_some() && SETTINGS.iter().any(|name| file.path == path.join(name)));
    diff.changes.extend(files);
    Ok(diff)
}

/// Whether the changed `files` of a `.jj` come from something that a person did.
fn is_real(
    differ: Differ,
    path: &Path,
    from: ContentId,
    to: ContentId,
    files: &[Change],
) -> Result<bool> {
    let store = differ.store;
    let has_moved = heads(store, from)? != heads(store, to)?;
    if has_moved && deliberate_heads(store, from)? != deliberate_heads(store, to)? {
        return Ok(true);
    }
    let old = store.lookup(from, GIT_DIRECTORY)?;
    let new = store.lookup(to, GIT_DIRECTORY)?;
    let git_differs = match (differ.git, old, new) {
        (_, old, new) if nodes_match(old.as_ref(), new.as_ref()) => false,
        (Some(git), Some(Node::Directory(old)), Some(Node::Directory(new))) => {
            let place = os::fs::join(path, GIT_DIRECTORY.as_bytes());
            git.diff(differ, &place, old, new)?.difference == Difference::Real
        }
        (_, old, new) => !has_moved && !differ.same(old.as_ref(), new.as_ref())?,
    };
    let counts = |file: &Change| {
        let inside = file.path.strip_prefix(path).unwrap_or(&file.path);
        match role(inside) {
            Role::Plain | Role::Parent => true,
            Role::Git => false,
            // jj rebuilds these when it reads.
            _ if inside.starts_with("repo/index") || inside.starts_with("repo/store") => false,
            // With no operation to explain it, a file that comes or goes is damage or its repair.
            Role::Position | Role::Store => !has_moved && file.kind != ChangeKind::Modified,
            Role::SettingsId => file.kind != ChangeKind::Modified,
        }
    };
    Ok(git_differs || files.iter().any(counts))
}
