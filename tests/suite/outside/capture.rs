//! `--outside capture`: what goes into the layer, and what passes through.

use libtest_mimic::Trial;

use super::{changes_at_home, diff, exec, for_both_users, inside, world_with_plan};
use crate::support::{Disk, User, World, wait_until, word};

const CAPTURE: &str = "--outside capture";

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = for_both_users![
        writes_to_the_home_and_through_links_are_discarded,
        captured_writes_are_applied_and_reverted_with_the_project,
        removing_the_home_loses_nothing,
        retake_works_from_inside,
        temporary_files_allowed_paths_and_logins_pass_through,
        commands_at_once_share_the_layer,
        a_project_in_place_is_real_and_the_rest_is_captured,
        discarding_in_place_drops_the_layer_too,
        a_strict_command_writes_to_the_layer,
        a_mount_in_the_home_is_neither_empty_nor_written,
        every_strategy_works_under_the_layer,
    ];
    tests.extend(tests![
        root_writes_the_system_only_in_the_layer,
        what_has_no_layer_is_read_only,
        a_link_into_a_temporary_directory_is_captured,
        package_caches_take_one_line,
        no_edit_is_folded_into_what_was_installed,
        config_and_variables_ask_for_it,
        what_cannot_be_saved_is_not_removed_from_the_machine,
        an_update_leaves_the_captured_writes,
    ]);
    tests
}

fn writes_to_the_home_and_through_links_are_discarded(user: User) {
    let world = World::new(user, None);
    world.require("confinement");
    world.sh("mkdir ~/shared; echo old | tee ~/shared/f ~/.bashrc; ln -s ../shared data");
    let script = "mkdir -p ~/.local/bin; touch ~/.local/bin/tool; echo new >> ~/.bashrc; rm data/f";
    let reply = world.json(&format!("retake run {CAPTURE} --discard --json -- sh -ec '{script}'"));
    assert_eq!(
        changes_at_home(&world, &reply),
        ["modified ~/.bashrc", "added ~/.local/bin/tool", "deleted ~/shared/f"]
    );
    assert_eq!(reply["changes"][0]["resource"], "outside");
    assert_eq!(
        world.sh("cat ~/.bashrc data/f; ls -A ~"),
        "old\nold\n.bashrc\nproject\nshared\nstate"
    );
}

fn captured_writes_are_applied_and_reverted_with_the_project(user: User) {
    let world = world_with_plan(
        user,
        "mkdir -p ~/d/gone; echo old | tee f ~/d/a ~/d/b ~/d/gone/c",
        CAPTURE,
    );
    let before = world.tree("~/d");
    inside(
        &world,
        "echo new | tee f ~/d/a ~/d/b; rm -r ~/d/gone; mkdir ~/d/made; ln -s a ~/d/made/l",
    );
    let after = inside(&world, "cd ~/d; oracle");
    world.run("retake plan diff p").says(&format!("+++ b{}/d/a\n", world.root.display()));

    let part = world.plan("apply", "-- ~/d/a");
    assert_eq!(changes_at_home(&world, &part), ["modified ~/d/a"]);
    assert_eq!(world.sh("cat f ~/d/a ~/d/b"), "old\nnew\nold");
    world.sh("echo later >> ~/d/a");
    world.plan("apply", "");
    assert_eq!(world.sh("cat f ~/d/a; echo new > ~/d/a"), "new\nnew\nlater");
    assert_eq!(world.tree("~/d"), after);

    world.sh("echo later >> ~/d/a");
    world.plan("revert", "");
    world.sh("echo new > ~/d/a");
    world.plan("revert", "");
    assert_eq!((world.tree("~/d"), world.sh("cat f")), (before, "old".to_owned()));
}

