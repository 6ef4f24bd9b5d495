//! Comparing two saved databases. That needs no server.

use std::collections::BTreeSet;

use retake_tree_store::{Store, tree::Content};

use super::{
    dump::{Entry, Wordings, entries},
    server::Attempt,
    state::Saved,
    table::{Table, cells, walk},
};
use crate::report::{Item, Report, SAMPLES, counts};

/// Stands for the database as a whole.
pub(super) const WHOLE: &str = ".";
/// The entries whose name is their table's, a space, and their own.
const PARTS_OF_TABLES: [&str; 7] =
    ["CONSTRAINT", "CHECK CONSTRAINT", "FK CONSTRAINT", "DEFAULT", "POLICY", "RULE", "TRIGGER"];

pub(super) fn compare(store: &Store, states: [Option<Saved>; 2]) -> Attempt<Report> {
    let [Some(old), Some(new)] = &states else {
        return Ok(Report::remark(
            WHOLE,
            "the whole database",
            states.map(|state| state.is_none()),
        ));
    };
    let mut report = Report::default();
    if !old.identity.has_locale_of(&new.identity) {
        let item = report.item(WHOLE);
        item.remarks.push("encoding or locale".to_owned());
        item.define(0, old.identity.locale());
        item.define(1, new.identity.locale());
    }
    if old.definition != new.definition {
        compare_definitions(store, [old, new], &mut report)?;
    }
    for name in old.tables.keys().chain(new.tables.keys()).collect::<BTreeSet<_>>() {
        let versions = [old, new].map(|saved| saved.tables.get(name));
        let Some((table, _)) = versions[1].or(versions[0]).filter(|_| versions[0] != versions[1])
        else {
            continue;
        };
        let item = report.item(&table.shown);
        item.absent = versions.map(|version| version.is_none());
        compare_rows(store, versions, item)?;
    }
    for (name, sequence) in &new.sequences {
        let Some(former) =
            old.sequences.get(name).filter(|former| former.position != sequence.position)
        else {
            continue;
        };
        if !sequence.table.as_ref().is_some_and(|table| report.0.contains_key(table)) {
            report
                .item(&sequence.shown)
                .remarks
                .push(format!("sequence {} -> {}", former.position.0, sequence.position.0));
        }
    }
    if !old.has_large_objects_of(new) {
        report.item("large objects");
    }
    Ok(report)
}

fn compare_definitions(store: &Store, states: [&Saved; 2], report: &mut Report) -> Attempt<()> {
    let dumps = [states[0].definition_text(store)?, states[1].definition_text(store)?];
    let (entries, wordings) = (dumps.each_ref().map(|dump| entries(dump)), Wordings::of(store));
    // Tables come before their parts.
    let keys: BTreeSet<_> = entries
        .iter()
        .flat_map(|entries| entries.keys())
        .map(|key| (key.0 != "TABLE", key))
        .collect();
    for (_, key) in keys {
        let versions = entries.each_ref().map(|entries| entries.get(key));
        let entry = match versions {
            [Some(old), Some(new)] if wordings.same(&old.sql, &new.sql) => continue,
            [_, Some(entry)] | [Some(entry), _] => entry,
            [None, None] => continue,
        };
        let own_name = shown(entry.schema, entry.name);
        let subject = subject(entry, states);
        let item = report.item(subject.as_ref().unwrap_or(&own_name));
        if subject.is_none() {
            item.absent = versions.map(|version| version.is_none());
            item.remarks.extend((entry.kind != "TABLE").then(|| entry.kind.to_lowercase()));
        }
        for (state, version) in versions.iter().enumerate() {
            version.inspect(|entry| item.define(state, &entry.sql));
        }
    }
    Ok(())
}

pub(super) fn shown(schema: &str, name: &str) -> String {
    if matches!(schema, "public" | "-") { name.to_owned() } else { format!("{schema}.{name}") }
}

