//! Making and removing a worktree.
//!
//! It is registered by hand and filled by copying the working files and the index. libgit2 cannot
//! add a worktree to a repository without commits, and a checkout would run filters and leave out
//! whatever is dirty, untracked or ignored.

use std::{
    fs, io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::Path,
};

use retake_sandbox_core::{ContentId, Error, IoContext, Result, SavedState, Side, Watch};
use retake_store::{
    Batch, Edits, GcRoots, Snapshot, create_private_directory, remove_tree, replace_file,
    tree::{Node, Tree},
};
use retake_tree_store::{
    DirectoryContext, Origin, Trust, forget_directory, is_directory, populate,
};

use super::{
    head,
    layout::{Layout, edit_config, is_private, is_shared, put_filtered},
    original,
    paths::WorktreePaths,
    setup::Setup,
    state,
    submodules::{self, link_to},
};
use crate::{
    refs::{RefValue, storage::read_refs},
    repository::Repository,
    runner::GitRunner,
};

/// A worktree's own settings, which it starts with a copy of.
const SETTINGS: [&str; 2] = [WORKTREE_CONFIG, "info/sparse-checkout"];
const WORKTREE_CONFIG: &str = "config.worktree";

/// Makes the worktree from a saved state, or else from the original as it stands.
pub(super) fn create(context: &DirectoryContext, from: Option<&Snapshot>) -> Result<SavedState> {
    let store = context.store;
    let paths = WorktreePaths::of(context);
    let layout = paths.layout()?;
    let (found, snapshot) = match from {
        Some(snapshot) => (None, snapshot.clone()),
        None => original::scan(context).map(|(scanned, snapshot)| (Some(scanned), snapshot))?,
    };
    let repository = Repository::of_checkout(store, snapshot.root)?;
    let submodules =
        submodules::find(store, snapshot.root, Path::new(""), context.original, &layout.own)?;

    let batch = store.batch()?;
    let start = Repository::at(store, repository.id, state::extra("template"))?
        .unwrap_or(repository.clone());
    let template = put_filtered(&batch, &start.tree, |name| {
        name == b"HEAD" || (is_shared(name) && name != b"objects")
    })?;
    let private = Snapshot::of_tree(put_filtered(&batch, &repository.tree, is_private)?);
    let links = submodules.iter().map(|submodule| submodule.link.clone()).chain([".git".into()]);
    let files = Snapshot {
        root: batch.edit(snapshot.root, &links.map(|link| (link, None)).collect::<Edits>())?,
        links: snapshot.links.clone(),
    };
    let origin =
        found.as_ref().map(|scanned| Origin { root: context.original, scanned, reflink: false });
    context.fill_with(&files, origin)?;

    make_link(&paths, &layout)?;
    if from.is_some() {
        state::restore_objects(context, &repository)?;
    }
    register(context, &layout, &private, read_refs(&start)?.head())?;
    replace_file(&context.sandbox.join(".git"), &link_to(&paths.own_git_directory()))?;
    submodules.iter().try_for_each(|submodule| submodules::adopt(context, submodule))?;

    let link = store.lookup(context.scan(Side::Sandbox, Trust::Cache)?.snapshot.root, ".git")?;
    let link = link
        .ok_or_else(|| Error::io("read", context.sandbox.join(".git"), io::ErrorKind::NotFound))?;
    hold_setup_objects(context, &batch, template, &link)?;
    Setup { template, link, submodules }.save(context)?;
    let mut state = state::scan(context, Watch::Off)?;
    state.not_covered = found.map(|scanned| scanned.omissions.describe()).unwrap_or_default();
    Ok(state)
}

/// Keeps garbage collection away from the stored objects that the [`Setup`] names.
fn hold_setup_objects(
    context: &DirectoryContext,
    batch: &Batch,
    template: ContentId,
    link: &Node,
) -> Result<()> {
    let mut needed = Tree::default();
    needed.set(b"link", Some(link.clone()));
    needed.set(b"template", Some(Node::Directory(template)));
    let needed = Snapshot::of_tree(batch.put_tree(&needed)?).put(batch)?;
    batch.commit()?;
    GcRoots::of(context.record).set("setup", needed)
}

