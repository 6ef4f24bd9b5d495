//! Installing a hook in a repository that has linked worktrees.

use libtest_mimic::Trial;

use crate::support::{World, text};

pub(super) fn tests() -> Vec<Trial> {
    let everywhere = tests![
        the_main_checkout_has_the_hook_while_any_worktree_needs_it,
        the_main_checkout_s_own_hook_stays_and_stays_required,
        worktrees_that_codex_would_run_unsaved_are_named,
        a_worktree_inside_the_project_gets_its_own_settings,
        only_agents_that_read_the_main_checkout_write_there,
        a_failed_install_leaves_both_checkouts_as_they_were,
        settings_that_a_symlink_shares_are_one_file,
    ];
    let tests = [
        everywhere,
        #[cfg(feature = "git")]
        tests![installing_in_a_sandbox_leaves_the_original_alone],
    ];
    tests.into_iter().flatten().collect()
}

/// A repository in the project, with the linked worktrees `../a` and `../b`.
fn repository() -> World {
    let world = World::with("");
    world.configure_git();
    world.sh("git init -q; git commit -q --allow-empty -m start; git worktree add -q ../a; git worktree add -q ../b");
    world
}

fn the_main_checkout_has_the_hook_while_any_worktree_needs_it() {
    let world = repository();
    world.sh(r#"mkdir .codex; echo '{"description": "ours"}' > .codex/hooks.json"#);
    let before = world.sh("cat .codex/hooks.json; ls .git");
    let installed = world.json("cd ../a; retake hook install codex --require --json");
    assert!(text(&installed["main_checkout_settings"]).ends_with("/project/.codex/hooks.json"));
    world.sh("cd ../b; retake hook install codex; cd ../a; retake hook uninstall codex");
    assert_eq!(world.sh("grep -c 'hook pre' .codex/hooks.json; ls -A ../a"), "2\n.git");
    world.run("cd ../b; retake hook uninstall codex").exits(0).says("/project/.codex/hooks.json");
    let words = |text: &str| text.split_whitespace().collect::<String>();
    assert_eq!(words(&world.sh("cat .codex/hooks.json; ls .git")), words(&before));
}

fn the_main_checkout_s_own_hook_stays_and_stays_required() {
    let in_main = "retake hook install claude --require";
    let in_worktree = "(cd ../a; retake hook install claude)";
    for order in [[in_main, in_worktree], [in_worktree, in_main]] {
        let world = repository();
        world.sh(&order.join("; "));
        world
            .run("cd ../a; retake hook uninstall claude")
            .exits(0)
            .says("still runs the hook here");
        assert_eq!(world.sh("grep -c 'hook pre --require' .claude/*; ls -A ../a"), "1\n.git");
    }
}

fn worktrees_that_codex_would_run_unsaved_are_named() {
    let world = repository();
    world.sh("cd ../a; retake hook install codex");
    world
        .run("retake hook install codex")
        .exits(0)
        .says("will not run in /")
        .says("/world/b until");
    world.run("retake hook uninstall codex").exits(0).says("/world/a until");
}

fn a_worktree_inside_the_project_gets_its_own_settings() {
    let world = repository();
    world.sh("git worktree add -q inner; retake checkpoint; cd inner; retake hook install codex");
    assert_eq!(world.sh("cat .codex/* inner/.codex/* | grep -c 'hook pre'"), "4");
}

fn only_agents_that_read_the_main_checkout_write_there() {
    let world = repository();
    for agent in ["gemini", "cursor"] {
        world
            .run(&format!("cd ../a; retake hook install {agent}"))
            .exits(0)
            .says("/world/a, since");
    }
    world.sh("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../c; cd ../c; retake hook install codex");
    assert_eq!(world.sh("ls -A; cd $ROOT; find . -name .codex"), ".git\n./c/.codex");
}

fn a_failed_install_leaves_both_checkouts_as_they_were() {
    let world = repository();
    world.run("cd ../a; echo 'wrong = 1' > retake.toml; retake hook install codex").exits(2);
    assert_eq!(world.sh("rm ../a/retake.toml; ls -A; ls -A ../a"), ".git\n.git");
    world.sh("mkdir .codex; echo [] > .codex/hooks.json");
    world.run("cd ../a; retake hook install codex").exits(2).says("/project/.codex/hooks.json");
    assert_eq!(world.sh("ls -A ../a"), ".git");
}

fn settings_that_a_symlink_shares_are_one_file() {
    let world = repository();
    world.sh("mkdir .claude; cd ../a; ln -s ../project/.claude .; retake hook install claude");
    assert_eq!(world.sh("grep -c 'hook pre' .claude/*"), "2");
    assert_eq!(world.sh("cd ../a; retake hook uninstall claude >&2; ls -A .claude/"), "");
}

#[cfg(feature = "git")]
fn installing_in_a_sandbox_leaves_the_original_alone() {
    let world = repository();
    world.sh("retake plan new --name p --strategy git_worktree; cd $(retake plan path p); retake hook install codex");
    assert_eq!(world.sh("ls -A"), ".git");
}
