//! What one change of a stack consists of: the lines of a file, or the rows of a table.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{ChangedRow, Patch, Result, SavedState, TreePair};

use super::{
    diff::Comparer,
    layout::{Layout, Server},
};

/// Two versions of the database that holds a table.
struct TableVersions {
    server: Server,
    old: SavedState,
    new: SavedState,
    table: PathBuf,
}

/// The files of each part that both states have.
pub(super) fn trees(from: &SavedState, to: &SavedState) -> Result<Vec<TreePair>> {
    let from = Layout::of(from)?;
    let mut trees = Vec::new();
    for new in Layout::of(to)?.parts {
        if let Some(old) = from.find(&new) {
            trees.push(TreePair { place: new.place(), from: old.state.clone(), to: new.state });
        }
    }
    Ok(trees)
}

impl Comparer<'_> {
    pub(super) fn patch(self, from: &SavedState, to: &SavedState, path: &Path) -> Result<Patch> {
        for tree in trees(from, to)? {
            if let Ok(inside) = path.strip_prefix(&tree.place)
                && inside != ""
            {
                return self.states.patch(&tree.from, &tree.to, inside);
            }
        }
        match self.find_table(from, to, path)? {
            Some(TableVersions { server, old, new, table }) => {
                self.engine(&server)?.patch(self.states.record, &old, &new, &table)
            }
            // The change's detail says it all.
            None => Ok(Patch::Text(Vec::new())),
        }
    }

    pub(super) fn changed_rows(
        self,
        from: &SavedState,
        to: &SavedState,
        path: &Path,
    ) -> Result<Vec<ChangedRow>> {
        match self.find_table(from, to, path)? {
            Some(TableVersions { server, old, new, table }) => {
                self.engine(&server)?.changed_rows(self.states.record, &old, &new, &table)
            }
            None => Ok(Vec::new()),
        }
    }

    fn find_table(
        self,
        from: &SavedState,
        to: &SavedState,
        path: &Path,
    ) -> Result<Option<TableVersions>> {
        let (from, to) = (Layout::of(from)?, Layout::of(to)?);
        for new in &to.parts {
            let Some(old) = from.find(new) else { continue };
            for server in &new.servers {
                let before = old.server_at(&server.path).and_then(|it| it.contents.as_ref());
                let Some((before, after)) = before.zip(server.contents.as_ref()) else { continue };
                for name in before.databases.keys().chain(after.databases.keys()) {
                    if let Ok(table) = path.strip_prefix(server.place_of(name)) {
                        return Ok(Some(TableVersions {
                            server: server.clone(),
                            old: self.database(server, before, name)?,
                            new: self.database(server, after, name)?,
                            table: if table == "" { ".".into() } else { table.to_owned() },
                        }));
                    }
                }
            }
        }
        Ok(None)
    }
}
