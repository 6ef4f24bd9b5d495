//! Turns: what the hooks make of an agent's events, and what can be done with that.

mod attribution;
mod finding;
#[cfg(feature = "sqlite")]
mod joining;
mod resources;
mod reverting;
#[cfg(feature = "review")]
mod review;
#[cfg(feature = "review")]
mod review_marks;
mod session;
mod undoing;

use libtest_mimic::Trial;
pub(crate) use session::{Session, history};

use crate::support::World;

pub(crate) fn tests() -> Vec<Trial> {
    let groups = [
        attribution::tests(),
        finding::tests(),
        #[cfg(feature = "sqlite")]
        joining::tests(),
        resources::tests(),
        #[cfg(feature = "review")]
        review::tests(),
        #[cfg(feature = "review")]
        review_marks::tests(),
        reverting::tests(),
        undoing::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// A project with the lines 1 to 30 in `f`, in which Claude Code's hook is installed after `setup`.
fn hooked(setup: &str) -> World {
    World::with(&format!("seq 30 > f\n{setup}\nretake hook install claude"))
}

/// The lines of `f` that are no longer a number.
fn words(world: &World) -> String {
    world.sh("sed '/^[0-9]*$/d' f | xargs")
}

/// A project after two prompts. The user has edited `f` between the two steps of the second one.
fn after_two_turns() -> World {
    let world = hooked("");
    let claude = Session::claude(&world, "a");
    claude.turn("Spell out two", &["sed -i 2s/.*/two/ f"]);
    claude.prompt("Spell out the rest, and take notes");
    claude.edit("f", "sed -i '10s/.*/ten/; 20s/.*/twenty/' f");
    world.sh("sed -i 28s/.*/mine/ f");
    claude.bash("echo noted > notes");
    claude.stop();
    world
}
