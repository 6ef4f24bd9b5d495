//! Random edits on both sides, against a three-way merge of plain maps.

use std::collections::BTreeMap;

use proptest::{collection::vec, option, prelude::*, test_runner::TestRunner};

use super::{Case, Engine, Mode, Subject, Testbed, cases};
use crate::support::seeded;

/// The text keys sort differently as bytes, in a locale and once escaped.
const KEYS: [&str; 6] = ["a", "B", "a\tb", "a\\", "é", "a b"];
const TABLES: [&str; 2] = ["by_number", "by_text"];

/// Values by table and key.
type Model = BTreeMap<(usize, usize), u8>;
/// The table, the key, and its new value or none.
type Edit = ((usize, usize), Option<u8>);

pub(super) fn cases() -> Vec<Case> {
    cases![|subject| subject.mode == Mode::Isolated && subject.engine != Engine::PostgresSuperuser => merges_agree_with_a_model]
}

fn key(table: usize, index: usize) -> String {
    if table == 0 { (index as i64 * 7 - 9).to_string() } else { format!("'{}'", KEYS[index]) }
}

/// Makes the edits in `model`, and returns them as SQL. Each value that is set is also logged
/// in a table without a key.
fn edit(model: &mut Model, log: &mut Vec<u8>, edits: &[Edit]) -> String {
    let mut sql = String::from("SELECT 1;");
    for (place @ (table, index), value) in edits {
        sql += &format!("DELETE FROM {} WHERE k = {};", TABLES[*table], key(*table, *index));
        model.remove(place);
        if let Some(value) = value {
            sql += &format!(
                "INSERT INTO {} VALUES ({}, {value}); INSERT INTO log VALUES ({value});",
                TABLES[*table],
                key(*table, *index)
            );
            model.insert(*place, *value);
            log.push(*value);
        }
    }
    sql
}

fn check(testbed: &Testbed, model: &Model, log: &mut [u8]) {
    let places: Vec<_> = (0..TABLES.len())
        .flat_map(|table| (0..KEYS.len()).map(move |index| (table, index)))
        .collect();
    let select = |(table, index): &(usize, usize)| {
        format!(
            "SELECT coalesce(sum(v), -1) FROM {} WHERE k = {};",
            TABLES[*table],
            key(*table, *index)
        )
    };
    log.sort();
    let values = places
        .iter()
        .map(|place| model.get(place).map_or(-1, |value| i32::from(*value)))
        .chain(log.iter().map(|value| i32::from(*value)));
    let found = testbed.original(
        &(places.iter().map(select).collect::<String>() + "SELECT v FROM log ORDER BY v"),
    );
    assert_eq!(found, values.map(|value| value.to_string()).collect::<Vec<_>>().join("\n"));
}

fn merges_agree_with_a_model(subject: Subject) {
    // Inside the runner, a skip would count as a failure.
    drop(Testbed::without_plan(subject, ""));
    let edits =
        |most| vec(((0..TABLES.len(), 0..KEYS.len()), option::weighted(0.7, 0..3u8)), 0..most);
    let mut runner =
        TestRunner::new(seeded(&subject.to_string(), if subject.is_sqlite() { 40 } else { 10 }));
    let outcome = runner.run(&(edits(16), edits(7), edits(7), any::<bool>()), |(start, ours, theirs, prefers_sandbox)| {
        let (mut base, mut log) = (Model::new(), Vec::new());
        let tables = format!(
            "CREATE TABLE by_number (k integer PRIMARY KEY, v int); CREATE TABLE by_text (k text PRIMARY KEY, v int) {}; CREATE TABLE log (v int);",
            subject.either("WITHOUT ROWID", "")
        );
        let testbed = Testbed::new(subject, &(tables + &edit(&mut base, &mut log, &start)));
        let (mut present, mut incoming) = (base.clone(), base.clone());
        testbed.original(&edit(&mut present, &mut log, &ours));
        testbed.inside(&edit(&mut incoming, &mut log, &theirs));

        let (mut merged, mut clashes) = (present.clone(), 0);
        for place in base.keys().chain(incoming.keys()).collect::<std::collections::BTreeSet<_>>() {
            let [base, present, incoming] = [&base, &present, &incoming].map(|model| model.get(place));
            let clash = base != incoming && base != present && present != incoming;
            clashes += usize::from(clash);
            if base != incoming && (!clash || prefers_sandbox) {
                merged.remove(place);
                merged.extend(incoming.map(|value| (*place, *value)));
            }
        }
        if clashes > 0 {
            assert_eq!(testbed.conflicts().lines().count(), clashes);
        }
        testbed.plan("apply", if clashes == 0 { "" } else if prefers_sandbox { "--prefer sandbox" } else { "--prefer original" });
        check(&testbed, &merged, &mut log);
        Ok(())
    });
    outcome.unwrap();
}
