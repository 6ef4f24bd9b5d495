//! Looking at a few entries of a tree, at a cost in memory that suits a wide one too.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use retake_sandbox_core::Result;

use super::{Attributes, Node, Tree, TreeEncoder, WideTree};

/// A stored tree. Work whose cost should follow the change uses this, rather than a [`Tree`].
#[derive(Clone)]
pub struct TreeView(Form);

#[derive(Clone)]
enum Form {
    Decoded(Arc<Tree>),
    Wide(Arc<WideTree>),
}

/// A name, with its node in one tree and in another.
pub type Differing<'a> = (&'a [u8], Option<Node>, Option<Node>);

impl Default for TreeView {
    fn default() -> Self {
        Self::decoded(Arc::default())
    }
}

impl TreeView {
    pub(crate) fn decoded(tree: Arc<Tree>) -> Self {
        Self(Form::Decoded(tree))
    }

    pub(crate) fn wide(tree: Arc<WideTree>) -> Self {
        Self(Form::Wide(tree))
    }

    /// The whole tree, unless it is wide.
    pub(crate) fn as_decoded(&self) -> Option<&Tree> {
        match &self.0 {
            Form::Decoded(tree) => Some(tree),
            Form::Wide(_) => None,
        }
    }

    /// The directory's own attributes.
    pub fn attributes(&self) -> &Attributes {
        match &self.0 {
            Form::Decoded(tree) => &tree.attributes,
            Form::Wide(tree) => &tree.attributes,
        }
    }

    /// How many entries it has.
    pub fn count(&self) -> usize {
        match &self.0 {
            Form::Decoded(tree) => tree.entries.len(),
            Form::Wide(tree) => tree.len(),
        }
    }

    /// Whether it has an entry called `name`.
    pub fn has(&self, name: &[u8]) -> bool {
        self.position(name).is_some()
    }

    /// The entry called `name`.
    pub fn get(&self, name: &[u8]) -> Result<Option<Node>> {
        self.position(name).map(|position| self.node(position)).transpose()
    }

    /// All of its entries, in order.
    pub fn entries(&self) -> impl Iterator<Item = Result<(&[u8], Node)>> {
        (0..self.count()).map(|position| Ok((self.name(position), self.node(position)?)))
    }

