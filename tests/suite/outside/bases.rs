//! The machine goes on changing under a layer. That is neither the sandbox's work, nor undone by it.

use libtest_mimic::Trial;

use super::{changes_at_home, diff, for_both_users, inside, world_with_plan};
use crate::support::{User, World, require_program};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = for_both_users![
        edits_to_different_lines_merge_and_to_the_same_line_conflict,
        the_base_is_what_the_sandbox_started_from,
        an_edit_while_the_command_runs_is_a_conflict,
        a_file_replaced_after_the_command_looked_is_a_conflict,
        a_new_command_sees_what_was_replaced_under_a_running_one,
        a_file_that_was_only_opened_is_no_change,
        what_a_removed_directory_has_gained_stays,
        a_rollback_never_deletes_what_the_machine_has_gained,
        what_is_removed_again_after_an_apply_stays_removed,
        what_the_machine_has_again_is_not_removed_again,
        an_applied_path_that_has_left_the_layer_is_no_change,
        a_rollback_takes_back_what_was_applied,
        a_fork_keeps_the_bases_of_its_parent,
        a_fork_holds_what_its_parent_has_applied,
        one_step_is_reverted_and_one_path_rolled_back,
        one_hunk_is_taken_back,
    ];
    tests.extend(tests![nothing_else_in_the_home_is_read]);
    tests
}

fn captured(user: User, setup: &str) -> World {
    world_with_plan(user, setup, "--outside capture")
}

fn edits_to_different_lines_merge_and_to_the_same_line_conflict(user: User) {
    let world = captured(user, "seq 5 | tee ~/apart ~/same");
    inside(&world, "sed -i s/1/sandbox/ ~/apart ~/same; touch f");
    world.sh("sed -i s/5/user/ ~/apart; sed -i s/1/user/ ~/same");
    let refused = world.attempt("apply", "").exits(3).json();
    assert_eq!(refused["conflicts"][0]["path"], world.root.join("same").to_str().unwrap());
    assert_eq!(world.sh("ls; xargs < ~/apart"), "1 2 3 4 user");
    world.plan("apply", "--prefer original");
    assert_eq!(world.sh("cat ~/apart ~/same | xargs"), "sandbox 2 3 4 user user 2 3 4 5");
}

fn the_base_is_what_the_sandbox_started_from(user: User) {
    let world = captured(user, "echo old > ~/f");
    world.sh("echo user > ~/f; echo user > ~/g");
    assert_eq!(diff(&world), [""; 0]);
    inside(&world, "echo sandbox >> ~/f");
    world.run("retake plan diff p").says(" user\n+sandbox\n");
    world.plan("apply", "");
    assert_eq!(world.sh("cat ~/f ~/g | xargs"), "user sandbox user");
}