fn make_link(paths: &WorktreePaths, layout: &Layout) -> Result<()> {
    let link = paths.link();
    create_private_directory(&paths.mount_point())?;
    create_private_directory(link.parent().unwrap_or(&link))?;
    symlink(&layout.common, &link).context("create symlink", &link)
}

/// Makes the sandbox's own git directory, with the files `private`, and its branch at `commit`.
fn register(
    context: &DirectoryContext,
    layout: &Layout,
    private: &Snapshot,
    commit: Option<&str>,
) -> Result<()> {
    let paths = WorktreePaths::of(context);
    let own = layout.common.join(paths.registration());
    let branch = paths.branch();
    create_registration_directory(&own)?;
    // The lock keeps `git worktree prune` away, and git sees the worktree only once `gitdir` is
    // there.
    replace_file(
        &own.join("locked"),
        format!("the sandbox of retake's plan {}\n", context.record.plan_id).as_bytes(),
    )?;
    populate(context.store, private, &own, None)?;
    replace_file(&own.join("commondir"), b"../..\n")?;
    if let Some(commit) = commit {
        head::set(
            &GitRunner::in_git_directory(&layout.common),
            &branch,
            Some(&RefValue::Object(commit.to_owned())),
        )?;
    }
    replace_file(&own.join("HEAD"), &RefValue::Symbolic(branch).to_file())?;
    copy_settings(context, layout, &own)?;
    replace_file(
        &own.join("gitdir"),
        &[context.sandbox.join(".git").as_os_str().as_bytes(), b"\n"].concat(),
    )
}

/// Another plan that closes removes `worktrees` if it finds that empty, so this tries a few times.
fn create_registration_directory(own: &Path) -> Result<()> {
    for _ in 0..3 {
        if fs::create_dir_all(own).is_ok() {
            return Ok(());
        }
    }
    fs::create_dir_all(own).context("create directory", own)
}

/// Copies the original's [`SETTINGS`] to the sandbox's git directory `own`.
fn copy_settings(context: &DirectoryContext, layout: &Layout, own: &Path) -> Result<()> {
    for name in SETTINGS.into_iter().filter(|name| layout.own.join(name).exists()) {
        let copy = own.join(name);
        fs::create_dir_all(copy.parent().unwrap_or(own))
            .and_then(|()| fs::copy(layout.own.join(name), &copy))
            .context("write", &copy)?;
    }
    // With per-worktree config, a `core.worktree` in either file would lead git to the original.
    let has_worktree_config = edit_config(&layout.common.join("config"), |config| {
        Ok(config.get_bool("extensions.worktreeConfig") == Ok(true))
    })?;
    if has_worktree_config {
        edit_config(&own.join(WORKTREE_CONFIG), |config| {
            config.set_str("core.worktree", &context.sandbox.to_string_lossy())?;
            config.set_bool("core.bare", false)
        })?;
    }
    Ok(())
}

/// Removes the sandbox's branch and its registration from the repository, if that still exists.
pub(super) fn destroy(context: &DirectoryContext) -> Result<()> {
    let paths = WorktreePaths::of(context);
    let common = paths.layout()?.common;
    let own = common.join(paths.registration());
    if !is_directory(&common.join("objects"))? {
        return Ok(());
    }
    head::set(&GitRunner::in_git_directory(&common), &paths.branch(), None)?;
    remove_tree(&own.join("gitdir"))?;
    remove_tree(&own)?;
    forget_directory(context.store, &own)?;
    let worktrees = common.join("worktrees");
    match fs::remove_dir(&worktrees) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::NotFound
            ) =>
        {
            Ok(())
        }
        removed => removed.context("remove", &worktrees),
    }
}
