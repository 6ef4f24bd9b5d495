//! Merging a leaf: a path that is a file, a symlink or absent on the present and incoming sides.

use std::path::Path;

use retake_sandbox_core::{ConflictSides, ConflictTexts, Result};
use retake_store::tree::{Attributes, Content, FileNode, Node, nodes_match};

use super::{Merger, ThreeWay, Versions, attributes, text};
use crate::lines::read_text;

enum Outcome<T> {
    Merged(T),
    /// Holds the reason, for the user.
    Conflict(String),
}

fn describe(version: Option<&Node>) -> String {
    match version {
        None => "deleted".to_owned(),
        Some(Node::File(FileNode { content, .. })) => {
            format!("{} bytes with the hash {:.8}", content.size, content.id.to_string())
        }
        Some(Node::Symlink { target, .. }) => {
            format!("a symlink to {}", retake_sandbox_core::text::escape(target))
        }
        Some(_) => "no file".to_owned(),
    }
}

impl Merger<'_> {
    pub(super) fn leaf(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        // A directory in the base has no bearing on what took its place.
        let base = base.filter(|node| node.as_directory().is_none());
        if nodes_match(present, incoming)
            || nodes_match(base, incoming)
            || !self.selection.includes(path)
        {
            return Ok(present.cloned());
        }
        if let Some(text) = self.choices.text(path)
            && let Some(file) = present.and_then(Node::as_file)
        {
            let content = self.batch.put_bytes(text)?;
            return Ok(Some(Node::File(FileNode { content, sparse: false, ..file.clone() })));
        }
        let reason = if let Some(files) = versions.map(|node| node?.as_file()).all() {
            match self.file(files)? {
                Outcome::Merged(file) => return Ok(Some(Node::File(file))),
                Outcome::Conflict(reason) => reason,
            }
        } else if nodes_match(base, present) {
            return Ok(incoming.cloned());
        } else if base.is_none() {
            "both sides added it, differently".to_owned()
        } else if present.is_none() || incoming.is_none() {
            "one side changed it, and the other deleted it".to_owned()
        } else {
            "both sides changed it".to_owned()
        };
        let merged = self.settle(path, versions, &reason)?;
        if self.kind.is_update() && self.prefer.is_none() {
            let texts = self.texts(Versions { base, ..versions })?;
            if let Some(conflict) = self.conflicts.last_mut() {
                conflict.texts = texts.map(Box::new);
                conflict.sides = Some(Box::new(ConflictSides {
                    present: describe(present),
                    incoming: describe(incoming),
                }));
            }
        }
        Ok(merged)
    }

    /// The versions of a file, if both sides have it as text.
    fn texts(&self, versions: Versions) -> Result<Option<ConflictTexts>> {
        let texts = versions.try_map(|node| match node.and_then(Node::as_file) {
            Some(file) => read_text(self.batch.store(), file.content),
            None => Ok(None),
        })?;
        let (Some(present), Some(incoming)) = (texts.present, texts.incoming) else {
            return Ok(None);
        };
        Ok(Some(ConflictTexts { base: texts.base.unwrap_or_default(), present, incoming }))
    }

    /// Content and attributes are merged apart, so an edit and a `chmod` do not conflict.
    fn file(&self, files: ThreeWay<&FileNode>) -> Result<Outcome<FileNode>> {
        let content = match self.content(files.map(|file| file.content))? {
            Outcome::Merged(content) => content,
            Outcome::Conflict(reason) => return Ok(Outcome::Conflict(reason)),
        };
        let Some(merged) = attributes::merge(files.map(|file| &file.attributes), self.prefer)
        else {
            return Ok(Outcome::Conflict(attributes::CONFLICT.to_owned()));
        };
        let source = if content == files.present.content { files.present } else { files.incoming };
        let attributes = Attributes { mtime: source.attributes.mtime, ..merged };
        Ok(Outcome::Merged(FileNode { attributes, content, sparse: source.sparse }))
    }

    fn content(&self, contents: ThreeWay<Content>) -> Result<Outcome<Content>> {
        // No side is preferred here, since a preferred side wins only the lines in conflict.
        if let Some(content) = contents.choose(None) {
            return Ok(Outcome::Merged(content));
        }
        let store = self.batch.store();
        let Some(texts) = contents.try_map(|content| read_text(store, content))?.all() else {
            let reason = "both sides changed it, and it is binary or too large to merge by line";
            return Ok(Outcome::Conflict(reason.to_owned()));
        };
        Ok(match text::merge(&texts.base, &texts.present, &texts.incoming, self.prefer) {
            Some(merged) => Outcome::Merged(self.batch.put_bytes(&merged)?),
            None => {
                let places = text::describe_conflicts(&texts.base, &texts.present, &texts.incoming);
                Outcome::Conflict(format!("both sides changed the same lines ({places})"))
            }
        })
    }
}
