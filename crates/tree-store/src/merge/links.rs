//! Three-way merge of hard links.

use std::{collections::HashSet, path::PathBuf};

use retake_sandbox_core::{ContentId, Result};
use retake_store::{Links, Store, tree::Node};

use crate::Selection;

/// The links of the merged tree `root`.
///
/// Links that the incoming side made or broke are made or broken. Names stay linked only
/// if the merge left them with equal files.
pub(super) fn merge(
    store: &Store,
    root: ContentId,
    [base, present, incoming]: [&Links; 3],
    selection: Selection,
) -> Result<Links> {
    let selected = |group: &[PathBuf]| group.iter().any(|path| selection.includes(path));
    let made = incoming.groups().iter().filter(|group| !base.contains(group) && selected(group));
    let kept = present
        .groups()
        .iter()
        .filter(|group| !base.contains(group) || incoming.contains(group) || !selected(group));
    let mut taken = HashSet::new();
    let mut groups = Vec::new();
    for group in made.chain(kept) {
        let mut parts: Vec<(Node, Vec<PathBuf>)> = Vec::new();
        for path in group.iter().filter(|path| taken.insert(*path)) {
            let Some(node @ Node::File(_)) = store.lookup(root, path)? else { continue };
            match parts.iter_mut().find(|(other, _)| other.matches(&node)) {
                Some((_, paths)) => paths.push(path.clone()),
                None => parts.push((node, vec![path.clone()])),
            }
        }
        groups.extend(parts.into_iter().map(|(_, paths)| paths));
    }
    Ok(Links::new(groups))
}
