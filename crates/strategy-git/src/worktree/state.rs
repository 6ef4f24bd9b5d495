//! The saved state of a worktree sandbox, and putting one back.
//!
//! A state looks like a plain checkout, whose `.git` is the original's as it was, with the
//! branch moved to the worktree's commit, the worktree's index, and today's objects. So it
//! merges and exports like any other, and no `git gc` can take its commits away.
//!
//! `.git/retake` holds the rest: the `template` that it was built on, a `link` if the
//! worktree's `.git` file was tampered with, and what is `shared` with the original, to say
//! when that moves.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Result, SavedState, Side, Watch};
use retake_tree_store::{
    Part, Rewrite, Site, Snapshot, Trust, sys,
    tree::{Node, Tree, nodes_match},
};

use super::{
    head,
    layout::{git_part, is_private, put_filtered, scan_git},
    places::Places,
    submodules,
};
use crate::{
    merge::objects::union,
    refs::{HEAD, Refs, Value, update_files},
    repository::{EXTRAS, Repository},
};

const WATCHED: [&[u8]; 4] = [b"refs", b"packed-refs", b"config", b"hooks"];

pub(super) fn extra(name: &str) -> PathBuf {
    Path::new(EXTRAS).join(name)
}

pub(super) fn scan(site: &Site, watch: Watch) -> Result<SavedState> {
    let (store, places) = (site.store, Places(site));
    let (mut setup, directory) = (places.setup()?, places.common()?);
    let mut files = site.scan_watched(watch)?;
    if submodules::adopt_new(site, &mut setup, files.snapshot.root)? {
        files = site.scan(Side::Sandbox, Trust::Cache)?;
    }
    // Objects come last, so that they include all that the others name.
    let own = scan_git(store, &directory.join(places.registration()))?;
    let (batch, template) = (store.batch()?, Repository::new(store, setup.template)?);
    let updates = head::read(
        &places,
        &Refs::read(&template)?,
        own.read(HEAD)?.and_then(|head| Value::parse(&head)),
    )?;
    let common = scan_git(store, &directory)?;

    let mut git = update_files(&batch, &template, &updates)?;
    for entry in own.tree.entries.iter().filter(|entry| is_private(&entry.name)) {
        git.insert(sys::join(Path::new(""), &entry.name), Some(entry.node.clone()));
    }
    git.insert("objects".into(), common.get("objects").cloned());
    git.insert(extra("template"), Some(Node::Directory(template.id)));
    git.insert(
        extra("shared"),
        Some(Node::Directory(put_filtered(&batch, &common.tree, |name| WATCHED.contains(&name))?)),
    );
    let top = store.tree(files.snapshot.root)?;
    if !nodes_match(top.get(b".git"), Some(&setup.link)) {
        git.insert(
            extra("link"),
            Some(Node::Directory(put_filtered(&batch, &top, |name| name == b".git")?)),
        );
    }

    let mut edits =
        submodules::convert(&batch, files.snapshot.root, &setup.submodules, &places.own(), false)?;
    edits.insert(".git".into(), Some(Node::Directory(template.id)));
    edits.extend(git.into_iter().map(|(path, node)| (Path::new(".git").join(path), node)));
    let snapshot = Snapshot {
        root: batch.edit(files.snapshot.root, &edits)?,
        links: files.snapshot.links.clone(),
    };
    snapshot.save(&batch, files.omissions.describe())
}

pub(super) fn parts(site: &Site, snapshots: [&Snapshot; 2]) -> Result<Vec<Part>> {
    let (store, places) = (site.store, Places(site));
    let (setup, batch) = (places.setup()?, store.batch()?);
    let on_disk = |snapshot: &Snapshot| {
        let mut edits =
            submodules::convert(&batch, snapshot.root, &setup.submodules, &places.own(), true)?;
        let link = match store.lookup(snapshot.root, Path::new(".git").join(extra("link")))? {
            Some(tampered) => store.tree_or_empty(Some(&tampered))?.get(b".git").cloned(),
            None => Some(setup.link.clone()),
        };
        edits.insert(".git".into(), link);
        batch
            .edit(snapshot.root, &edits)
            .map(|root| Snapshot { root, links: snapshot.links.clone() })
    };
    let [old, new] = snapshots.map(|snapshot| Repository::of_checkout(store, snapshot.root));
    let own = places.common()?.join(places.registration());
    Ok(vec![
        Part::whole(
            site.root("tree", site.sandbox)?,
            [&on_disk(snapshots[0])?, &on_disk(snapshots[1])?],
        ),
        git_part(site, "own", &own, [&old?.tree, &new?.tree], is_private)?,
    ])
}

/// Brings back the objects and the `HEAD` of `to`.
pub(super) fn finish_write(site: &Site, snapshots: [&Snapshot; 2]) -> Result<()> {
    let [old, new] = snapshots.map(|snapshot| Repository::of_checkout(site.store, snapshot.root));
    let (old, new) = (old?, new?);
    let (from, to, places) = (Refs::read(&old)?, Refs::read(&new)?, Places(site));
    if from.0 != to.0 || !nodes_match(old.get("index"), new.get("index")) {
        restore_objects(site, &new)?;
    }
    head::write(
        &places,
        &Refs::read(&Repository::new(site.store, places.setup()?.template)?)?,
        [&from, &to],
    )
}

/// Adds to the shared repository whichever objects of `state` it has lost.
pub(super) fn restore_objects(site: &Site, state: &Repository) -> Result<()> {
    let (store, directory) = (site.store, Places(site).common()?);
    let (present, batch) = (scan_git(store, &directory)?, store.batch()?);
    let mut complete = Tree::clone(&present.tree);
    complete.set(b"objects", union(&batch, present.get("objects"), state.get("objects"))?);
    batch.commit()?;
    let Part { root, from, to, .. } =
        git_part(site, "objects", &directory, [&present.tree, &complete], |name| {
            name == b"objects"
        })?;
    let rewrite = Rewrite::new(store, &to, &to)?.keeping_times();
    rewrite
        .write(store, &root, [&from, &to], &|_, _, _| Ok(retake_tree_store::Role::Source))
        .or_else(|error| rewrite.clean_up(store, &root, &from, &to).and(Err(error)))
}
