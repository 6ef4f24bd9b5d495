//! Push and pull. Another machine is another `$RETAKE_HOME`.

mod background;
mod bases;
mod collecting;
#[cfg(feature = "container")]
mod containers;
mod crashes;
mod damage;
mod databases;
mod encryption;
mod files;
mod formats;
mod library;
mod minio;
mod proxy;
mod s3;

use libtest_mimic::Trial;

use crate::support::{User, World};

pub(crate) fn tests() -> Vec<Trial> {
    let groups = [
        background::tests(),
        bases::tests(),
        collecting::tests(),
        #[cfg(feature = "container")]
        containers::tests(),
        crashes::tests(),
        databases::tests(),
        damage::tests(),
        encryption::tests(),
        files::tests(),
        formats::tests(),
        library::tests(),
        s3::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// Makes the rest of a script run on the machine `b`, in the directory `$ROOT`.
const ON_B: &str = "export RETAKE_HOME=$ROOT/state-b; cd $ROOT";

/// A world whose default remote is the directory `$ROOT/remote`. That is not encrypted, since every
/// use of a password takes a moment.
fn world_with(setup: &str) -> World {
    let mut world = World::new(User::Ordinary, None);
    let url = format!("file://{}/remote", world.root.display());
    world.variables.extend([("RETAKE_REMOTE_URL", url), ("RETAKE_REMOTE_ENCRYPT", "false".into())]);
    world.sh(setup);
    world
}

#[track_caller]
fn on_b(world: &World, script: &str) -> String {
    world.sh(&format!("{ON_B}; {script}"))
}

/// The file `f` of the plan `name`, as a new machine gets it.
#[track_caller]
fn pulled_file(world: &World, name: &str) -> String {
    world.sh(&format!(
        "new=$(mktemp -dp $ROOT); export RETAKE_HOME=$new/state
         retake plan pull {name} --at $new/project --name pulled >&2
         cksum < $(retake plan path pulled)/f; rm -r $new"
    ))
}

/// The file `f` in the sandbox of the plan `name`.
#[track_caller]
fn own_file(world: &World, name: &str) -> String {
    world.sh(&format!("cksum < $(retake plan path {name})/f"))
}
