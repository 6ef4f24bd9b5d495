//! What a strategy is given to work on one database sandbox.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use retake_sandbox_core::{Conflict, ConflictSides, ContentId, Result, SandboxRecord, SavedState};
use retake_store::{Store, lock};
use retake_tree_store::ThreeWay;

use crate::{report::Report, row_merge::row_conflict, versions::Pair};

const MAX_CACHED_REPORTS: usize = 32;

/// Reports by the content of the two states. One operation compares the same states several times,
/// and each comparison reads them whole.
pub(crate) type ReportCache = Mutex<HashMap<Pair<Vec<ContentId>>, Arc<Report>>>;

/// One database sandbox, and the store that holds its states.
#[derive(Clone)]
pub(crate) struct DatabaseContext {
    pub(crate) store: Arc<Store>,
    pub(crate) record: SandboxRecord,
    pub(crate) reports: Arc<ReportCache>,
}

impl DatabaseContext {
    /// What differs between `states`. `compare` is called only if that is not known yet.
    pub(crate) fn cached_report(
        &self,
        states: Pair<&SavedState>,
        compare: impl FnOnce() -> Result<Report>,
    ) -> Result<Arc<Report>> {
        let key = states.map(|state| state.content.clone());
        if key.old == key.new {
            return Ok(Arc::default());
        }
        if let Some(report) = lock(&self.reports).get(&key) {
            return Ok(Arc::clone(report));
        }
        let report = Arc::new(compare()?);
        let mut reports = lock(&self.reports);
        if reports.len() == MAX_CACHED_REPORTS {
            reports.clear();
        }
        reports.insert(key, Arc::clone(&report));
        Ok(report)
    }

    pub(crate) fn conflict(&self, table: &str, reason: impl Into<String>) -> Conflict {
        Conflict::new(&self.record.resource.name, table, reason)
    }

    /// The conflict over the row of `table` with this key. `rows` describes it in each version that
    /// has it.
    pub(crate) fn row_conflict(
        &self,
        table: &str,
        key: String,
        rows: ThreeWay<Option<String>>,
    ) -> Conflict {
        let exists = rows.as_ref().map(Option::is_some);
        let mut conflict = self.conflict(table, row_conflict(&key, exists));
        let ThreeWay { present, incoming, .. } =
            rows.map(|row| row.unwrap_or("deleted".to_owned()));
        conflict.sides = Some(Box::new(ConflictSides { present, incoming }));
        conflict.row = Some(key);
        conflict
    }
}
