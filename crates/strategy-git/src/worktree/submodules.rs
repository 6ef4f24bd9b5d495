//! A submodule's `.git` file leads into its parent's git directory, which for a worktree
//! is somewhere else. On disk the file leads to the sandbox's own copy; in saved states it
//! has the form that it would have in a plain checkout.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result, paths::normalise};
use retake_store::{
    Batch, Edits, Store, replace_file,
    tree::{FileNode, Node},
};
use retake_tree_store::DirectoryContext;

use super::{
    layout::edit_config,
    paths::WorktreePaths,
    setup::{Setup, Submodule},
};

/// A `.git` file of this size or more is not taken for a link to a git directory.
const LINK_SIZE_LIMIT: u64 = 4096;

/// The two forms of a submodule's `.git` file.
#[derive(Clone, Copy)]
pub(super) enum LinkForm {
    /// An absolute path into the sandbox's own git directory.
    OnDisk,
    /// A relative path into the checkout's `.git`.
    Saved,
}

/// The content of a `.git` file.
pub(super) fn link_to(git_directory: &Path) -> Vec<u8> {
    [b"gitdir: ", git_directory.as_os_str().as_bytes(), b"\n"].concat()
}

/// The content of a submodule's `.git` file. `own` is the sandbox's own git directory.
fn link_content(submodule: &Submodule, own: &Path, form: LinkForm) -> Vec<u8> {
    match form {
        LinkForm::OnDisk => link_to(&own.join(&submodule.git_directory)),
        LinkForm::Saved => {
            let up: PathBuf = submodule.link.iter().skip(1).map(|_| "..").collect();
            link_to(&up.join(".git").join(&submodule.git_directory))
        }
    }
}

/// The submodules in the tree `id`, which stands at `path` in `checkout`. The path of the
/// checkout's own git directory ends in `own`.
pub(super) fn find(
    store: &Store,
    id: ContentId,
    path: &Path,
    checkout: &Path,
    own: &Path,
) -> Result<Vec<Submodule>> {
    let mut found = Vec::new();
    for entry in &store.tree(id)?.entries {
        let link = os::fs::join(path, &entry.name);
        match &entry.node {
            Node::Directory(id) if entry.name != b".git" => {
                found.extend(find(store, *id, &link, checkout, own)?)
            }
            Node::File(file) if entry.name == b".git" && file.content.size < LINK_SIZE_LIMIT => {
                let content = store.read(file.content)?;
                if let Some(git_directory) = linked_module(&content, path, checkout, own) {
                    found.push(Submodule { link, git_directory });
                }
            }
            _ => {}
        }
    }
    Ok(found)
}

/// Where the `.git` file in `directory` leads, relative to the checkout's git directory, if that
/// is below `modules`.
fn linked_module(content: &[u8], directory: &Path, checkout: &Path, own: &Path) -> Option<PathBuf> {
    let target =
        OsStr::from_bytes(content.strip_prefix(b"gitdir:").unwrap_or_default().trim_ascii());
    let target = normalise(&checkout.join(directory).join(target));
    let top = target.ancestors().find(|top| *top == checkout.join(".git") || top.ends_with(own))?;
    let inside = target.strip_prefix(top).ok()?;
    if inside.starts_with("modules") { Some(inside.to_owned()) } else { None }
}

/// The edits that turn the `.git` files of the tree `root` into the form `wanted`. A file that
/// is not in the other form is left as it is.
pub(super) fn convert(
    batch: &Batch,
    root: ContentId,
    submodules: &[Submodule],
    own: &Path,
    wanted: LinkForm,
) -> Result<Edits> {
    let store = batch.store();
    let other_form = match wanted {
        LinkForm::OnDisk => LinkForm::Saved,
        LinkForm::Saved => LinkForm::OnDisk,
    };
    let mut edits = Edits::new();
    for submodule in submodules {
        let from = link_content(submodule, own, other_form);
        let to = link_content(submodule, own, wanted);
        if let Some(Node::File(file)) = store.lookup(root, &submodule.link)?
            && file.content.size == from.len() as u64
            && store.read(file.content)? == from
        {
            edits.insert(
                submodule.link.clone(),
                Some(Node::File(FileNode { content: batch.put_bytes(&to)?, ..file })),
            );
        }
    }
    Ok(edits)
}

/// Points a submodule at the sandbox's copy of its git directory, and removes from that copy the
/// `core.worktree` that leads to the original.
pub(super) fn adopt(context: &DirectoryContext, submodule: &Submodule) -> Result<()> {
    let own = WorktreePaths::of(context).own_git_directory().join(&submodule.git_directory);
    replace_file(&context.sandbox.join(&submodule.link), &link_to(&own))?;
    for file in
        ["config", "config.worktree"].map(|name| own.join(name)).iter().filter(|file| file.exists())
    {
        edit_config(file, |config| match config.remove("core.worktree") {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(()),
            removed => removed,
        })?;
    }
    Ok(())
}

/// Adopts the submodules in the tree `root` that git has checked out since the sandbox was
/// made, and says whether there were any. git links them by relative paths, which hold only
/// inside a command, and would be dead links in the original.
pub(super) fn adopt_new(
    context: &DirectoryContext,
    setup: &mut Setup,
    root: ContentId,
) -> Result<bool> {
    let paths = WorktreePaths::of(context);
    if !paths.own_git_directory().join("modules").exists() {
        return Ok(false);
    }
    let mut new = find(context.store, root, Path::new(""), context.sandbox, &paths.registration())?;
    new.retain(|found| !setup.submodules.contains(found));
    if new.is_empty() {
        return Ok(false);
    }
    for submodule in &new {
        adopt(context, submodule)?;
    }
    setup.submodules.extend(new);
    setup.save(context)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_link_lead_to_the_same_module() {
        let submodule =
            Submodule { link: "vendor/lib/.git".into(), git_directory: "modules/lib".into() };
        let own = Path::new("/state/link/git/worktrees/w");
        let saved = link_content(&submodule, own, LinkForm::Saved);
        let on_disk = link_content(&submodule, own, LinkForm::OnDisk);
        assert_eq!(saved, b"gitdir: ../../.git/modules/lib\n");
        assert_eq!(on_disk, b"gitdir: /state/link/git/worktrees/w/modules/lib\n");

        let module = |content: &[u8]| {
            linked_module(
                content,
                "vendor/lib".as_ref(),
                "/checkout".as_ref(),
                "worktrees/w".as_ref(),
            )
        };
        assert_eq!(module(&saved), Some("modules/lib".into()));
        assert_eq!(module(&on_disk), Some("modules/lib".into()));
        assert_eq!(module(b"gitdir: ../../.git/worktrees/other\n"), None);
        assert_eq!(module(b"gitdir: /elsewhere/.git/modules/lib\n"), None);
    }
}