fn an_edit_while_the_command_runs_is_a_conflict(user: User) {
    let world = captured(
        user,
        "mkdir ~/signals; mkfifo ~/signals/done ~/signals/go; seq 5 | tee ~/edited ~/removed",
    );
    world.sh("retake plan exec p --allow-write ~/signals -- sh -ec 'echo 6 >> ~/edited; rm ~/removed; echo > ~/signals/done; read go < ~/signals/go' &
              read done < ~/signals/done; sleep 0.05; sed -i s/1/user/ ~/edited ~/removed; echo > ~/signals/go; wait $!");
    let refused = world.attempt("apply", "").exits(3).json();
    assert_eq!(refused["conflicts"].as_array().unwrap().len(), 2, "{refused}");
    world.sh("retake plan fork p --name fork");
    world.run("retake plan apply fork").exits(3);
    world.plan("apply", "--prefer sandbox -- ~/edited");
    world.attempt("apply", "").exits(3).says("removed");
    assert_eq!(world.sh("cat ~/edited ~/removed | xargs"), "1 2 3 4 5 6 user 2 3 4 5");
}

fn a_file_replaced_after_the_command_looked_is_a_conflict(user: User) {
    let world = captured(user, "mkdir ~/signals; mkfifo ~/signals/done ~/signals/go; seq 3 > ~/rc");
    world.sh("retake plan exec p --allow-write ~/signals -- sh -ec 'cat ~/rc; test ! -e ~/new; echo > ~/signals/done; read go < ~/signals/go; echo 4 | tee -a ~/rc ~/new' &
              read done < ~/signals/done; sleep 0.05; sed -i s/1/user/ ~/rc; echo user > ~/new; sleep 0.05; echo > ~/signals/go; wait $!");
    let refused = world.attempt("apply", "").exits(3).json();
    assert_eq!(refused["conflicts"].as_array().unwrap().len(), 2, "{refused}");
    assert_eq!(world.sh("cat ~/rc ~/new | xargs"), "user 2 3 user");
}

fn a_new_command_sees_what_was_replaced_under_a_running_one(user: User) {
    let world = captured(user, "echo old > ~/rc");
    inside(&world, "cat ~/rc; test ! -e ~/new; sleep 100 >/dev/null 2>&1 &");
    world.sh("sed -i s/old/user/ ~/rc; echo user > ~/new");
    let seen = super::exec(&world, "cat ~/rc ~/new");
    world.sh("retake plan kill p");
    assert_eq!(seen.stdout, "user\nuser\n");
}

fn a_file_that_was_only_opened_is_no_change(user: User) {
    let world = captured(user, "mkdir ~/d; echo old > ~/d/f");
    inside(&world, ": >> ~/d/f");
    world.sh("echo user > ~/d/f; chmod 700 ~/d");
    assert_eq!(diff(&world), [""; 0]);
    world.plan("apply", "");
    assert_eq!(world.sh("cat ~/d/f; stat -c %a ~/d"), "user\n700");
}

fn what_a_removed_directory_has_gained_stays(user: User) {
    let world =
        captured(user, "mkdir -p ~/gone/deep ~/anew; touch ~/gone/deep/f ~/anew/old ~/anew/same");
    inside(&world, "echo edited > ~/gone/deep/f");
    inside(&world, "rm -r ~/gone ~/anew; mkdir ~/anew; touch ~/anew/same ~/anew/new");
    world.sh("touch ~/gone/user ~/anew/user");
    assert_eq!(diff(&world), ["added ~/anew/new", "deleted ~/anew/old", "deleted ~/gone/deep/f"]);
    world.plan("apply", "");
    assert_eq!(
        world.sh("cd; find gone anew -mindepth 1 | sort | xargs"),
        "anew/new anew/same anew/user gone/user"
    );
}

fn a_rollback_never_deletes_what_the_machine_has_gained(user: User) {
    let world = captured(user, "");
    inside(&world, "mkdir ~/d; echo sandbox | tee ~/f ~/d/f");
    world.sh("mkdir ~/d; echo user | tee ~/f ~/d/f ~/d/g");
    world.plan("rollback", "base");
    inside(&world, "true");
    assert_eq!(diff(&world), [""; 0]);
    world.plan("apply", "");
    assert_eq!(world.sh("cat ~/f ~/d/f ~/d/g | xargs"), "user user user");
}

fn what_is_removed_again_after_an_apply_stays_removed(user: User) {
    let world = captured(user, "mkdir -p ~/d/sub; echo old | tee ~/d/f ~/d/g ~/d/sub/f");
    inside(&world, "rm -r ~/d/*; touch ~/later");
    world.plan("apply", "-- ~/d");
    let removed = ["deleted ~/d/f", "deleted ~/d/g", "deleted ~/d/sub/f", "added ~/later"];
    for removal in ["rm -r ~/d/*", "rm -r ~/d/*", "rm -r ~/d; mkdir ~/d"] {
        inside(&world, "cd ~/d; mkdir sub g; echo new | tee f g/f sub/new");
        inside(&world, "rm ~/d/f");
        inside(&world, removal);
        assert_eq!(diff(&world), removed, "{removal}");
    }
    world.sh("retake plan fork p --name fork; retake plan apply p");
    assert_eq!(world.sh("ls -A ~/d"), "");
    world.sh("retake plan apply fork");
    assert_eq!(world.sh("ls -A ~/d"), "");
}

fn what_the_machine_has_again_is_not_removed_again(user: User) {
    let world = captured(user, "mkdir ~/d; echo old > ~/d/f");
    world.sh("retake plan exec p -m edited -- sh -c 'echo new > ~/d/f; touch ~/later'");
    world.plan("apply", "-- ~/d");
    world.sh("rm ~/d/f");
    inside(&world, "rm ~/d/f");
    assert_eq!(diff(&world), ["deleted ~/d/f", "added ~/later"]);
    world.sh("echo new > ~/d/f");
    world.plan("rollback", "edited");
    assert_eq!(inside(&world, "cat ~/d/f"), "new");
    world.plan("apply", "");
    assert_eq!(world.sh("cat ~/d/f"), "new");
}

fn an_applied_path_that_has_left_the_layer_is_no_change(user: User) {
    let world = captured(user, "mkdir ~/d; echo old | tee ~/d/f ~/removed");
    inside(&world, "rm ~/d/f ~/removed; echo new > ~/added; touch ~/later");
    world.plan("apply", "-- ~/d ~/removed ~/added");
    world.sh("rmdir ~/d; rm ~/added");
    inside(&world, "rmdir ~/d; touch ~/removed; rm ~/removed ~/added");
    world.sh("mkdir ~/d; echo user > ~/removed; echo new > ~/added");
    inside(&world, "touch ~/more");
    let applied = world.plan("apply", "");
    assert_eq!(changes_at_home(&world, &applied), ["added ~/later", "added ~/more"]);
    assert_eq!(world.sh("ls -A ~/d; cat ~/removed ~/added"), "user\nnew");
}

fn a_rollback_takes_back_what_was_applied(user: User) {
    let world = captured(user, "mkdir -p ~/d/gone; echo old | tee ~/d/edited ~/d/gone/f");
    let before = world.tree("~/d");
    inside(&world, "cd ~/d; mkdir made; echo new | tee edited made/f ~/later; rm -r gone");
    world.plan("apply", "-- ~/d");
    world.plan("rollback", "base");
    world.plan("apply", "");
    assert_eq!(world.tree("~/d"), before);
}

fn a_fork_keeps_the_bases_of_its_parent(user: User) {
    let world = captured(user, "mkdir ~/gone; seq 5 | tee ~/f ~/gone/f");
    inside(&world, "sed -i s/1/sandbox/ ~/f; rm -r ~/gone");
    world.sh("sed -i s/5/user/ ~/f; touch ~/gone/user; retake plan discard p; retake gc; retake plan fork p --name fork");
    let forked = world.json("retake plan diff fork --json");
    assert_eq!(changes_at_home(&world, &forked), ["modified ~/f", "deleted ~/gone/f"]);
    world.sh("retake gc; retake plan apply fork");
    assert_eq!(world.sh("ls ~/gone; xargs < ~/f"), "user\nsandbox 2 3 4 user");
}

fn a_fork_holds_what_its_parent_has_applied(user: User) {
    let world =
        captured(user, "mkdir -p ~/d/gone; echo old | tee ~/d/edited ~/d/removed ~/d/gone/f");
    inside(
        &world,
        "cd ~/d; mkdir made; echo new | tee edited made/early ~/f; rm -r removed gone; chmod 555 made",
    );
    world.plan("apply", "-- ~/d");
    let applied = world.tree("~/d");
    world.sh("retake plan fork p --name kept; retake plan fork p --name again");
    assert_eq!(changes_at_home(&world, &world.json("retake plan diff kept --json")), ["added ~/f"]);
    world.sh("retake plan apply kept; retake plan revert kept");
    assert_eq!(world.tree("~/d"), applied);

    world.sh("retake plan revert p; test -e ~/d/removed; retake plan apply again");
    assert_eq!((world.tree("~/d"), world.sh("cat ~/f")), (applied, "new".to_owned()));
}

fn one_step_is_reverted_and_one_path_rolled_back(user: User) {
    let world = captured(user, "seq 5 | tee ~/f ~/g");
    world.sh("retake plan exec p -m first -- sh -c 'sed -i s/1/one/ ~/f; touch ~/made'");
    inside(&world, "sed -i s/5/five/ ~/f ~/g");
    world.plan("revert", "first");
    world.plan("rollback", "base -- ~/g");
    assert_eq!(diff(&world), ["modified ~/f"]);
    assert_eq!(inside(&world, "cat ~/f ~/g | xargs"), "1 2 3 4 five 1 2 3 4 5");
    world.sh("retake plan export p first ~/out");
    assert_eq!(world.sh("cd ~/out/outside$HOME; ls | xargs; head -n 1 f"), "f made\none");
}

fn nothing_else_in_the_home_is_read() {
    require_program("strace");
    let world = World::with("mkdir -p ~/untouched/inner; touch ~/untouched/inner/file");
    world.require("confinement");
    world.sh("strace -f -o ~/trace retake run --outside capture --apply -- touch ~/f");
    assert_eq!(world.sh("ls ~/f >&2; grep -c -e untouched ~/trace || true"), "0");
}

fn one_hunk_is_taken_back(user: User) {
    let world = captured(user, "seq 30 > ~/f");
    inside(&world, "sed -i '2s/.*/two/; 20s/.*/twenty/' ~/f");
    let hunks = &world.plan("diff", "--patch -- ~/f")["changes"][0]["hunks"];
    world.plan("revert", &format!("base..@ --select {}", hunks[0]["id"].as_str().unwrap()));
    world.plan("apply", "");
    assert_eq!(world.sh("sed -n '2p; 20p' ~/f | xargs"), "2 twenty");
}
