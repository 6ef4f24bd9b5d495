use retake_sandbox_core::Rules;
use retake_store::tree::Reason;

use super::*;
use crate::fixture::{Fixture, Item::*, paths};

/// Each change as its kind, its path and its detail.
fn lines(diff: &Diff) -> Vec<String> {
    let line = |change: &Change| match &change.detail {
        Some(detail) => format!("{:?} {} ({detail})", change.kind, change.path.display()),
        None => format!("{:?} {}", change.kind, change.path.display()),
    };
    diff.changes.iter().map(line).collect()
}

#[test]
fn changes_are_listed_in_the_order_of_their_paths() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("b", File("1")), ("c", File("1")), ("same", File("1"))]);
    let to = fixture.snapshot(&[("a/new", File("1")), ("b", File("2")), ("same", File("1"))]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(lines(&diff), ["Added a/new", "Modified b", "Deleted c"]);
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn a_new_time_is_no_change() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("d/a", File("1"))]);
    let to = fixture.snapshot(&[("d/a", Touched("1"))]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert!(diff.changes.is_empty());
    assert_eq!(diff.difference, Difference::None);
}

#[test]
fn details_name_modes_types_and_empty_directories() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("a", File("1")), ("b", File("1")), ("c", Directory(0o755))]);
    let to = fixture.snapshot(&[
        ("a", FileWithMode("1", 0o755)),
        ("b", Symlink("a")),
        ("c", Directory(0o700)),
        ("d", Directory(0o755)),
    ]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(
        lines(&diff),
        [
            "Modified a (mode 644 -> 755)",
            "Modified b (file -> symlink)",
            "Modified c (directory, mode 755 -> 700)",
            "Added d (directory)"
        ]
    );
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn a_file_that_became_a_directory_is_deleted() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("a", File("1"))]);
    let to = fixture.snapshot(&[("a/b", File("1"))]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(lines(&diff), ["Deleted a", "Added a/b"]);
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn a_path_that_is_no_longer_covered_is_noted_and_not_deleted() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("a", File("1"))]);
    let to = fixture.snapshot(&[("a", LeftOut(Reason::Excluded))]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert!(diff.changes.is_empty());
    assert_eq!(diff.difference, Difference::None);
    assert_eq!(diff.notes, ["a is no longer covered (excluded)."]);
}

#[test]
fn only_selected_paths_are_listed() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[]);
    let to = fixture.snapshot(&[("d/a", File("1")), ("d/b", File("1")), ("e", File("1"))]);
    let selected = paths(&["d/b"]);
    let differ = Differ { selection: Selection::new(&selected), ..Differ::plain(&fixture.store) };
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(lines(&diff), ["Added d/b"]);
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn a_derived_file_is_an_incidental_change() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[]);
    let to = fixture.snapshot(&[("m.pyc", File("1"))]);
    let derived = Derived::new(&Rules::default()).unwrap();
    let differ = Differ { derived: Some(&derived), ..Differ::plain(&fixture.store) };
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(lines(&diff), ["Added m.pyc"]);
    assert_eq!(diff.difference, Difference::Incidental);
    assert!(diff.changes[0].derived);
}

#[test]
fn a_hidden_repository_still_shows_its_hooks() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[(".git/HEAD", File("1"))]);
    let to = fixture.snapshot(&[
        (".git/HEAD", File("2")),
        (".git/index", File("1")),
        (".git/hooks/pre-push", File("1")),
    ]);
    let differ = Differ { summarise_repositories: true, ..Differ::plain(&fixture.store) };
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(lines(&diff), ["Modified .git (git repository)", "Added .git/hooks/pre-push"]);
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn a_new_hard_link_between_old_files_modifies_both() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("a", File("1")), ("b", File("1"))]);
    let to = fixture.linked_snapshot(&[("a", File("1")), ("b", File("1"))], &["a", "b"]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(
        lines(&diff),
        ["Modified a (hard links changed)", "Modified b (hard links changed)"]
    );
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn a_new_name_of_a_file_does_not_modify_the_old_one() {
    let fixture = Fixture::new();
    let from = fixture.snapshot(&[("a", File("1"))]);
    let to = fixture.linked_snapshot(&[("a", File("1")), ("b", File("1"))], &["a", "b"]);
    let differ = Differ::plain(&fixture.store);
    let diff = differ.snapshots(&from, &to).unwrap();
    assert_eq!(lines(&diff), ["Added b"]);
    assert_eq!(diff.difference, Difference::Real);
}

#[test]
fn configs_and_hooks_run_code() {
    for path in [".git/config", ".git/hooks/pre-commit", "a/.git/modules/m/config"] {
        assert!(runs_code(Path::new(path)), "{path}");
    }
    for path in ["config", ".git/HEAD", ".git/hooks/update.sample", ".git/refs/heads/config"] {
        assert!(!runs_code(Path::new(path)), "{path}");
    }
}
