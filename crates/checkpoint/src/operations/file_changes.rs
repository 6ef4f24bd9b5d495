//! A diff as people read it: a renamed file is one entry, and each has its count of lines.

use std::{collections::HashMap, path::PathBuf};

use retake_sandbox_core::{Change, ChangeKind, Patch, Result, paths::unit_of};
use retake_store::{Store, tree::Node};
use retake_tree_store::{
    FileVersions, LineCounts, LoneFile, count_lines, describe_change, find_renames, patch,
};

use super::{contents::look_up, diff::PlanDiff};
use crate::model::Parts;

/// One of a diff's changes or, for a renamed file, two of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The change. For a renamed file, it is the one that adds the new path.
    pub change: Change,
    /// The path of the deleted file that had the same content, or most of it.
    pub renamed_from: Option<PathBuf>,
}

/// A path in a repository stands for a ref or the index, and not for the file of that name.
fn is_plain_file(change: &Change) -> bool {
    !change.derived && change.rows.is_none() && unit_of(&change.path) == change.path
}

impl PlanDiff {
    /// The changes, with each renamed file as one entry.
    pub async fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for changes in self.changes().chunk_by(|a, b| a.resource == b.resource) {
            let sources = self.sources_of_renames(changes).await?;
            let mut is_source = vec![false; changes.len()];
            sources.values().for_each(|source| is_source[*source] = true);
            for (position, change) in changes.iter().enumerate().filter(|(it, _)| !is_source[*it]) {
                let renamed_from =
                    sources.get(&position).map(|source| changes[*source].path.clone());
                entries.push(Entry { change: change.clone(), renamed_from });
            }
        }
        for entries in entries.chunk_by_mut(|a, b| a.change.resource == b.change.resource) {
            self.describe_renames(entries).await?;
        }
        Ok(entries)
    }

    /// Moving a file must not hide that its mode or its owner has changed too.
    async fn describe_renames(&self, entries: &mut [Entry]) -> Result<()> {
        let is_renamed = |entry: &Entry| entry.renamed_from.is_some();
        let renames: Vec<Entry> = entries.iter().filter(|it| is_renamed(it)).cloned().collect();
        if renames.is_empty() {
            return Ok(());
        }
        let versions = self.with_versions(&renames, |_, versions| Ok(versions)).await?;
        for (entry, (old, new)) in entries.iter_mut().filter(|it| is_renamed(it)).zip(versions) {
            entry.change.detail = old.zip(new).and_then(|(old, new)| describe_change(&old, &new));
        }
        Ok(())
    }

    /// Among the `changes` of one resource: for each file that a rename has added, the one that it
    /// has deleted. Both are given by their position.
    async fn sources_of_renames(&self, changes: &[Change]) -> Result<HashMap<usize, usize>> {
        let of_kind = |kind| -> Vec<(usize, PathBuf)> {
            let found =
                changes.iter().enumerate().filter(|(_, it)| it.kind == kind && is_plain_file(it));
            found.map(|(position, change)| (position, change.path.clone())).collect()
        };
        let (deleted, added) = (of_kind(ChangeKind::Deleted), of_kind(ChangeKind::Added));
        if deleted.is_empty() || added.is_empty() {
            return Ok(HashMap::new());
        }
        let compared = self.member_of(&changes[0].resource)?;
        let trees = compared.trees.clone();
        let find = move |store: &Store| {
            let files = |paths: &[(usize, PathBuf)], side: fn(FileVersions) -> Option<Node>| {
                let versions =
                    look_up(store, &trees, paths.iter().map(|(_, path)| path.as_path()))?;
                let lone = paths.iter().zip(versions).filter_map(|((position, path), versions)| {
                    let content = side(versions)?.as_file()?.content;
                    Some((*position, LoneFile { path: path.clone(), content }))
                });
                Result::<(Vec<usize>, Vec<LoneFile>)>::Ok(lone.unzip())
            };
            let (sources, deleted) = files(&deleted, |(old, _)| old)?;
            let (targets, added) = files(&added, |(_, new)| new)?;
            let renames = find_renames(store, &deleted, &added)?;
            Ok(renames.iter().map(|it| (targets[it.added], sources[it.deleted])).collect())
        };
        compared.store.run(find).await
    }

    /// The two versions of the file of each of `entries`, which are all of one resource.
    async fn with_versions<T: Send + 'static>(
        &self,
        entries: &[Entry],
        work: impl FnOnce(&Store, Vec<FileVersions>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let compared = self.member_of(&entries[0].change.resource)?;
        let (trees, entries) = (compared.trees.clone(), entries.to_vec());
        let read = move |store: &Store| {
            let mut versions =
                look_up(store, &trees, entries.iter().map(|it| it.change.path.as_path()))?;
            let formers = entries.iter().filter_map(|it| it.renamed_from.as_deref());
            let mut formers = look_up(store, &trees, formers)?.into_iter();
            for (entry, versions) in entries.iter().zip(&mut versions) {
                if !is_plain_file(&entry.change) {
                    *versions = (None, None);
                } else if entry.renamed_from.is_some() {
                    versions.0 = formers.next().and_then(|(old, _)| old);
                }
            }
            work(store, versions)
        };
        compared.store.run(read).await
    }

    /// How many lines each of `entries` adds and deletes. Only text files that are not derived have
    /// counts.
    pub async fn line_counts(&self, entries: &[Entry]) -> Result<Vec<Option<LineCounts>>> {
        let mut counts = Vec::new();
        for entries in entries.chunk_by(|a, b| a.change.resource == b.change.resource) {
            counts.extend(
                self.with_versions(entries, |store, files| count_lines(store, &files)).await?,
            );
        }
        Ok(counts)
    }

    /// The content of an entry. A renamed file is compared with its former self, and its hunks
    /// cannot be selected.
    pub async fn parts_of_entry(&self, entry: &Entry) -> Result<Parts> {
        if entry.renamed_from.is_none() {
            return self.parts(&entry.change).await;
        }
        let compare = |store: &Store, files: Vec<FileVersions>| -> Result<Patch> {
            patch(store, files[0].0.as_ref(), files[0].1.as_ref())
        };
        let patch = self.with_versions(std::slice::from_ref(entry), compare).await?;
        Ok(Parts::new(&entry.change, patch, Vec::new()))
    }
}
