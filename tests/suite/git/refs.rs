//! Branches and HEAD, when both sides have moved them or a ref is named alone.

use libtest_mimic::Trial;

use super::{COPY, repository, state};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_branch_that_both_moved_goes_to_the_side_that_has_all,
        a_switch_that_has_the_user_s_commit_is_followed,
        a_rebase_that_the_sandbox_finishes_is_finished_by_the_apply,
        a_ref_is_not_taken_without_its_objects
    ]
}

fn a_branch_that_both_moved_goes_to_the_side_that_has_all() {
    let world = repository(&format!(
        "commit() {{ git commit-tree -p $1 -m $2 HEAD^{{tree}}; }}
         two=$(commit HEAD two); three=$(commit $two three)
         git branch ahead; git branch behind; git branch back $two; git branch keep $three; {COPY}
         git branch -f ahead $two; git branch -f behind $three; git branch -f back $three
         cd $SANDBOX; git branch -f ahead $three; git branch -f behind $two; git branch -f back HEAD"
    ));
    world.attempt("apply", "").exits(0).says("back moved meanwhile, so it was not set back");
    assert_eq!(
        world.sh("git branch --format='%(refname:short) %(subject)'"),
        "ahead three\nback three\nbehind three\nkeep three\nmain first"
    );
}

fn a_switch_that_has_the_user_s_commit_is_followed() {
    let world = repository(&format!(
        "{COPY}; git commit -q --allow-empty -m mine
         cd $SANDBOX; git switch -qc topic; git pull -q $PROJECT main; git commit -q --allow-empty -m work"
    ));
    world.plan("apply", "");
    assert_eq!(
        (world.sh("git branch --show-current"), state(&world)),
        ("topic".into(), "work mine first".into())
    );
}

fn a_rebase_that_the_sandbox_finishes_is_finished_by_the_apply() {
    let world = repository(&format!(
        "git switch -qc f; echo f > b; git commit -qam f; git switch -q main; echo m > b; git commit -qam m
         git switch -q f; git rebase main || true; {COPY}
         cd $SANDBOX; echo both > b; git add b; GIT_EDITOR=true git rebase --continue"
    ));
    world.plan("apply", "");
    assert_eq!(
        (world.sh("git branch --show-current"), state(&world)),
        ("f".into(), "f m first".into())
    );
}

fn a_ref_is_not_taken_without_its_objects() {
    let world = repository(&format!(
        "{COPY}; cd $SANDBOX; git commit -qm work --allow-empty; git config a.b c"
    ));
    for command in ["apply p -- .git/refs/heads/main", "rollback p base -- .git/objects"] {
        world
            .run(&format!("retake plan {command}"))
            .exits(2)
            .says("without the rest of its repository");
    }
    assert_eq!(world.sh("retake plan apply p -- .git/config >&2; git config a.b"), "c");
    world.sh("retake plan apply p -- .git; git fsck");
    assert_eq!(state(&world), "work first");
}
