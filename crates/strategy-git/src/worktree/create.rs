//! Making and removing a worktree.
//!
//! It is registered by hand and filled by copying the working files and the index. libgit2
//! cannot add a worktree to a repository without commits, and a checkout would run filters and leave out
//! whatever is dirty, untracked or ignored.

use std::{
    fs, io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::Path,
};

use retake_sandbox_core::{Error, IoContext, Result, SavedState, Side, Watch};
use retake_tree_store::{
    Edits, Held, Origin, Site, Snapshot, Trust, create_private_directory, is_directory, populate,
    remove_tree, replace_file,
    tree::{Node, Tree},
};

use super::{
    head,
    layout::{Layout, edit_config, is_private, is_shared, put_filtered},
    original,
    places::{Places, Setup},
    state,
    submodules::{self, link_to},
};
use crate::{
    program::Program,
    refs::{Refs, Value},
    repository::Repository,
};

/// A worktree's own settings, which it starts with a copy of.
const SETTINGS: [&str; 2] = ["config.worktree", "info/sparse-checkout"];

pub(super) fn create(site: &Site, from: Option<&Snapshot>) -> Result<SavedState> {
    let (store, places) = (site.store, Places(site));
    let layout = places.layout()?;
    let (found, snapshot) = match from {
        Some(snapshot) => (None, snapshot.clone()),
        None => original::scan(site).map(|(scanned, snapshot)| (Some(scanned), snapshot))?,
    };
    let repository = Repository::of_checkout(store, snapshot.root)?;
    let submodules =
        submodules::find(store, snapshot.root, Path::new(""), [site.original, &layout.own])?;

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
        found.as_ref().map(|scanned| Origin { root: site.original, scanned, clone: false });
    site.fill_with(&files, origin)?;

    make_link(&places, &layout)?;
    if from.is_some() {
        state::restore_objects(site, &repository)?;
    }
    register(site, &layout, &private, Refs::read(&start)?.head())?;
    replace_file(&site.sandbox.join(".git"), &link_to(&places.own()))?;
    submodules.iter().try_for_each(|submodule| submodules::adopt(site, submodule))?;

    let link = store.lookup(site.scan(Side::Sandbox, Trust::Cache)?.snapshot.root, ".git")?;
    let link =
        link.ok_or_else(|| Error::io("read", site.sandbox.join(".git"), io::ErrorKind::NotFound))?;
    let mut needed = Tree::default();
    needed.set(b"link", Some(link.clone()));
    needed.set(b"template", Some(Node::Directory(template)));
    let needed = Snapshot::of_tree(batch.put_tree(&needed)?).put(&batch)?;
    batch.commit()?;
    Held::by(site.record).set("setup", needed)?;
    places.set_setup(&Setup { template, link, submodules })?;
    let mut state = state::scan(site, Watch::Off)?;
    state.not_covered = found.map(|scanned| scanned.omissions.describe()).unwrap_or_default();
    Ok(state)
}

fn make_link(places: &Places, layout: &Layout) -> Result<()> {
    let link = places.link();
    create_private_directory(&places.mount_point())?;
    create_private_directory(link.parent().unwrap_or(&link))?;
    symlink(&layout.common, &link).context("create symlink", &link)
}

fn register(site: &Site, layout: &Layout, private: &Snapshot, commit: Option<&str>) -> Result<()> {
    let (own, branch) = (layout.common.join(Places(site).registration()), Places(site).branch());
    // Another plan that closes removes `worktrees` if it finds that empty.
    (0..3)
        .fold(fs::create_dir_all(&own), |made, _| made.or_else(|_| fs::create_dir_all(&own)))
        .context("create directory", &own)?;
    // The lock keeps `git worktree prune` away, and git sees the worktree only once `gitdir` is there.
    replace_file(
        &own.join("locked"),
        format!("the sandbox of retake's plan {}\n", site.record.plan_id).as_bytes(),
    )?;
    populate(site.store, private, &own, None)?;
    replace_file(&own.join("commondir"), b"../..\n")?;
    if let Some(commit) = commit {
        head::set(
            &Program::in_git_directory(&layout.common),
            &branch,
            Some(&Value::Object(commit.to_owned())),
        )?;
    }
    replace_file(&own.join("HEAD"), &Value::Symbolic(branch).to_file())?;
    for name in SETTINGS.into_iter().filter(|name| layout.own.join(name).exists()) {
        let copy = own.join(name);
        fs::create_dir_all(copy.parent().unwrap_or(&own))
            .and_then(|()| fs::copy(layout.own.join(name), &copy))
            .context("write", &copy)?;
    }
    // With per-worktree config, a `core.worktree` in either file would lead git to the original.
    if edit_config(&layout.common.join("config"), |config| {
        Ok(config.get_bool("extensions.worktreeConfig") == Ok(true))
    })? {
        edit_config(&own.join(SETTINGS[0]), |config| {
            config.set_str("core.worktree", &site.sandbox.to_string_lossy())?;
            config.set_bool("core.bare", false)
        })?;
    }
    replace_file(
        &own.join("gitdir"),
        &[site.sandbox.join(".git").as_os_str().as_bytes(), b"\n"].concat(),
    )
}

pub(super) fn destroy(site: &Site) -> Result<()> {
    let places = Places(site);
    let common = places.layout()?.common;
    let own = common.join(places.registration());
    if !is_directory(&common.join("objects"))? {
        return Ok(());
    }
    head::set(&Program::in_git_directory(&common), &places.branch(), None)?;
    remove_tree(&own.join("gitdir"))?;
    remove_tree(&own)?;
    retake_tree_store::forget_directory(site.store, &own)?;
    match fs::remove_dir(common.join("worktrees")) {
        Err(error)
            if !matches!(
                error.kind(),
                io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::NotFound
            ) =>
        {
            Err(Error::io("remove", common.join("worktrees"), error))
        }
        _ => Ok(()),
    }
}
