//! Containers, volumes and dev containers, on a real engine.
//!
//! What they hold is always read from inside, with busybox.

mod conformance;
mod devcontainers;
mod engines;
mod failures;
mod identity;
mod instances;
mod networks;
mod removal;
mod replacement;
#[cfg(feature = "fs")]
mod requests;
#[cfg(feature = "fs")]
mod socket;
mod testbed;
#[cfg(feature = "fs")]
mod turns;
mod unchanged;
mod volumes;

use libtest_mimic::Trial;
pub(crate) use testbed::{Testbed, remove_images};

pub(crate) fn tests() -> Vec<Trial> {
    [
        instances::tests(),
        conformance::tests(),
        devcontainers::tests(),
        engines::tests(),
        failures::tests(),
        identity::tests(),
        networks::tests(),
        removal::tests(),
        #[cfg(feature = "fs")]
        requests::tests(),
        #[cfg(feature = "fs")]
        socket::tests(),
        replacement::tests(),
        #[cfg(feature = "fs")]
        turns::tests(),
        unchanged::tests(),
        volumes::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Makes a plan with one pair of the support table. `conformance` has the rest of its life.
pub(crate) fn run_pair(resource_type: &retake::ResourceType, strategy: &retake::SandboxStrategy) {
    let testbed = Testbed::new(
        "echo {} > .devcontainer.json; docker create --name $N-it -v $N-it:/data -l devcontainer.local_folder=$PWD \
         -l com.docker.compose.project=$N-it -l com.docker.compose.oneoff=False $IMAGE",
    );
    let location =
        if *resource_type == retake::ResourceType::DevcontainerInstance { "." } else { "$N-it" };
    let plan = testbed.json(&format!(
        "retake plan new {resource_type}:{location} --strategy {strategy} --name p --json"
    ));
    assert_eq!(plan["sandboxes"][0]["strategy"], strategy.to_string());
    testbed.attempt("checkpoint", "").exits(i32::from(*strategy == retake::SandboxStrategy::None));
}
