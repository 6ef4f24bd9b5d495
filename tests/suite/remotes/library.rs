//! Push and pull, as a program calls them.

use libtest_mimic::Trial;
use retake::{PullOptions, Remote, SandboxFactory};

use crate::support::{World, block_on};

pub(super) fn tests() -> Vec<Trial> {
    tests![a_pull_puts_each_resource_below_one_directory,]
}

fn a_pull_puts_each_resource_below_one_directory() {
    let world =
        World::with("echo old > f; retake plan new --name p; retake plan exec p -- touch new");
    let pulled = block_on(async {
        let remote = Remote::new(&format!("file://{}/remote", world.root.display()))?.unencrypted();
        let plan = SandboxFactory::open(&world.home).await?.plan("p").await?;
        plan.push(&remote).await?;

        let mut options = PullOptions::default();
        options.below = Some(world.root.join("below"));
        SandboxFactory::open(&world.root.join("state-b")).await?.pull(&remote, "p", options).await
    });
    pulled.unwrap();
    world.sh("RETAKE_HOME=$ROOT/state-b retake plan apply p");
    assert_eq!(world.sh("ls $ROOT/below/project | xargs"), "f new");
}
