//! The kit passes a sound backend, and catches broken ones.

mod pair;

use pair::{Defect, PairSubject};

use crate::{Verdict, assert_conforms, cases, check};

/// Each defect, a case that must catch it, and words from that case's message.
const CATCHES: &[(Defect, &str, &str)] = &[
    (Defect::ProbeLeavesAFile, "a_probe_leaves_nothing_behind", "left behind"),
    (Defect::ReserveMakesTheSandbox, "reserving_makes_nothing", "left behind"),
    (Defect::SandboxStartsEmpty, "a_sandbox_starts_as_the_original_stands", "sandbox's first"),
    (Defect::DestroyDoesNothing, "a_failed_creation_is_destroyed", "left behind"),
    (
        Defect::DestroyNeedsTheSandbox,
        "a_sandbox_that_was_never_created_is_destroyed",
        "left behind",
    ),
    (Defect::SandboxIsTheOriginal, "the_original_is_untouched_until_apply", "original's first"),
    (Defect::OpensOnlyItsOwnSandboxes, "a_plan_reopens_from_a_new_factory", "never made"),
    (Defect::SandboxIsTheOriginal, "a_discard_leaves_the_original_as_it_was", "after a discard"),
    (Defect::DestroyDoesNothing, "closing_leaves_nothing_behind", "left behind"),
    (Defect::DestroyNeedsTheSandbox, "destroying_twice_is_no_error", "cannot remove"),
    (Defect::DiffListsNothing, "a_diff_lists_what_changed", "does not list the work"),
    (Defect::PatchIsEmpty, "a_patch_shows_each_change", "no patch"),
    (Defect::CommitWritesNothing, "a_rollback_restores_a_checkpoint", "after a rollback"),
    (Defect::CommitWritesNothing, "a_rollback_saves_what_it_replaces", "after a rollback"),
    (Defect::CommitWritesNothing, "history_is_a_tree", "after a rollback"),
    (Defect::DiffHasNoVerdict, "undo_steps_back_through_the_checkpoints", "nothing to undo"),
    (Defect::DiffHasNoVerdict, "redo_takes_back_each_undo", "nothing to undo"),
    (Defect::PrepareWritesTheOriginal, "a_dry_run_changes_nothing", "after the dry runs"),
    (Defect::MergeTakesAllOfIncoming, "one_step_is_reverted_and_later_work_kept", "second value"),
    (Defect::CommitWritesNothing, "an_apply_brings_the_work_to_the_original", "after an apply"),
    (Defect::MergeTakesAllOfIncoming, "an_apply_without_work_keeps_others_changes", "without work"),
    (Defect::MergeTakesAllOfIncoming, "changes_to_different_values_merge", "second value"),
    (Defect::SameChangeConflicts, "the_same_change_on_both_sides_is_no_conflict", "conflict"),
    (Defect::MergeTakesAllOfIncoming, "a_conflict_writes_nothing", "should fail as Conflict"),
    (Defect::MergeTakesAllOfIncoming, "a_preferred_side_settles_a_conflict", "preferring"),
    (Defect::OpenNeedsTheSandbox, "a_revert_takes_back_the_apply", "cannot read"),
    (Defect::MergeTakesAllOfIncoming, "a_revert_does_not_overwrite_later_changes", "succeeded"),
    (Defect::CommitOverwrites, "an_apply_does_not_overwrite_unsaved_work", "neither failed"),
    (Defect::CommitOverwrites, "a_rollback_does_not_overwrite_unsaved_work", "neither failed"),
    (Defect::UndoOverwrites, "an_apply_does_not_overwrite_unsaved_work", "after a busy commit"),
    (Defect::UndoDoesNothing, "an_apply_is_undone_when_another_commit_fails", "was undone"),
    (Defect::UndoDoesNothing, "a_rollback_is_undone_when_another_commit_fails", "was undone"),
    (Defect::UndoOverwrites, "undoing_an_apply_keeps_edits_made_since", "was undone"),
    (Defect::UndoOverwrites, "undoing_a_rollback_keeps_edits_made_since", "was undone"),
    (Defect::UndoWorksOnce, "an_apply_is_undone_twice", "undone already"),
    (Defect::UndoWorksOnce, "a_rollback_is_undone_twice", "undone already"),
    (Defect::ConcludeWorksOnce, "a_commit_is_concluded_twice", "concluded already"),
    (Defect::ForkStartsAsTheOriginal, "a_fork_starts_from_a_checkpoint", "in a new fork"),
    (Defect::ExportsThePresent, "an_export_holds_a_checkpoint", "exported value"),
    (Defect::OpenNeedsTheSandbox, "saved_states_outlive_the_sandbox", "cannot read"),
    (Defect::PrepareIgnoresPaths, "some_paths_are_rolled_back_alone", "second value"),
    (Defect::ClaimsSql, "sql_gives_a_result_for_each_statement", "takes no SQL"),
    (Defect::SubjectUnderstatesIt, "a_fork_starts_from_a_checkpoint", "the subject says"),
    (Defect::SubjectUnderstatesIt, "some_paths_are_rolled_back_alone", "the subject says"),
];

async fn verdict(subject: &PairSubject, name: &str) -> Verdict {
    let directory = tempfile::tempdir().unwrap();
    let case = cases::ALL.iter().find(|case| case.name == name).unwrap();
    case.run(subject, &directory.path().join("case")).await
}

#[tokio::test]
async fn a_sound_backend_passes_every_case_that_applies() {
    let directory = tempfile::tempdir().unwrap();
    let report = assert_conforms(&PairSubject::default(), directory.path()).await;
    assert_eq!(report.not_applicable(), ["sql_gives_a_result_for_each_statement"]);
    assert_eq!(report.verdicts().count(), cases::ALL.len());
}

#[tokio::test]
async fn every_defect_is_caught() {
    let mut missed = Vec::new();
    for (defect, case, words) in CATCHES {
        let subject = PairSubject { defect: Some(*defect), ..PairSubject::default() };
        match verdict(&subject, case).await {
            Verdict::Failed(cause) if cause.contains(words) => {}
            other => missed.push(format!("{defect:?} in {case}: {other:?}")),
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn every_case_has_a_defect_that_it_catches() {
    for case in cases::ALL {
        assert!(CATCHES.iter().any(|(_, name, _)| *name == case.name), "{}", case.name);
    }
}

#[tokio::test]
async fn a_commit_may_save_what_it_replaces_instead_of_failing() {
    let subject = PairSubject { saves_what_it_replaces: true, ..PairSubject::default() };
    for case in
        ["an_apply_does_not_overwrite_unsaved_work", "a_rollback_does_not_overwrite_unsaved_work"]
    {
        assert_eq!(verdict(&subject, case).await, Verdict::Passed);
    }
}

#[tokio::test]
async fn every_case_fails_when_the_kit_cannot_start() {
    let directory = tempfile::tempdir().unwrap();
    let report = check(&PairSubject::default(), &directory.path().join("missing")).await;
    assert_eq!(report.failed().len(), cases::ALL.len());
}

#[tokio::test]
#[should_panic(expected = "a_probe_leaves_nothing_behind: FAILED")]
async fn a_failure_panics_with_the_report() {
    let directory = tempfile::tempdir().unwrap();
    assert_conforms(&PairSubject::default(), &directory.path().join("missing")).await;
}
