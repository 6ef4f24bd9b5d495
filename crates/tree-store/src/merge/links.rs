//! Three-way merge of hard links.

use std::{collections::HashSet, path::PathBuf};

use retake_sandbox_core::{ContentId, Result};
use retake_store::{Links, Store, tree::Node};

use super::three_way::ThreeWay;
use crate::Selection;

/// The links of the merged tree `root`.
///
/// Links that the incoming side made or broke are made or broken. Names stay linked only
/// if the merge left them with equal files.
pub(super) fn merge(
    store: &Store,
    root: ContentId,
    links: ThreeWay<&Links>,
    selection: Selection,
) -> Result<Links> {
    let ThreeWay { base, present, incoming } = links;
    let selected = |group: &[PathBuf]| group.iter().any(|path| selection.includes(path));
    let made = incoming.groups().iter().filter(|group| !base.contains(group) && selected(group));
    let kept = present
        .groups()
        .iter()
        .filter(|group| !base.contains(group) || incoming.contains(group) || !selected(group));
    // A name that is in a made group and in a kept one goes with the made group.
    let mut taken = HashSet::new();
    let mut groups = Vec::new();
    for group in made.chain(kept) {
        let mut sets: Vec<EqualFiles> = Vec::new();
        for path in group {
            if !taken.insert(path) {
                continue;
            }
            let Some(file @ Node::File(_)) = store.lookup(root, path)? else { continue };
            match sets.iter_mut().find(|set| set.file.matches(&file)) {
                Some(set) => set.paths.push(path.clone()),
                None => sets.push(EqualFiles { file, paths: vec![path.clone()] }),
            }
        }
        groups.extend(sets.into_iter().map(|set| set.paths));
    }
    Ok(Links::new(groups))
}

/// Those names of a group of links that have the same file after the merge.
struct EqualFiles {
    file: Node,
    paths: Vec<PathBuf>,
}