fn removing_the_home_loses_nothing(user: User) {
    let setup = "mkdir -p ~/docs/deep ~/.claude; echo mine | tee f ~/docs/deep/f ~/.claude/login ~/.claude.json";
    let world = world_with_plan(user, setup, CAPTURE);
    exec(&world, "rm -rf ~ 2>/dev/null || true; test ! -e ~/docs; retake checkpoint -m ruined")
        .exits(0);
    assert_eq!(diff(&world), ["deleted f", "deleted ~/docs/deep/f"]);
    world.plan("rollback", "base");
    assert_eq!(diff(&world), [""; 0]);
    let read = "cat f ~/docs/deep/f ~/.claude/login ~/.claude.json | xargs";
    assert_eq!(inside(&world, read), "mine mine mine mine");
    world.plan("rollback", "ruined");
    world.plan("discard", "");
    assert_eq!(world.sh(&format!("retake verify >&2; {read}")), "mine mine mine mine");
}

fn retake_works_from_inside(user: User) {
    let world = world_with_plan(
        user,
        "mkdir ~/other; echo old > ~/f; retake plan new ~/other --name other",
        CAPTURE,
    );
    let script = "echo one > ~/f; retake checkpoint -m one >&2; echo two | tee ~/f ~/g f >&2
                  retake rollback one >&2; cat ~/f; test ! -e ~/g; test ! -e f
                  retake plan exec p -- sh -c 'echo three >> ~/f'";
    assert_eq!(inside(&world, script), "one");
    assert_eq!(inside(&world, "cat ~/f"), "one\nthree");
    for refused in ["plan apply p", "plan apply other", "plan new ~/other"] {
        exec(&world, &format!("retake {refused}")).exits(1).says("Leave that command");
    }
    assert_eq!(world.sh("cat ~/f"), "old");
}

fn temporary_files_allowed_paths_and_logins_pass_through(user: User) {
    let setup = "mkdir ~/tmp ~/allowed ~/.codex; echo old | tee ~/.codex/auth.json ~/.claude.json; export TMPDIR=~/tmp";
    let world = world_with_plan(user, setup, CAPTURE);
    let script =
        "for f in ~/tmp/f ~/allowed/f ~/.codex/auth.json ~/kept ~/new; do echo new > $f; done
                  mv ~/new ~/.claude.json; mkdir ~/.gemini; echo new > ~/.gemini/login; mktemp";
    let made =
        world.sh(&format!("retake plan exec p --allow-write ~/allowed -- sh -ec {}", word(script)));
    assert_eq!(diff(&world), ["added ~/kept"]);
    // What the agent does outside meanwhile is what the next command finds.
    world.sh(&format!("rm {made}; cp ~/.claude.json ~/seen; echo newer > ~/.claude.json"));
    assert_eq!(inside(&world, "cat ~/.claude.json"), "newer");
    world.plan("discard", "");
    let read =
        "cat ~/tmp/f ~/allowed/f ~/.codex/auth.json ~/.gemini/login ~/seen ~/.claude.json | xargs";
    assert_eq!(world.sh(read), "new new new new new newer");
}

fn commands_at_once_share_the_layer(user: User) {
    let world = world_with_plan(user, "echo old > ~/f", CAPTURE);
    let waiting = "echo first > ~/f; touch ready; until [ -e ~/go ]; do sleep 0.02; done; cat ~/f";
    let mut first = world.command(&format!("exec retake plan exec p -- sh -ec '{waiting}'"));
    let first = first.stdout(std::process::Stdio::piped()).spawn().unwrap();
    wait_until("it has written", || {
        world.run("test -e $(retake plan path p)/ready").code == Some(0)
    });
    assert_eq!(inside(&world, "cat ~/f"), "first");
    world.attempt("apply", "").exits(4).says("retake plan kill");
    world.plan("rollback", "base");
    inside(&world, "touch ~/go");
    assert_eq!(first.wait_with_output().unwrap().stdout, b"old\n");
}

fn a_project_in_place_is_real_and_the_rest_is_captured(user: User) {
    let world = world_with_plan(user, "echo old | tee f ~/f ~/g", &format!("--in-place {CAPTURE}"));
    let read = || world.sh("cat f ~/f ~/g | xargs");
    inside(&world, "echo new | tee f ~/f ~/g");
    assert_eq!(read(), "new old old");
    world.attempt("apply", "-- f").exits(1).says("in the original already");
    world.plan("apply", "-- ~/g");
    world.sh("retake plan fork p --name fork");
    assert_eq!(
        changes_at_home(&world, &world.json("retake plan diff fork --json")),
        ["modified ~/f"]
    );
    assert_eq!(changes_at_home(&world, &world.plan("apply", "")), ["modified f", "modified ~/f"]);
    assert_eq!(read(), "new new new");
    world.plan("revert", "");
    assert_eq!(read(), "old old new");
}