    /// Each name whose node is not the same in `other`, in order.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Result<Vec<Differing<'a>>> {
        let mut found = Vec::new();
        let (mut ours, mut theirs) = (0, 0);
        while ours < self.count() || theirs < other.count() {
            let order = if ours == self.count() {
                Ordering::Greater
            } else if theirs == other.count() {
                Ordering::Less
            } else {
                self.name(ours).cmp(other.name(theirs))
            };
            match order {
                Ordering::Less => found.push((self.name(ours), Some(self.node(ours)?), None)),
                Ordering::Greater => {
                    found.push((other.name(theirs), None, Some(other.node(theirs)?)));
                }
                Ordering::Equal if self.has_same_node(ours, other, theirs)? => {}
                Ordering::Equal => {
                    found.push((
                        self.name(ours),
                        Some(self.node(ours)?),
                        Some(other.node(theirs)?),
                    ));
                }
            }
            ours += usize::from(order.is_le());
            theirs += usize::from(order.is_ge());
        }
        Ok(found)
    }

    /// The stored bytes of this tree with other `attributes`, and with `changes` made. `None` removes.
    pub fn amended(
        &self,
        attributes: &Attributes,
        changes: &BTreeMap<&[u8], Option<Node>>,
    ) -> Result<Vec<u8>> {
        let mut encoder = TreeEncoder::default();
        let mut new =
            changes.iter().filter_map(|(name, node)| Some((*name, node.as_ref()?))).peekable();
        for position in 0..self.count() {
            let name = self.name(position);
            while let Some((name, node)) = new.next_if(|(earlier, _)| *earlier <= name) {
                encoder.push(name, node)?;
            }
            if !changes.contains_key(name) {
                encoder.push(name, &self.node(position)?)?;
            }
        }
        new.try_for_each(|(name, node)| encoder.push(name, node))?;
        encoder.finish(attributes)
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        match &self.0 {
            Form::Decoded(tree) => tree.position(name).ok(),
            Form::Wide(tree) => tree.position(name),
        }
    }

    fn name(&self, position: usize) -> &[u8] {
        match &self.0 {
            Form::Decoded(tree) => &tree.entries[position].name,
            Form::Wide(tree) => tree.name(position),
        }
    }

    fn node(&self, position: usize) -> Result<Node> {
        match &self.0 {
            Form::Decoded(tree) => Ok(tree.entries[position].node.clone()),
            Form::Wide(tree) => tree.node(position),
        }
    }

    fn has_same_node(&self, ours: usize, other: &Self, theirs: usize) -> Result<bool> {
        Ok(match (&self.0, &other.0) {
            (Form::Decoded(a), Form::Decoded(b)) => a.entries[ours].node == b.entries[theirs].node,
            (Form::Wide(a), Form::Wide(b)) if a.has_same_bytes(ours, b, theirs) => true,
            _ => self.node(ours)? == other.node(theirs)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        object::hash,
        tree::{Content, FileNode, Reason},
    };

    const NAMES: [&[u8]; 3] = [b"a", b"ab", b"b"];

    fn nodes() -> Vec<Option<Node>> {
        let file = |flags| {
            let content = Content { size: 0, id: hash(b""), chunked: false };
            let attributes = Attributes { flags, ..Attributes::default() };
            Node::File(FileNode { attributes, content, sparse: false })
        };
        let left_out = [Reason::Special, Reason::Unreadable].map(Node::LeftOut);
        [file(0), file(0x40)].into_iter().chain(left_out).map(Some).chain([None]).collect()
    }

    /// Every tree that has one of [`nodes`] under each of [`NAMES`].
    fn all_trees() -> Vec<Tree> {
        NAMES.iter().fold(vec![Tree::default()], |trees, name| {
            let with = |tree: &Tree, node| {
                let mut tree = tree.clone();
                tree.set(name, node);
                tree
            };
            trees.iter().flat_map(|tree| nodes().into_iter().map(|node| with(tree, node))).collect()
        })
    }

    fn both_forms(tree: &Tree) -> [TreeView; 2] {
        let bytes = tree.encode().unwrap();
        let wide = WideTree::parse(hash(&bytes), bytes).unwrap();
        [TreeView::decoded(tree.clone().into()), TreeView::wide(wide.into())]
    }

    #[test]
    fn in_either_form_the_differences_are_exact_and_lead_from_one_tree_to_the_other() {
        let trees: Vec<_> = all_trees().into_iter().map(|it| (both_forms(&it), it)).collect();
        for (old_views, old) in &trees {
            for (new_views, new) in &trees {
                let expected: Vec<_> = (old.pair_with(new).filter(|(_, old, new)| old != new))
                    .map(|(name, old, new)| (name, old.cloned(), new.cloned()))
                    .collect();
                let changes = expected.iter().map(|(name, _, new)| (*name, new.clone())).collect();
                for view in old_views {
                    assert!(new_views.iter().all(|it| view.differences(it).unwrap() == expected));
                    let amended = view.amended(&new.attributes, &changes).unwrap();
                    assert_eq!(amended, new.encode().unwrap());
                    assert_eq!(view.get(b"ab").unwrap().as_ref(), old.get(b"ab"));
                }
            }
        }
    }

    #[test]
    fn both_forms_accept_the_same_bytes() {
        for tree in all_trees() {
            let sound = tree.encode().unwrap();
            for (position, byte) in (0..sound.len()).flat_map(|it| [(it, 0), (it, 2), (it, b'/')]) {
                let mut bytes = sound.clone();
                bytes[position] = byte;
                let is_valid = Tree::decode(hash(&bytes), &bytes).is_ok();
                assert_eq!(WideTree::parse(hash(&bytes), bytes).is_ok(), is_valid);
            }
        }
    }
}