/// The table or other object that an entry is a part of.
fn subject(entry: &Entry, states: [&Saved; 2]) -> Option<String> {
    let tables = || states.iter().flat_map(|saved| &saved.tables);
    let longest = |name: &str, separator: char| {
        let name = shown(entry.schema, name).replace('"', "");
        let fits = |table: &&String| {
            name.strip_prefix(&table.replace('"', ""))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(separator))
        };
        tables()
            .map(|(_, (table, _))| &table.shown)
            .filter(fits)
            .max_by_key(|table| table.len())
            .cloned()
    };
    let of_sequence = |name: &str| {
        let name = shown(entry.schema, name);
        states
            .iter()
            .flat_map(|saved| saved.sequences.values())
            .find(|sequence| sequence.shown == name)?
            .table
            .clone()
    };
    match entry.kind {
        kind if PARTS_OF_TABLES.contains(&kind) => longest(entry.name, ' '),
        "INDEX" => tables()
            .find(|(name, _)| entry.sql.contains(&format!(" {name} USING ")))
            .map(|(_, (table, _))| table.shown.clone()),
        "SEQUENCE" => of_sequence(entry.name),
        "SEQUENCE OWNED BY" => of_sequence(entry.name).or(Some(shown(entry.schema, entry.name))),
        "ROW SECURITY" | "TABLE ATTACH" | "MATERIALIZED VIEW DATA" => {
            Some(shown(entry.schema, entry.name))
        }
        "BLOB" | "BLOB METADATA" => Some("large objects".to_owned()),
        "ACL" | "COMMENT" => {
            // Such as `COLUMN users.name` or `MATERIALIZED VIEW totals`.
            let name = entry.name.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == ' ');
            longest(name, '.').or_else(|| of_sequence(name)).or(Some(shown(entry.schema, name)))
        }
        _ => None,
    }
}

fn compare_rows(
    store: &Store,
    versions: [Option<&(Table, Content)>; 2],
    item: &mut Item,
) -> Attempt<()> {
    // Deleted, changed and added.
    let (mut totals, mut samples) = ([0; 3], <[Vec<String>; 3]>::default());
    let mut note =
        |kind: usize, count: u64, rows: &[(char, &Table, &[u8])]| {
            if totals[kind] < SAMPLES {
                samples[kind].extend(rows.iter().map(|(sign, table, line)| {
                    format!("{sign}{}", table.describe(line, usize::MAX))
                }));
            }
            totals[kind] += count;
        };
    match versions {
        [Some(old), Some(new)] if old.0.key() == new.0.key() => {
            let place = |(index, column): (usize, &super::table::Column)| {
                Some((index, new.0.columns.iter().position(|other| other.name == column.name)?))
            };
            let shared: Vec<_> = old.0.columns.iter().enumerate().filter_map(place).collect();
            let has_same_columns = old.0.columns == new.0.columns;
            let differ = |a: &[u8], b: &[u8]| match has_same_columns {
                true => a != b,
                false => {
                    shared.iter().any(|(in_a, in_b)| cells(a).nth(*in_a) != cells(b).nth(*in_b))
                }
            };
            walk(store, [old, new], |[a, b]| {
                let rows = [('-', &old.0, &a.line[..]), ('+', &new.0, &b.line[..])];
                match a.copies.cmp(&b.copies) {
                    std::cmp::Ordering::Greater => note(0, a.copies - b.copies, &rows[..1]),
                    std::cmp::Ordering::Equal if differ(&a.line, &b.line) => note(1, 1, &rows),
                    std::cmp::Ordering::Equal => {}
                    std::cmp::Ordering::Less => note(2, b.copies - a.copies, &rows[1..]),
                }
                Ok(())
            })?;
        }
        _ => {
            for (version, (kind, sign)) in versions.into_iter().zip([(0, '-'), (2, '+')]) {
                let Some(version) = version else { continue };
                walk(store, [version], |[row]| {
                    note(kind, row.copies, &[(sign, &version.0, &row.line)]);
                    Ok(())
                })?;
            }
        }
    }
    (item.rows, item.samples) =
        ((totals != [0; 3]).then(|| counts(totals[2], totals[1], totals[0])), samples.concat());
    Ok(())
}
