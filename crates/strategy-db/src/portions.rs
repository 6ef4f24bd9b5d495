//! Limiting a merge of saved databases to some tables, or to some of their rows.

use std::collections::HashSet;

use retake_sandbox_core::{
    ChangeKind, Choices, Conflict, Extent, MergedState, Portion, Result, SavedMerge, Side,
};

use crate::{
    context::DatabaseContext,
    report::{Report, WHOLE_DATABASE},
    strategy::{Merge, Planned, Purpose, Strategy},
    versions::Pair,
};

/// In a state's `data`, this says that no database has ever held its rows together.
const IS_COMPOSED: &str = "is_composed";

/// The tables and rows that take part in a merge. With no portion, all do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Portions<'a>(pub(crate) &'a [Portion]);

/// The rows of one table that take part.
pub(crate) enum SelectedRows<'a> {
    None,
    WithKeys(HashSet<&'a str>),
    All,
}

impl<'a> Portions<'a> {
    pub(crate) fn is_everything(self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn rows_of(self, table: &str) -> SelectedRows<'a> {
        if self.is_everything() {
            return SelectedRows::All;
        }
        let mut keys = HashSet::new();
        for portion in self.0.iter().filter(|portion| portion.path.as_os_str() == table) {
            match &portion.extent {
                Extent::Rows(listed) => keys.extend(listed.iter().map(String::as_str)),
                _ => return SelectedRows::All,
            }
        }
        if keys.is_empty() { SelectedRows::None } else { SelectedRows::WithKeys(keys) }
    }

    /// Rows can be merged apart from the rest of their database, and definitions cannot.
    fn obstacles(self, context: &DatabaseContext, report: &Report) -> Vec<Conflict> {
        let reason = "more than its rows changed, so it goes only with the rest of its database";
        let mut conflicts = Vec::new();
        for (name, item) in &report.items {
            let has_only_rows = item.change_kind() == ChangeKind::Modified
                && item.rows.is_some()
                && item.remarks.is_empty()
                && !item.is_redefined();
            let takes_part =
                name == WHOLE_DATABASE || !matches!(self.rows_of(name), SelectedRows::None);
            if takes_part && !has_only_rows {
                conflicts.push(context.conflict(name, reason));
            }
        }
        conflicts
    }
}

/// Whether `state` is the result of [`merge_saved`], whose constraints no server has checked.
#[cfg(feature = "postgres")]
pub(crate) fn is_composed(state: &retake_sandbox_core::SavedState) -> bool {
    state.data[IS_COMPOSED] == true
}

/// See `Sandbox::merge_saved`.
pub(crate) fn merge_saved(
    strategy: &dyn Strategy,
    context: &DatabaseContext,
    request: &SavedMerge,
) -> Result<MergedState> {
    let portions = Portions(&request.portions);
    if !portions.is_everything() {
        let report =
            strategy.report(context, Pair { old: &request.base, new: &request.incoming })?;
        let conflicts = portions.obstacles(context, &report);
        if !conflicts.is_empty() {
            return Ok(MergedState {
                state: request.present.clone(),
                conflicts,
                notes: Vec::new(),
            });
        }
    }
    let merge = Merge {
        side: Side::Sandbox,
        base: &request.base,
        present: &request.present,
        incoming: &request.incoming,
        prefer: request.prefer,
        choices: Choices::NONE,
        portions,
        purpose: Purpose::Merge,
    };
    let Planned { to: mut state, conflicts, notes, .. } = strategy.plan_saved(context, &merge)?;
    if state.content != request.present.content && state.content != request.incoming.content {
        state.data.clone_from(&request.present.data);
        state.data[IS_COMPOSED] = true.into();
    }
    Ok(MergedState { state, conflicts, notes })
}
