//! Narrowing a comparison of two saved databases to the rows on the pages that differ.
//!
//! A page that has the same bytes and belongs to the same table in both holds the same rows, unless
//! one of their values goes on in a page that differs. So every page that differs must be accounted
//! for in another way, or nothing is narrowed.

use std::collections::{BTreeMap, HashSet};

use rusqlite::Connection;

use super::{
    btree::{Layout, PageNumber},
    error::SqliteResult,
    pages::{CHUNK_BYTES, SavedPages},
    rows::temporary_table,
};
use crate::versions::Pair;

/// With more chunks or pages that differ than this, reading everything in order is quicker.
const MAX_CHANGED: usize = 20_000;
/// The name under which the schema's own b-tree is listed. No object can have it.
const SCHEMA_TREE: &str = "sqlite_schema";

/// Which rows of a table may differ.
pub(super) enum Suspects {
    None,
    /// Those whose rowids are in the temporary table for their version.
    Listed(Pair<String>),
    /// Any may. The larger version takes this many bytes, without what overflows.
    All(usize),
}

/// By the names of tables and indexes, in lower case.
pub(super) type SuspectsByName = BTreeMap<String, Suspects>;

/// The suspects of each b-tree, if the pages tell. `db` has the two versions as `schemas`.
pub(super) fn find_suspects(
    db: &Connection,
    schemas: Pair<&str>,
    pages: Pair<&SavedPages>,
) -> SqliteResult<Option<SuspectsByName>> {
    let layouts = pages.try_map(Layout::read)?;
    let Some(changed) = changed_pages(layouts.as_ref())? else { return Ok(None) };
    let mut unexplained = changed.clone();
    unexplained.retain(|page| *page <= layouts.old.count());
    layouts.old.remove_unused(&mut unexplained)?;

    let roots = schemas.try_map(|schema| roots(db, schema))?;
    let mut suspects = SuspectsByName::new();
    let mut pages_to_read = 0;
    for name in roots.old.keys().chain(roots.new.keys()) {
        if suspects.contains_key(name) {
            continue;
        }
        let tree = |layout: &Layout, roots: &BTreeMap<String, PageNumber>| {
            roots.get(name).map_or(Ok(Vec::new()), |root| layout.tree(*root))
        };
        let old = tree(&layouts.old, &roots.old)?;
        let new = tree(&layouts.new, &roots.new)?;
        let unshared = |own: &[PageNumber], other: &[PageNumber]| -> Vec<PageNumber> {
            let is_shared = |page: &_| !changed.contains(page) && other.binary_search(page).is_ok();
            own.iter().copied().filter(|page| !is_shared(page)).collect()
        };
        let own = Pair { old: unshared(&old, &new), new: unshared(&new, &old) };
        pages_to_read += own.old.len().max(own.new.len());
        if pages_to_read > MAX_CHANGED {
            return Ok(None);
        }
        for page in &own.old {
            unexplained.remove(page);
            for overflow in layouts.old.node(*page)?.overflows {
                layouts.old.remove_overflow(overflow, &mut unexplained)?;
            }
        }
        let has_rowids = |layout: &Layout, tree: &[PageNumber]| -> SqliteResult<bool> {
            tree.first().map_or(Ok(false), |page| Ok(layout.node(*page)?.has_rowids))
        };
        let found = if own.old.is_empty() && own.new.is_empty() {
            Suspects::None
        } else if has_rowids(&layouts.old, &old)? && has_rowids(&layouts.new, &new)? {
            let old = list_rowids(db, &layouts.old, &own.old)?;
            Suspects::Listed(Pair { old, new: list_rowids(db, &layouts.new, &own.new)? })
        } else {
            Suspects::All(old.len().max(new.len()) * layouts.old.page_bytes)
        };
        suspects.insert(name.clone(), found);
    }
    Ok(unexplained.is_empty().then_some(suspects))
}

/// The pages whose bytes differ, or that only one version has, unless there are too many.
fn changed_pages(layouts: Pair<&Layout>) -> SqliteResult<Option<HashSet<PageNumber>>> {
    let Pair { old, new } = layouts;
    let chunks = layouts.map(|layout| &layout.pages.chunks);
    let differing: Vec<usize> = (0..chunks.old.len().max(chunks.new.len()))
        .filter(|number| chunks.old.get(*number) != chunks.new.get(*number))
        .collect();
    if (old.page_bytes, old.usable_bytes) != (new.page_bytes, new.usable_bytes)
        || differing.len() > MAX_CHANGED
    {
        return Ok(None);
    }
    let mut changed = HashSet::new();
    let page_at = |offset: usize| (offset / old.page_bytes + 1) as PageNumber;
    for start in differing.into_iter().map(|number| number * CHUNK_BYTES) {
        for page in page_at(start)..=page_at(start + CHUNK_BYTES - 1) {
            if page > old.count().min(new.count()) || old.page(page)? != new.page(page)? {
                changed.insert(page);
            }
        }
        if changed.len() > MAX_CHANGED {
            return Ok(None);
        }
    }
    Ok(Some(changed))
}

fn roots(db: &Connection, schema: &str) -> SqliteResult<BTreeMap<String, PageNumber>> {
    let mut statement = db.prepare(&format!(
        "SELECT name, rootpage FROM {schema}.sqlite_schema WHERE rootpage > 0
         UNION ALL SELECT '{SCHEMA_TREE}', 1"
    ))?;
    let root =
        |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?.to_ascii_lowercase(), row.get(1)?));
    Ok(statement.query_map([], root)?.collect::<Result<_, _>>()?)
}

/// Makes a temporary table of the rowids on `pages`, and returns its name.
fn list_rowids(db: &Connection, layout: &Layout, pages: &[PageNumber]) -> SqliteResult<String> {
    let table = temporary_table();
    db.execute_batch(&format!("BEGIN; CREATE TABLE {table} (id INTEGER PRIMARY KEY)"))?;
    let mut insert = db.prepare(&format!("INSERT OR IGNORE INTO {table} VALUES (?)"))?;
    for page in pages {
        for rowid in layout.node(*page)?.rowids {
            insert.execute([rowid])?;
        }
    }
    db.execute_batch("COMMIT")?;
    Ok(table)
}
