//! The trees that were decoded lately.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use retake_sandbox_core::ContentId;

use crate::tree::{Tree, WideTree};

/// Small trees are kept until they hold this many entries between them.
const SMALL_TREES_ENTRIES: usize = 50_000;
/// A tree with more entries than this is large.
const LARGE_TREE_ENTRIES: usize = 5_000;
/// Work on one path looks at this many versions of its directory in turn, as a merge does.
const VERSIONS: usize = 4;

/// Large trees are kept apart and by number. Whatever their size, none pushes out another that
/// the same work needs, which would then be decoded once for each path.
#[derive(Default)]
pub(crate) struct DecodedTrees {
    small: HashMap<ContentId, Arc<Tree>>,
    small_entries: usize,
    large: Recent<Tree>,
    pub(crate) wide: Recent<WideTree>,
}

/// The few that were used last. The very last comes first.
pub(crate) struct Recent<T>(VecDeque<(ContentId, Arc<T>)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Recent<T> {
    pub(crate) fn get(&mut self, id: ContentId) -> Option<Arc<T>> {
        let position = self.0.iter().position(|(known, _)| *known == id)?;
        let (_, tree) = self.0.remove(position)?;
        self.0.push_front((id, Arc::clone(&tree)));
        Some(tree)
    }

    pub(crate) fn keep(&mut self, id: ContentId, tree: Arc<T>) {
        self.0.retain(|(known, _)| *known != id);
        self.0.truncate(VERSIONS - 1);
        self.0.push_front((id, tree));
    }
}

impl DecodedTrees {
    pub(crate) fn get(&mut self, id: ContentId) -> Option<Arc<Tree>> {
        self.small.get(&id).cloned().or_else(|| self.large.get(id))
    }

    pub(crate) fn keep(&mut self, id: ContentId, tree: Arc<Tree>) {
        if tree.entries.len() > LARGE_TREE_ENTRIES {
            self.large.keep(id, tree);
            return;
        }
        if self.small_entries > SMALL_TREES_ENTRIES {
            self.small.clear();
            self.small_entries = 0;
        }
        self.small_entries += tree.entries.len() + 1;
        self.small.insert(id, tree);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::DecodedTrees;
    use crate::{
        object::hash,
        tree::{Entry, Node, Reason, Tree},
    };

    fn tree(entries: usize) -> Arc<Tree> {
        let entry = Entry { name: Vec::new(), node: Node::LeftOut(Reason::Excluded) };
        Arc::new(Tree { entries: vec![entry; entries], ..Tree::default() })
    }

    #[test]
    fn versions_of_a_huge_directory_stay_while_others_come_and_go() {
        let mut decoded = DecodedTrees::default();
        let versions = [hash(b"base"), hash(b"present"), hash(b"incoming")];
        versions.iter().for_each(|id| decoded.keep(*id, tree(60_000)));
        for number in 0..20_u8 {
            decoded.keep(hash(&[number, 0]), tree(4_000));
            decoded.keep(hash(&[number, 1]), tree(6_000));
            assert!(versions.iter().all(|id| decoded.get(*id).is_some()));
        }
        assert!(decoded.get(hash(&[0, 0])).is_none());
        assert!(decoded.get(hash(&[0, 1])).is_none());
    }
}
