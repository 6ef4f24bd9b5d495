//! A git directory that is removed, unreadable, bare or elsewhere, or that borrows objects.

use libtest_mimic::Trial;

use super::{COPY, repository, state};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_repository_that_is_made_or_removed_is_one_unit,
        a_repository_that_git_cannot_read_is_still_rolled_back,
        a_git_directory_behind_a_symlink_is_named,
        a_bare_repository_that_both_changed_merges_by_meaning,
        objects_that_the_sandbox_borrows_stay_within_reach
    ]
}

fn a_repository_that_is_made_or_removed_is_one_unit() {
    let world =
        repository(&format!("{COPY}; rm -rf $SANDBOX/.git; git commit -q --allow-empty -m mine"));
    world.attempt("apply", "").exits(3).says("both sides changed the git repository");
    world.plan("apply", "--prefer original");
    assert_eq!(state(&world), "mine first");
    assert_eq!(
        world.sh("retake run --apply --strategy snapshot -- sh -c 'rm -rf .git' >&2; ls -A"),
        ".gitignore\na\nb"
    );
}

fn a_repository_that_git_cannot_read_is_still_rolled_back() {
    let world = repository("retake plan new --name p --in-place");
    for (damage, words) in [
        ("echo junk > .git/index", "The staged changes in .git differ"),
        ("truncate -s 300M .git/packed-refs", "too large to read"),
    ] {
        world.sh(damage);
        world.attempt("diff", "").exits(0).says(words);
        world.plan("rollback", "base");
        assert_eq!(state(&world), "first");
    }
}

fn a_git_directory_behind_a_symlink_is_named() {
    let world = repository("mv .git $ROOT/elsewhere; ln -s $ROOT/elsewhere .git");
    world.run("retake checkpoint").exits(0).says("the git directory, which lies outside");
}

fn a_bare_repository_that_both_changed_merges_by_meaning() {
    let world = repository(&format!(
        "echo hub > .git/info/exclude; git init -q --bare hub; git push -q hub main main:old; {COPY}
         git commit -q --allow-empty -m mine; git push -q hub main
         cd $SANDBOX/hub; git branch -m old new; git gc -q --prune=now"
    ));
    world.plan("apply", "");
    assert_eq!(
        world.sh("cd hub; git fsck >&2; git branch --format='%(refname:short) %(subject)'"),
        "main mine\nnew first"
    );
}

fn objects_that_the_sandbox_borrows_stay_within_reach() {
    let world = repository(&format!(
        "git clone -q . $ROOT/lender; git -C $ROOT/lender commit -q --allow-empty -m lent; {COPY}; cd $SANDBOX
         echo $ROOT/lender/.git/objects > .git/objects/info/alternates; git merge -q $(git -C $ROOT/lender rev-parse HEAD)"
    ));
    world.plan("apply", "");
    assert_eq!(state(&world), "lent first");
}
