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

use retake_os as os;
use retake_sandbox_core::{Result, SavedState, Side, Watch};
use retake_store::{
    Snapshot,
    tree::{Node, Tree, nodes_match},
};
use retake_tree_store::{DirectoryContext, Part, Rewrite, Trust};

use super::{
    head,
    layout::{git_part, is_private, put_filtered, scan_git},
    paths::WorktreePaths,
    setup::Setup,
    submodules::{self, LinkForm},
};
use crate::{
    merge::objects::union,
    refs::{
        HEAD, RefValue,
        storage::{read_refs, update_ref_files},
    },
    repository::{EXTRAS, Repository},
};

/// The entries of the common git directory whose changes the user is told of.
const WATCHED: [&[u8]; 4] = [b"refs", b"packed-refs", b"config", b"hooks"];

/// The path of one of retake's own entries in a state's `.git`.
pub(super) fn extra(name: &str) -> PathBuf {
    Path::new(EXTRAS).join(name)
}

/// Saves the sandbox as a plain checkout.
pub(super) fn scan(context: &DirectoryContext, watch: Watch) -> Result<SavedState> {
    let store = context.store;
    let paths = WorktreePaths::of(context);
    let mut setup = Setup::load(context)?;
    let directory = paths.common_git_directory()?;
    let mut files = context.scan_watched(watch)?;
    if submodules::adopt_new(context, &mut setup, files.snapshot.root)? {
        files = context.scan(Side::Sandbox, Trust::Cache)?;
    }
    // Objects come last, so that they include all that the others name.
    let own = scan_git(store, &directory.join(paths.registration()))?;
    let batch = store.batch()?;
    let template = Repository::new(store, setup.template)?;
    let updates = head::read(
        &paths,
        &read_refs(&template)?,
        own.read(HEAD)?.and_then(|head| RefValue::parse(&head)),
    )?;
    let common = scan_git(store, &directory)?;

    let mut git_edits = update_ref_files(&batch, &template, &updates)?;
    for entry in own.tree.entries.iter().filter(|entry| is_private(&entry.name)) {
        git_edits.insert(os::fs::join(Path::new(""), &entry.name), Some(entry.node.clone()));
    }
    git_edits.insert("objects".into(), common.get("objects").cloned());
    git_edits.insert(extra("template"), Some(Node::Directory(template.id)));
    git_edits.insert(
        extra("shared"),
        Some(Node::Directory(put_filtered(&batch, &common.tree, |name| WATCHED.contains(&name))?)),
    );
    let top = store.tree(files.snapshot.root)?;
    if !nodes_match(top.get(b".git"), Some(&setup.link)) {
        git_edits.insert(
            extra("link"),
            Some(Node::Directory(put_filtered(&batch, &top, |name| name == b".git")?)),
        );
    }

    let mut edits = submodules::convert(
        &batch,
        files.snapshot.root,
        &setup.submodules,
        &paths.own_git_directory(),
        LinkForm::Saved,
    )?;
    edits.insert(".git".into(), Some(Node::Directory(template.id)));
    edits.extend(git_edits.into_iter().map(|(path, node)| (Path::new(".git").join(path), node)));
    let snapshot = Snapshot {
        root: batch.edit(files.snapshot.root, &edits)?,
        links: files.snapshot.links.clone(),
    };
    snapshot.save(&batch, files.omissions.describe())
}

/// The directories to write, to take the sandbox from one state to another.
pub(super) fn parts(
    context: &DirectoryContext,
    from: &Snapshot,
    to: &Snapshot,
) -> Result<Vec<Part>> {
    let store = context.store;
    let paths = WorktreePaths::of(context);
    let setup = Setup::load(context)?;
    let batch = store.batch()?;
    let on_disk = |snapshot: &Snapshot| {
        let mut edits = submodules::convert(
            &batch,
            snapshot.root,
            &setup.submodules,
            &paths.own_git_directory(),
            LinkForm::OnDisk,
        )?;
        let link = match store.lookup(snapshot.root, Path::new(".git").join(extra("link")))? {
            Some(tampered) => store.tree_or_empty(Some(&tampered))?.get(b".git").cloned(),
            None => Some(setup.link.clone()),
        };
        edits.insert(".git".into(), link);
        batch
            .edit(snapshot.root, &edits)
            .map(|root| Snapshot { root, links: snapshot.links.clone() })
    };
    let old = Repository::of_checkout(store, from.root)?;
    let new = Repository::of_checkout(store, to.root)?;
    let own = paths.common_git_directory()?.join(paths.registration());
    Ok(vec![
        Part::whole(context.root("tree", context.sandbox)?, &on_disk(from)?, &on_disk(to)?),
        git_part(context, "own", &own, &old.tree, &new.tree, is_private)?,
    ])
}

/// Brings back the objects and the `HEAD` of `to`.
pub(super) fn finish_write(
    context: &DirectoryContext,
    from: &Snapshot,
    to: &Snapshot,
) -> Result<()> {
    let old = Repository::of_checkout(context.store, from.root)?;
    let new = Repository::of_checkout(context.store, to.root)?;
    let old_refs = read_refs(&old)?;
    let new_refs = read_refs(&new)?;
    if old_refs.by_name != new_refs.by_name || !nodes_match(old.get("index"), new.get("index")) {
        restore_objects(context, &new)?;
    }
    let template = Repository::new(context.store, Setup::load(context)?.template)?;
    head::write(&WorktreePaths::of(context), &read_refs(&template)?, &old_refs, &new_refs)
}

/// Adds to the shared repository whichever objects of `state` it has lost.
pub(super) fn restore_objects(context: &DirectoryContext, state: &Repository) -> Result<()> {
    let store = context.store;
    let directory = WorktreePaths::of(context).common_git_directory()?;
    let present = scan_git(store, &directory)?;
    let batch = store.batch()?;
    let mut complete = Tree::clone(&present.tree);
    complete.set(b"objects", union(&batch, present.get("objects"), state.get("objects"))?);
    batch.commit()?;
    let Part { root, from, to, .. } =
        git_part(context, "objects", &directory, &present.tree, &complete, |name| {
            name == b"objects"
        })?;
    let rewrite = Rewrite::new(store, &to, &to)?.keeping_times();
    let written = rewrite
        .write(store, &root, &from, &to, &|_, _, _| Ok(retake_tree_store::BuildRole::Source));
    if written.is_err() {
        rewrite.clean_up(store, &root, &from, &to)?;
    }
    written
}
