//! Root in another user's store.

use std::process::Command;

use libtest_mimic::Trial;

use crate::support::{User, World, capture, is_root, require};

pub(super) fn tests() -> Vec<Trial> {
    tests![the_user_goes_on_after_root]
}

/// Runs `script` with the user's variables, as `sudo -E` does.
fn as_root(world: &World, script: &str) {
    let users = world.command("");
    let variables = users.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&world.project).env_clear().envs(variables);
    capture(&mut shell, script).exits(0);
}

fn the_user_goes_on_after_root() {
    require(is_root(), "root");
    for users_first in ["retake checkpoint", "true"] {
        let world = World::new(User::Ordinary, None);
        world.sh(&format!("echo 1 > f; {users_first}"));
        as_root(
            &world,
            "umask 077; retake checkpoint -m root; retake run --name p --keep -- sh -c 'echo 2 > f'
             retake verify; retake gc; retake plan list
             ! retake help plan push || retake plan push p file://$ROOT/remote --no-encryption
             echo damage > $RETAKE_HOME/catalog.db; rm -f $RETAKE_HOME/catalog.db-*; retake repair",
        );
        assert_eq!(world.sh("find $RETAKE_HOME -user root"), "");
        let script =
            "echo 3 > f; retake undo >&2; cat f; retake plan apply p >&2; cat f; retake gc >&2";
        assert_eq!(world.sh(script), "1\n2");
    }
}
