//! What commands do beyond a plan's resources: writes there, secrets, the network and processes.

mod allowed;
mod bases;
mod capture;
mod hiding;
mod network;
mod processes;
#[cfg(feature = "git")]
mod repositories;

use libtest_mimic::Trial;

use crate::support::{Output, User, World, changes, word};

/// A test of each of `functions` as root, and as an ordinary user.
macro_rules! for_both_users {
    ($($function:ident),* $(,)?) => {
        [("root", $crate::support::User::Root), ("ordinary", $crate::support::User::Ordinary)]
            .into_iter()
            .flat_map(|(name, user)| [$(
                $crate::support::test(
                    &format!("{}::{name}::{}", module_path!(), stringify!($function)),
                    move || $function(user),
                )
            ),*])
            .collect::<Vec<_>>()
    };
}
use for_both_users;

pub(crate) fn tests() -> Vec<Trial> {
    let groups = [
        allowed::tests(),
        bases::tests(),
        capture::tests(),
        hiding::tests(),
        network::tests(),
        processes::tests(),
        #[cfg(feature = "git")]
        repositories::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// A world in which `setup` has run, and which has the plan `p`, made with `flags`.
fn world_with_plan(user: User, setup: &str, flags: &str) -> World {
    let world = World::new(user, None);
    world.require("confinement");
    world.sh(&format!("{setup}\nretake plan new --name p {flags}"));
    world
}

fn exec(world: &World, script: &str) -> Output {
    world.run(&format!("retake plan exec p -- sh -ec {}", word(script)))
}

/// The output of a script that must succeed in the plan.
#[track_caller]
fn inside(world: &World, script: &str) -> String {
    exec(world, script).exits(0).stdout.trim_end().to_owned()
}

/// The changes of a reply, with `~` for the home.
fn changes_at_home(world: &World, reply: &serde_json::Value) -> Vec<String> {
    let home = world.root.to_str().unwrap();
    changes(reply).into_iter().map(|change| change.replace(home, "~")).collect()
}

fn diff(world: &World) -> Vec<String> {
    changes_at_home(world, &world.plan("diff", ""))
}