fn discarding_in_place_drops_the_layer_too(user: User) {
    let world = world_with_plan(user, "echo old | tee f ~/f", &format!("--in-place {CAPTURE}"));
    inside(&world, "echo new | tee f ~/f");
    let saved = world.plan("discard", "")["saved_checkpoint_id"].clone();
    assert_eq!(world.sh("cat f ~/f"), "old\nold");
    world.sh(&format!("retake plan fork p {saved} --name again; retake plan apply again"));
    assert_eq!(world.sh("cat f ~/f"), "new\nnew");
}

fn a_strict_command_writes_to_the_layer(user: User) {
    let world = world_with_plan(user, "", CAPTURE);
    world.require("--strict");
    world.sh(
        "retake plan exec p --strict -- sh -ec 'touch ~/f; retake checkpoint; ! mktemp -p /tmp'",
    );
    assert_eq!(
        (diff(&world), world.sh("ls ~")),
        (vec!["added ~/f".to_owned()], "project\nstate".to_owned())
    );
}

fn a_mount_in_the_home_is_neither_empty_nor_written(user: User) {
    let world = World::new(user, None);
    world.mount(Disk::Memory(8), &world.root.join("disk"));
    world.sh("mkdir ~/beside; echo old | tee ~/f ~/disk/f ~/beside/f");
    let made = world.run(&format!("retake plan new --name p {CAPTURE}")).exits(0);
    assert_eq!(inside(&world, "cat ~/disk/f; echo new | tee ~/disk/f ~/beside/f >&2"), "old");
    if user == User::Ordinary {
        made.says("they are read-only");
        exec(&world, "echo new > ~/f").exits(2).says("Read-only file system");
    }
    assert_eq!(world.sh("cat ~/f ~/disk/f ~/beside/f | xargs"), "old old old");
    world.plan("apply", "");
    assert_eq!(world.sh("cat ~/f ~/disk/f ~/beside/f | xargs"), "old new new");
}

fn every_strategy_works_under_the_layer(user: User) {
    let world = World::new(user, None);
    world.require("confinement");
    world.configure_git();
    world.sh("git init -q; git commit -q --allow-empty -m first");
    let strategies = [
        "overlay",
        "snapshot",
        #[cfg(feature = "git")]
        "git_worktree",
    ];
    for strategy in strategies {
        let script = format!(
            "touch {strategy} ~/{strategy}; git add .; git commit -qm {strategy}; retake checkpoint"
        );
        let run = format!(
            "retake run {CAPTURE} --strategy {strategy} --apply --json -- sh -ec '{script}'"
        );
        let mut changes = changes_at_home(&world, &world.json(&run));
        changes.retain(|change| change.contains('~'));
        assert_eq!(changes, [format!("added ~/{strategy}")]);
        assert_eq!(
            world.sh(&format!("ls ~/{strategy} >&2; git status --short; git log -1 --format=%s")),
            strategy
        );
    }
}

fn root_writes_the_system_only_in_the_layer() {
    let world = world_with_plan(User::Root, "", CAPTURE);
    let name = format!("retake-test-{}", std::process::id());
    let paths = format!("/{name} /etc/{name} /usr/local/{name}");
    inside(&world, &format!("touch {paths}; chown 7:7 /etc/{name}"));
    assert_eq!(inside(&world, &format!("stat -c %u /etc/{name}")), "7");
    assert_eq!(
        inside(
            &world,
            &format!("setpriv --reuid 7 --regid 7 --clear-groups stat -c %u /etc/{name}")
        ),
        "7"
    );
    assert_eq!(diff(&world).len(), 3);
    world.sh(&format!("for path in {paths}; do test ! -e $path; done"));
    world.plan("rollback", "base");
    inside(&world, &format!("for path in {paths}; do test ! -e $path; done"));
}

