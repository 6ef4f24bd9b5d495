use retake_sandbox_core::Rules;
use retake_store::tree::Reason;

use super::*;
use crate::{
    Derived,
    fixture::{Fixture, Item::*, Listing, paths},
};

const NONE: [&str; 0] = [];

#[derive(Default)]
struct Options {
    prefer: Option<Prefer>,
    selected: &'static [&'static str],
    incoming_will_be_deleted: bool,
    git_as_unit: bool,
    /// Whether derived files are dropped before and after the merge, as in an apply.
    drops_derived: bool,
}

struct Merged {
    fixture: Fixture,
    snapshot: Snapshot,
    /// Each as `path: reason`.
    conflicts: Vec<String>,
    notes: Vec<String>,
}

impl Merged {
    #[track_caller]
    fn assert_holds(&self, expected: Listing) {
        self.fixture.assert_holds(&self.snapshot, expected);
    }
}

fn merge(sides: ThreeWay<Listing>, options: Options) -> Merged {
    let fixture = Fixture::new();
    let snapshots = sides.map(|listing| fixture.snapshot(listing));
    merge_snapshots(fixture, snapshots, options)
}

fn merge_snapshots(fixture: Fixture, sides: ThreeWay<Snapshot>, options: Options) -> Merged {
    let ThreeWay { mut base, present, mut incoming } = sides;
    let store = fixture.store.clone();
    let batch = store.batch().unwrap();
    let selected = paths(options.selected);
    let selection = Selection::new(&selected);
    let derived = Derived::new(&Rules::default()).unwrap();
    let mut merger = Merger {
        prefer: options.prefer,
        selection,
        incoming_will_be_deleted: options.incoming_will_be_deleted,
        git: if options.git_as_unit { GitMerge::Unit } else { GitMerge::Files },
        ..Merger::new(&batch, "project")
    };
    if options.drops_derived {
        drop_conflicting_derived_files(
            &batch,
            &derived,
            selection,
            &mut base,
            &present,
            &mut incoming,
        )
        .unwrap();
    }
    let mut snapshot = merger.snapshots(&base, &present, &incoming).unwrap();
    if options.drops_derived {
        drop_stale_bytecode(&batch, &derived, &present, &incoming, &mut snapshot).unwrap();
    }
    let describe =
        |conflict: &Conflict| format!("{}: {}", conflict.path.display(), conflict.reason);
    let conflicts = merger.conflicts.iter().map(describe).collect();
    Merged { fixture, snapshot, conflicts, notes: merger.notes }
}

