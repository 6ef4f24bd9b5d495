//! A database's sequences, and how far each has counted.

use std::collections::BTreeMap;

use postgres::Client;
use serde::{Deserialize, Serialize};

use super::{error::PgResult, query::select_json, table::USER_SCHEMAS};

/// How many positions one query reads.
const AT_ONCE: usize = 100;

/// Part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Sequence {
    #[serde(rename = "shown")]
    pub(super) display_name: String,
    /// The display name of the table that it numbers.
    pub(super) table: Option<String>,
    pub(super) increment: i64,
    #[serde(default)]
    pub(super) position: Position,
}

/// How far a sequence has counted. It is stored as an array of its fields, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "(i64, bool)")]
pub(super) struct Position {
    pub(super) last_value: i64,
    /// Whether that value has been handed out.
    pub(super) is_called: bool,
}

impl From<Position> for (i64, bool) {
    fn from(position: Position) -> Self {
        (position.last_value, position.is_called)
    }
}

impl Sequence {
    /// The user's sequences by their names in SQL, without their positions.
    pub(super) fn read_all(client: &mut Client) -> PgResult<BTreeMap<String, Self>> {
        Ok(select_json::<Option<_>>(client, &sequences_query(), &[])?.unwrap_or_default())
    }

    /// Of its own position and `other`, the one that has handed out more values.
    pub(super) fn further(&self, other: Position) -> Position {
        let direction = i128::from(self.increment.signum());
        std::cmp::max_by_key(self.position, other, |position| {
            (i128::from(position.last_value) * direction, position.is_called)
        })
    }

    /// Gives each of `sequences` its present position.
    pub(super) fn read_positions(
        client: &mut Client,
        sequences: &mut BTreeMap<String, Self>,
    ) -> PgResult<()> {
        let mut sequences: Vec<_> = sequences.iter_mut().collect();
        for group in sequences.chunks_mut(AT_ONCE) {
            let select = |(name, _): &(&String, _)| {
                format!("(SELECT json_build_array(last_value, is_called) FROM {name})")
            };
            let selects: Vec<String> = group.iter().map(select).collect();
            let sql = format!("SELECT to_json(ARRAY[{}])::text", selects.join(", "));
            let positions: Vec<Position> = select_json(client, &sql, &[])?;
            for ((_, sequence), position) in group.iter_mut().zip(positions) {
                sequence.position = position;
            }
        }
        Ok(())
    }

    pub(super) fn read_position(client: &mut Client, name: &str) -> PgResult<Position> {
        let row = client.query_one(&format!("SELECT last_value, is_called FROM {name}"), &[])?;
        Ok(Position { last_value: row.try_get(0)?, is_called: row.try_get(1)? })
    }

    pub(super) fn set_position(
        client: &mut Client,
        name: &str,
        position: Position,
    ) -> PgResult<()> {
        let sql = "SELECT pg_catalog.setval($1::text::regclass, $2, $3)";
        client.execute(sql, &[&name, &position.last_value, &position.is_called])?;
        Ok(())
    }
}

fn sequences_query() -> String {
    format!(
        "SELECT json_object_agg(format('%I.%I', nspname, relname), json_build_object(
            'shown', concat(nullif(nspname, 'public') || '.', relname),
            'increment', seqincrement,
            'table', (SELECT concat(nullif(nspname, 'public') || '.', t.relname) FROM pg_depend JOIN pg_class t ON t.oid = refobjid
                      WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = classid AND deptype IN ('a', 'i') LIMIT 1)
        ))::text FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE {USER_SCHEMAS}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn further_follows_the_direction_of_counting() {
        let at = |last_value, is_called| Position { last_value, is_called };
        let sequence = |increment| Sequence {
            display_name: "s".to_owned(),
            table: None,
            increment,
            position: at(5, false),
        };
        assert_eq!(sequence(1).further(at(9, true)), at(9, true));
        assert_eq!(sequence(-1).further(at(9, true)), at(5, false));
        assert_eq!(sequence(1).further(at(5, true)), at(5, true));
    }

    #[test]
    fn a_position_is_stored_as_an_array() {
        let stored = r#"{"shown":"s","table":null,"increment":1,"position":[7,true]}"#;
        let sequence: Sequence = serde_json::from_str(stored).unwrap();
        assert_eq!(sequence.position, Position { last_value: 7, is_called: true });
        assert_eq!(serde_json::to_string(&sequence).unwrap(), stored);
    }
}