fn what_has_no_layer_is_read_only() {
    let world = world_with_plan(User::Ordinary, "", CAPTURE);
    let options =
        inside(&world, "findmnt -no OPTIONS -T /etc/passwd | tail -n 1; test -s /etc/passwd");
    assert!(options.starts_with("ro,"), "{options}");
}

fn a_link_into_a_temporary_directory_is_captured() {
    let mut world = World::with(
        "mkdir ~/home ~/shared ~/other; touch ~/shared/f ~/other/f; ln -s ../shared data",
    );
    world.require("confinement");
    world.variables.push(("HOME", format!("{}/home", world.root.display())));
    world.variables.push(("TMPDIR", world.root.display().to_string()));
    world.sh(&format!("retake plan new --name p {CAPTURE}"));
    inside(&world, "rm data/f ../other/f; touch ~/f");
    assert_eq!(diff(&world), ["added ~/home/f", "deleted ~/shared/f"]);
    world.plan("apply", "-- data/f");
    assert_eq!(world.sh("find ../shared ../other ../home -type f"), "");
}

fn package_caches_take_one_line() {
    let world = World::with("");
    let script =
        "mkdir -p ~/.cache/pip ~/.npm; touch ~/.cache/pip/a ~/.cache/pip/b ~/.npm/c ~/tool f";
    world.transcript(
        "captured",
        &[
            &format!("retake run {CAPTURE} --strategy snapshot --discard -- sh -c '{script}'"),
            &format!("retake run {CAPTURE} --strategy snapshot --discard -- true"),
        ],
    );
}

fn no_edit_is_folded_into_what_was_installed() {
    let world = World::with("touch ~/.bashrc ~/thesis");
    world.require("confinement");
    let script = "cd; mkdir lib; for n in $(seq 20); do touch tool$n lib/$n; done; echo x > .bashrc; rm thesis";
    let said = world.run(&format!("retake run {CAPTURE} --discard -- sh -ec '{script}'")).exits(0);
    said.says("/.bashrc\n").says("/thesis\n").says("/lib/ (20 added)");
}

fn config_and_variables_ask_for_it() {
    let world = World::with("printf '[sandbox]\\noutside = \"capture\"\\n' > retake.toml");
    world.require("confinement");
    let outside = |command: &str| world.json(&format!("{command} --json"))["outside"].clone();
    assert_eq!(outside("retake plan new"), "capture");
    assert_eq!(outside("retake plan new --outside allow"), "allow");
    assert_eq!(outside("RETAKE_SANDBOX_OUTSIDE=allow retake plan new"), "allow");
    // retake starts no command in the plan of the project's own checkpoints.
    assert_eq!(world.json("retake checkpoint --json")["sandboxes"].as_array().unwrap().len(), 1);
    world
        .run("RETAKE_SANDBOX_OUTSIDE=captur retake plan new")
        .exits(2)
        .says("Did you mean `capture`?");
    world.run("retake plan new outside:x").exits(2).says("--outside capture");
}

fn what_cannot_be_saved_is_not_removed_from_the_machine() {
    let setup = "mkdir -p ~/tool/closed; cd ~/tool; mkfifo pipe; touch plain secret; chmod 0 secret closed; cd $PROJECT";
    let world = world_with_plan(User::Ordinary, setup, CAPTURE);
    inside(
        &world,
        "mv ~/tool/plain ~/plain; rm -f ~/tool/pipe ~/tool/secret; rmdir ~/tool/closed ~/tool",
    );
    assert_eq!(diff(&world), ["added ~/plain", "deleted ~/tool/plain"]);
    world.plan("apply", "");
    assert_eq!(world.sh("ls ~/tool | xargs"), "closed pipe secret");
}

fn an_update_leaves_the_captured_writes() {
    let world = world_with_plan(User::Ordinary, "", CAPTURE);
    inside(&world, "touch ~/captured");
    world.sh("touch later");
    world.plan("update", "");
    assert_eq!(inside(&world, "ls later; ls ~ | grep captured"), "later\ncaptured");
}