#[test]
fn incoming_changes_are_brought_in() {
    let sides = ThreeWay::<Listing> {
        base: &[("edited", File("1")), ("deleted", File("1"))],
        present: &[("edited", File("1")), ("deleted", File("1"))],
        incoming: &[("edited", File("2")), ("new/added", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("edited", File("2")), ("new/added", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn present_changes_are_kept() {
    let sides = ThreeWay::<Listing> {
        base: &[("edited", File("1")), ("deleted", File("1"))],
        present: &[("edited", File("2")), ("added", File("1"))],
        incoming: &[("edited", File("1")), ("deleted", File("1")), ("other", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("edited", File("2")), ("added", File("1")), ("other", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn the_same_change_on_both_sides_is_no_conflict() {
    let sides = ThreeWay::<Listing> {
        base: &[("edited", File("1")), ("deleted", File("1"))],
        present: &[("edited", File("2")), ("added", File("1"))],
        incoming: &[("edited", Touched("2")), ("added", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("edited", File("2")), ("added", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_new_time_alone_is_no_change() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1"))],
        present: &[("a", Touched("1"))],
        incoming: &[],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn modify_against_delete_conflicts_either_way() {
    let sides = ThreeWay::<Listing> {
        base: &[("d/a", File("1")), ("d/b", File("1"))],
        present: &[("d/a", File("2"))],
        incoming: &[("d/b", File("2"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("d/a", File("2"))]);
    assert_eq!(
        merged.conflicts,
        [
            "d/a: one side changed it, and the other deleted it",
            "d/b: one side changed it, and the other deleted it"
        ]
    );
}

#[test]
fn different_additions_conflict() {
    let sides = ThreeWay::<Listing> {
        base: &[],
        present: &[("a", File("1"))],
        incoming: &[("a", File("2"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", File("1"))]);
    assert_eq!(merged.conflicts, ["a: both sides added it, differently"]);
}

#[test]
fn a_deleted_directory_stays_for_a_file_that_was_added_to_it() {
    let sides = ThreeWay::<Listing> {
        base: &[("d/old", File("1"))],
        present: &[("d/old", File("1")), ("d/new", File("1"))],
        incoming: &[],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("d/new", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn empty_directories_come_and_go() {
    let sides = ThreeWay::<Listing> {
        base: &[("old", Directory(0o755))],
        present: &[("old", Directory(0o755))],
        incoming: &[("new", Directory(0o700))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("new", Directory(0o700))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn one_side_may_turn_files_into_directories_and_back() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1")), ("b/x", File("1"))],
        present: &[("a", File("1")), ("b/x", File("1"))],
        incoming: &[("a/x", File("1")), ("b", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a/x", File("1")), ("b", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn an_edited_file_against_a_directory_conflicts() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1"))],
        present: &[("a", File("2"))],
        incoming: &[("a/x", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", File("2"))]);
    assert_eq!(
        merged.conflicts,
        ["a: one side changed the file, and the other made it a directory"]
    );
}

#[test]
fn an_edited_directory_against_a_file_is_one_conflict() {
    let sides = ThreeWay::<Listing> {
        base: &[("a/x", File("1")), ("a/y", File("1"))],
        present: &[("a/x", File("2")), ("a/y", File("2"))],
        incoming: &[("a", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a/x", File("2")), ("a/y", File("2"))]);
    assert_eq!(merged.conflicts, ["a: it is a file on one side and a directory on the other"]);
}

#[test]
fn symlinks_with_different_targets_conflict() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", Symlink("x"))],
        present: &[("a", Symlink("y"))],
        incoming: &[("a", Symlink("z"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", Symlink("y"))]);
    assert_eq!(merged.conflicts, ["a: both sides changed it"]);
}

#[test]
fn an_edit_and_a_new_mode_are_both_kept() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1"))],
        present: &[("a", File("2"))],
        incoming: &[("a", FileWithMode("1", 0o755))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", FileWithMode("2", 0o755))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn different_modes_conflict() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1")), ("d", Directory(0o755))],
        present: &[("a", FileWithMode("1", 0o600)), ("d", Directory(0o700))],
        incoming: &[("a", FileWithMode("1", 0o755)), ("d", Directory(0o750))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", FileWithMode("1", 0o600)), ("d", Directory(0o700))]);
    assert_eq!(
        merged.conflicts,
        [
            "a: both sides changed its mode, owner or extended attributes",
            "d: both sides changed its mode, owner or extended attributes"
        ]
    );
}

#[test]
fn edits_of_different_lines_are_merged() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1\n2\n3\n"))],
        present: &[("a", File("one\n2\n3\n"))],
        incoming: &[("a", File("1\n2\nthree\n"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", File("one\n2\nthree\n"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn edits_of_the_same_line_conflict_and_the_rest_is_merged() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1")), ("b", File("1"))],
        present: &[("a", File("2")), ("b", File("1"))],
        incoming: &[("a", File("3")), ("b", File("2"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", File("2")), ("b", File("2"))]);
    assert_eq!(merged.conflicts, ["a: both sides changed the same lines (line 1)"]);
}

#[test]
fn binary_files_are_not_merged_by_line() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1\n\0\n3"))],
        present: &[("a", File("one\n\0\n3"))],
        incoming: &[("a", File("1\n\0\nthree"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", File("one\n\0\n3"))]);
    assert_eq!(
        merged.conflicts,
        ["a: both sides changed it, and it is binary or too large to merge by line"]
    );
}

#[test]
fn a_preferred_sandbox_wins_only_the_conflicts() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1")), ("b", File("1")), ("c", File("1"))],
        present: &[("a", File("2")), ("b", File("2")), ("c", File("2"))],
        incoming: &[("a", File("3")), ("c", File("1"))],
    };
    let merged = merge(sides, Options { prefer: Some(Prefer::Sandbox), ..Options::default() });
    merged.assert_holds(&[("a", File("3")), ("c", File("2"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_preferred_original_wins_only_the_conflicts() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1")), ("b", File("1")), ("c", File("1"))],
        present: &[("a", File("2")), ("b", File("2")), ("c", File("1"))],
        incoming: &[("a", File("3")), ("c", File("3"))],
    };
    let merged = merge(sides, Options { prefer: Some(Prefer::Original), ..Options::default() });
    merged.assert_holds(&[("a", File("2")), ("b", File("2")), ("c", File("3"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn only_selected_paths_change_or_conflict() {
    let sides = ThreeWay::<Listing> {
        base: &[("d/a", File("1")), ("d/b", File("1")), ("e", File("1"))],
        present: &[("d/a", File("1")), ("d/b", File("1")), ("e", File("2"))],
        incoming: &[("d/a", File("2")), ("d/b", File("2")), ("e", File("3"))],
    };
    let merged = merge(sides, Options { selected: &["d/a"], ..Options::default() });
    merged.assert_holds(&[("d/a", File("2")), ("d/b", File("1")), ("e", File("2"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_selected_file_brings_its_directory_but_not_its_siblings() {
    let sides = ThreeWay::<Listing> {
        base: &[],
        present: &[],
        incoming: &[("d/a", File("1")), ("d/b", File("1"))],
    };
    let merged = merge(sides, Options { selected: &["d/a"], ..Options::default() });
    merged.assert_holds(&[("d/a", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_left_out_entry_survives_the_deletion_of_its_directory() {
    let sides = ThreeWay::<Listing> {
        base: &[("d/a", File("1")), ("d/log", LeftOut(Reason::Excluded))],
        present: &[("d/a", File("1")), ("d/log", LeftOut(Reason::Excluded))],
        incoming: &[],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("d/log", LeftOut(Reason::Excluded))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_directory_with_left_out_entries_cannot_become_a_file() {
    let sides = ThreeWay::<Listing> {
        base: &[("d/log", LeftOut(Reason::Excluded))],
        present: &[("d/log", LeftOut(Reason::Excluded))],
        incoming: &[("d", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("d/log", LeftOut(Reason::Excluded))]);
    assert_eq!(
        merged.conflicts,
        ["d: it holds entries that are not covered, and cannot become a file"]
    );
}

#[test]
fn a_mount_in_the_way_conflicts() {
    let sides = ThreeWay::<Listing> {
        base: &[],
        present: &[("a", LeftOut(Reason::Mount))],
        incoming: &[("a", File("1"))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", LeftOut(Reason::Mount))]);
    assert_eq!(
        merged.conflicts,
        ["a: something that is not covered is in the way (another mount)"]
    );
}

#[test]
fn what_the_incoming_side_left_out_is_not_deleted() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1"))],
        present: &[("a", File("1"))],
        incoming: &[("a", LeftOut(Reason::Unreadable))],
    };
    let merged = merge(sides, Options::default());
    merged.assert_holds(&[("a", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
    assert_eq!(
        merged.notes,
        ["a is left as it is: one of the two states does not cover it (unreadable)."]
    );
}

#[test]
fn unsaved_work_in_a_sandbox_that_will_be_deleted_conflicts() {
    let sides = ThreeWay::<Listing> {
        base: &[("a", File("1"))],
        present: &[("a", File("1"))],
        incoming: &[("a", LeftOut(Reason::Unreadable))],
    };
    let merged = merge(sides, Options { incoming_will_be_deleted: true, ..Options::default() });
    merged.assert_holds(&[("a", File("1"))]);
    assert_eq!(
        merged.conflicts,
        ["a: it is unreadable in the sandbox, so what changed in it is not saved"]
    );
}

#[test]
fn a_repository_that_one_side_changed_is_taken_whole() {
    let sides = ThreeWay::<Listing> {
        base: &[(".git/HEAD", File("1"))],
        present: &[(".git/HEAD", File("1")), ("a", File("1"))],
        incoming: &[(".git/HEAD", File("2"))],
    };
    let merged = merge(sides, Options { git_as_unit: true, ..Options::default() });
    merged.assert_holds(&[(".git/HEAD", File("2")), ("a", File("1"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_repository_that_both_sides_changed_is_not_mixed() {
    let sides = ThreeWay::<Listing> {
        base: &[(".git/HEAD", File("1")), (".git/index", File("1"))],
        present: &[(".git/HEAD", File("2")), (".git/index", File("1"))],
        incoming: &[(".git/HEAD", File("1")), (".git/index", File("2"))],
    };
    let merged = merge(sides, Options { git_as_unit: true, ..Options::default() });
    merged.assert_holds(&[(".git/HEAD", File("2")), (".git/index", File("1"))]);
    assert_eq!(merged.conflicts, [".git: both sides changed the git repository"]);
}

#[test]
fn a_derived_file_that_both_sides_changed_is_dropped() {
    let sides = ThreeWay::<Listing> {
        base: &[(".eslintcache", File("1")), (".stylelintcache", File("1"))],
        present: &[(".eslintcache", File("2")), (".stylelintcache", File("1"))],
        incoming: &[(".eslintcache", File("3")), (".stylelintcache", File("3"))],
    };
    let merged = merge(sides, Options { drops_derived: true, ..Options::default() });
    merged.assert_holds(&[(".stylelintcache", File("3"))]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn a_cache_that_both_sides_changed_is_dropped_whole() {
    let sides = ThreeWay::<Listing> {
        base: &[(".mypy_cache/a", File("1"))],
        present: &[(".mypy_cache/a", File("2"))],
        incoming: &[(".mypy_cache/a", File("1")), (".mypy_cache/b", File("1"))],
    };
    let merged = merge(sides, Options { drops_derived: true, ..Options::default() });
    merged.assert_holds(&[]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn derived_files_do_not_keep_a_deleted_directory() {
    let sides = ThreeWay::<Listing> {
        base: &[("d/m.py", File("1"))],
        present: &[("d/m.py", File("1")), ("d/__pycache__/m.pyc", File("1"))],
        incoming: &[],
    };
    let merged = merge(sides, Options { drops_derived: true, ..Options::default() });
    merged.assert_holds(&[]);
    assert_eq!(merged.conflicts, NONE);
}

#[test]
fn bytecode_of_another_version_of_its_source_is_dropped() {
    let sides = ThreeWay::<Listing> {
        base: &[("m.py", File("1")), ("n.py", File("1"))],
        present: &[
            ("m.py", File("1")),
            ("n.py", File("1")),
            ("__pycache__/m.pyc", File("1")),
            ("__pycache__/n.pyc", File("1")),
        ],
        incoming: &[("m.py", File("2")), ("n.py", File("1"))],
    };
    let merged = merge(sides, Options { drops_derived: true, ..Options::default() });
    merged.assert_holds(&[
        ("m.py", File("2")),
        ("n.py", File("1")),
        ("__pycache__/n.pyc", File("1")),
    ]);
    assert_eq!(merged.conflicts, NONE);
}

const TWINS: Listing = &[("a", File("1")), ("b", File("1"))];

#[test]
fn a_hard_link_that_the_incoming_side_made_is_made() {
    let fixture = Fixture::new();
    let sides = ThreeWay {
        base: fixture.snapshot(TWINS),
        present: fixture.snapshot(TWINS),
        incoming: fixture.linked_snapshot(TWINS, &["a", "b"]),
    };
    let merged = merge_snapshots(fixture, sides, Options::default());
    assert_eq!(merged.snapshot.links.groups(), [[Path::new("a"), Path::new("b")]]);
}

#[test]
fn a_hard_link_that_the_incoming_side_broke_is_broken() {
    let fixture = Fixture::new();
    let linked = fixture.linked_snapshot(TWINS, &["a", "b"]);
    let sides =
        ThreeWay { base: linked.clone(), present: linked, incoming: fixture.snapshot(TWINS) };
    let merged = merge_snapshots(fixture, sides, Options::default());
    assert!(merged.snapshot.links.groups().is_empty());
}

#[test]
fn names_whose_files_end_up_different_are_not_linked() {
    let fixture = Fixture::new();
    let edited = &[("a", File("2")), ("b", File("1"))];
    let sides = ThreeWay {
        base: fixture.snapshot(TWINS),
        present: fixture.snapshot(edited),
        incoming: fixture.linked_snapshot(TWINS, &["a", "b"]),
    };
    let merged = merge_snapshots(fixture, sides, Options::default());
    merged.assert_holds(edited);
    assert!(merged.snapshot.links.groups().is_empty());
}
