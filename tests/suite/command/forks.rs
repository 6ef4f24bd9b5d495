//! Applying a fork takes the original to the fork's state, whatever its parent has taken back.

use libtest_mimic::Trial;

use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_parent_s_apply_was_reverted,
        the_grandparent_s_apply_was_reverted,
        the_parent_went_back_in_place,
        what_the_user_has_removed_stays_removed
    ]
}

const EDIT_AND_APPLY: &str =
    "retake plan exec f -- touch edit >&2; retake plan apply f >&2; ls | xargs";

fn the_parent_s_apply_was_reverted() {
    for afterwards in ["true", "retake plan purge p --yes; retake gc"] {
        let world = World::with(&format!(
            "retake run --name p --apply -- touch parent; retake plan fork p --name f
             retake plan revert p; touch users; {afterwards}"
        ));
        assert_eq!(world.sh(EDIT_AND_APPLY), "edit parent users");
        assert_eq!(world.sh("retake plan revert f >&2; ls"), "users");
    }
}

fn the_grandparent_s_apply_was_reverted() {
    let world = World::with(
        "retake run --name p --apply -- touch parent; retake plan fork p --name between
         retake plan fork between --name f; retake plan revert p",
    );
    assert_eq!(world.sh(EDIT_AND_APPLY), "edit parent");
}

fn the_parent_went_back_in_place() {
    for way_back in ["retake undo", "retake plan discard p --yes"] {
        let world = World::with(&format!(
            "retake plan new --name p --in-place; touch attempt; retake plan fork p --name f; {way_back}"
        ));
        assert_eq!(world.sh(EDIT_AND_APPLY), "attempt edit");
    }
}

fn what_the_user_has_removed_stays_removed() {
    let world = World::with(
        "retake run --name p --apply -- touch parent; retake plan fork p --name f; rm parent",
    );
    assert_eq!(world.sh(EDIT_AND_APPLY), "edit");
}
