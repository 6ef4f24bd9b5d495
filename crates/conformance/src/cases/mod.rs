//! The cases, and running one.

mod apply;
mod capabilities;
mod commit;
mod history;
mod life_cycle;

use std::{path::Path, pin::Pin};

use crate::{
    Subject, Verdict,
    fixture::Fixture,
    stop::{Checked, Stop},
};

/// Values that the cases write: the plan's work, its later work, and someone else's change.
const WORK: &str = "work";
const LATER: &str = "later";
const THEIRS: &str = "theirs";

type Running<'a> = Pin<Box<dyn Future<Output = Checked> + Send + 'a>>;

pub(crate) struct Case {
    pub(crate) name: &'static str,
    body: for<'a> fn(&'a Fixture<'a>) -> Running<'a>,
}

/// A case for each function, named after it.
macro_rules! cases {
    ($($module:ident::$function:ident,)*) => {
        &[$(Case {
            name: stringify!($function),
            body: |fixture| Box::pin($module::$function(fixture)),
        }),*]
    };
}

pub(crate) const ALL: &[Case] = cases![
    life_cycle::a_probe_leaves_nothing_behind,
    life_cycle::reserving_makes_nothing,
    life_cycle::a_sandbox_starts_as_the_original_stands,
    life_cycle::a_failed_creation_is_destroyed,
    life_cycle::a_sandbox_that_was_never_created_is_destroyed,
    life_cycle::the_original_is_untouched_until_apply,
    life_cycle::a_plan_reopens_from_a_new_factory,
    life_cycle::a_discard_leaves_the_original_as_it_was,
    life_cycle::closing_leaves_nothing_behind,
    life_cycle::destroying_twice_is_no_error,
    history::a_diff_lists_what_changed,
    history::a_patch_shows_each_change,
    history::a_rollback_restores_a_checkpoint,
    history::a_rollback_saves_what_it_replaces,
    history::history_is_a_tree,
    history::undo_steps_back_through_the_checkpoints,
    history::redo_takes_back_each_undo,
    history::a_dry_run_changes_nothing,
    history::one_step_is_reverted_and_later_work_kept,
    apply::an_apply_brings_the_work_to_the_original,
    apply::an_apply_without_work_keeps_others_changes,
    apply::changes_to_different_values_merge,
    apply::the_same_change_on_both_sides_is_no_conflict,
    apply::a_conflict_writes_nothing,
    apply::a_preferred_side_settles_a_conflict,
    apply::a_revert_takes_back_the_apply,
    apply::a_revert_does_not_overwrite_later_changes,
    commit::an_apply_does_not_overwrite_unsaved_work,
    commit::a_rollback_does_not_overwrite_unsaved_work,
    commit::an_apply_is_undone_when_another_commit_fails,
    commit::a_rollback_is_undone_when_another_commit_fails,
    commit::undoing_an_apply_keeps_edits_made_since,
    commit::undoing_a_rollback_keeps_edits_made_since,
    commit::an_apply_is_undone_twice,
    commit::a_rollback_is_undone_twice,
    commit::a_commit_is_concluded_twice,
    capabilities::a_fork_starts_from_a_checkpoint,
    capabilities::an_export_holds_a_checkpoint,
    capabilities::saved_states_outlive_the_sandbox,
    capabilities::some_paths_are_rolled_back_alone,
    capabilities::sql_gives_a_result_for_each_statement,
];

impl Case {
    /// Runs the case in `directory`, which it makes.
    pub(crate) async fn run(&self, subject: &dyn Subject, directory: &Path) -> Verdict {
        match self.run_and_clean_up(subject, directory).await {
            Ok(()) => Verdict::Passed,
            Err(Stop::NotApplicable(reason)) => Verdict::NotApplicable(reason.to_owned()),
            Err(Stop::Failed(cause)) => Verdict::Failed(cause),
        }
    }

    async fn run_and_clean_up(&self, subject: &dyn Subject, directory: &Path) -> Checked {
        let fixture = Fixture::new(subject, directory).await?;
        let outcome = (self.body)(&fixture).await;
        let Err(Stop::Failed(second)) = fixture.clean_up().await else { return outcome };
        Err(Stop::Failed(match outcome {
            Err(Stop::Failed(first)) => format!("{first}; purging the plans failed too: {second}"),
            _ => format!("purging the plans failed: {second}"),
        }))
    }
}
