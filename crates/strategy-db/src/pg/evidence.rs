//! Proof that a database, its definition or one of its tables is as it was when it was last saved.
//!
//! It rests on transaction ids alone. Every version of a row carries the id of the transaction that
//! wrote it. One whose id is older than all that were running at an earlier moment was there at that
//! moment too. If all rows are such, and as many as then, none has changed.

use std::collections::BTreeMap;

use postgres::Client;
use retake_sandbox_core::{ErrorKind, Result, SavedState};
use retake_store::{Batch, state_of};
use serde::{Deserialize, Serialize};

use super::{
    error::PgResult,
    query::{select_json, select_texts},
    state::SavedDatabase,
};

/// A row has only the low 32 bits of an id, which tell the order of ids that are closer than this.
const MAX_DISTANCE: u64 = 1 << 30;

/// The catalogs that a definition is made from. Those that only a superuser may read are asked through
/// their views.
const CATALOGS: &str = "
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND has_table_privilege(oid, 'SELECT')
    AND relname NOT IN ('pg_statistic', 'pg_statistic_ext_data', 'pg_largeobject') ORDER BY oid";
const VIEWS: &str = "
    md5(concat(ARRAY(SELECT (oid, rolname) FROM pg_roles ORDER BY oid),
               ARRAY(SELECT m::text FROM pg_user_mappings m ORDER BY umid)))";

/// Which transactions have ended, as a connection sees that.
#[derive(Serialize, Deserialize)]
pub(super) struct Moment {
    /// Names the database, the role, and the run of the server. A server that starts on older files
    /// hands out ids a second time.
    database: String,
    /// So does one that recovers from a crash, which replaces all of these.
    processes: Vec<u32>,
    /// A replica does not know which transactions are running.
    is_replica: bool,
    snapshot: String,
    oldest_running: u64,
    next: u64,
}

impl Moment {
    /// In a transaction, this is the moment of its snapshot.
    pub(super) fn read(client: &mut Client) -> PgResult<Self> {
        select_json(client, include_str!("queries/moment.sql"), &[])
    }

    fn key(&self) -> String {
        format!("postgres {}", self.database)
    }

    /// Whether the ids of `earlier` still mean the same transactions.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        !self.is_replica
            && !earlier.is_replica
            && self.database == earlier.database
            && self.processes.iter().any(|process| earlier.processes.contains(process))
            && (earlier.next..earlier.oldest_running + MAX_DISTANCE).contains(&self.next)
    }

    /// Whether no transaction that wrote anything has ended since `earlier`, on all of the server.
    pub(super) fn is_still(&self, earlier: &Self) -> bool {
        self.follows(earlier) && self.snapshot == earlier.snapshot
    }

    /// A condition that holds for each row which was written after this moment, and for a few more.
    /// An id that seems to lie in the future is that of a frozen row.
    pub(super) fn is_recent(&self) -> String {
        let oldest_running = self.oldest_running as u32;
        format!("age(xmin) <= (SELECT age('{oldest_running}'::xid)) AND age(xmin) >= 0")
    }
}

/// What the text of a table's rows depends on, apart from the rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Storage {
    /// Changes when the table is replaced or rewritten, or one of its columns is altered.
    identity: String,
    /// Whether other objects decide how a value is spelled, as the labels of an enum do.
    pub(super) has_own_types: bool,
}

impl Storage {
    /// By the tables' names in SQL. A table that another engine stores has none.
    pub(super) fn read_all(client: &mut Client) -> PgResult<BTreeMap<String, Self>> {
        let all = select_json::<Option<_>>(client, include_str!("queries/storage.sql"), &[])?;
        Ok(all.unwrap_or_default())
    }
}

/// The system's catalogs at one moment.
pub(super) struct Catalogs {
    /// How many rows each has, and what the views show.
    pub(super) tally: String,
    has_recent_rows: bool,
}

impl Catalogs {
    pub(super) fn read(client: &mut Client, earlier: Option<&Moment>) -> PgResult<Self> {
        let is_recent = earlier.map_or("true".to_owned(), Moment::is_recent);
        let count = |name: &String| {
            format!("SELECT count(*) total, bool_or({is_recent}) is_recent FROM {name}")
        };
        let counts: Vec<String> = select_texts(client, CATALOGS)?.iter().map(count).collect();
        let sql = format!(
            "SELECT concat(array_agg(total), {VIEWS}), bool_or(is_recent) FROM ({}) counts",
            counts.join(" UNION ALL ")
        );
        let row = client.query_one(&sql, &[])?;
        Ok(Self { tally: row.try_get(0)?, has_recent_rows: row.try_get(1)? })
    }

    /// Whether they are as `earlier` has them, given that they were read with its moment.
    pub(super) fn are_as_in(&self, earlier: &Evidence) -> bool {
        !self.has_recent_rows && self.tally == earlier.catalogs
    }
}

/// What is noted of a saved state, for the next save of the same database.
#[derive(Serialize, Deserialize)]
pub(super) struct Evidence {
    pub(super) moment: Moment,
    /// See [`Catalogs::tally`].
    pub(super) catalogs: String,
    /// For each table that has a [`Storage`]: that, and how many rows it had.
    pub(super) tables: BTreeMap<String, (Storage, u64)>,
    pub(super) not_covered: Vec<String>,
}

impl Evidence {
    /// `state` must be committed.
    pub(super) fn remember(&self, batch: &Batch, state: &SavedState) -> Result<()> {
        batch.remember_with(&self.moment.key(), state.content[0], self)
    }
}

/// The latest save of a database.
pub(super) struct Earlier {
    pub(super) saved: SavedDatabase,
    pub(super) evidence: Evidence,
}

impl Earlier {
    /// That of the database whose present is `now`, if the store has it and it proves anything.
    pub(super) fn recall(batch: &Batch, now: &Moment) -> Result<Option<Self>> {
        let known = batch.recall_with::<Evidence>(&now.key())?;
        let Some((snapshot, evidence)) = known.filter(|(_, it)| now.follows(&it.moment)) else {
            return Ok(None);
        };
        match SavedDatabase::load(batch.store(), &state_of(snapshot)) {
            // Reading everything stores what was lost.
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
            saved => Ok(saved?.map(|saved| Self { saved, evidence })),
        }
    }
}
