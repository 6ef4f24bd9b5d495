//! What the support table lists is true in this build: it works, or says what is lacking.

use libtest_mimic::Trial;
use retake::{ResourceType, SUPPORT_TABLE, SandboxStrategy};
use serde_json::json;

use crate::support::{Disk, World, changes, text};

pub(crate) fn tests() -> Vec<Trial> {
    tests![
        every_listed_pair_runs_or_names_what_is_lacking,
        container_names_are_in_the_enums_and_the_table
    ]
}

fn every_listed_pair_runs_or_names_what_is_lacking() {
    for row in SUPPORT_TABLE {
        for strategy in row.strategies {
            let (world, resource_type) = (World::with(""), &row.resource_type);
            #[cfg(feature = "container")]
            if ["container", "compose"].iter().any(|it| resource_type.to_string().contains(it)) {
                crate::containers::run_pair(resource_type, strategy);
                continue;
            }
            let location = match resource_type {
                ResourceType::Sqlite => {
                    rusqlite::Connection::open(world.project.join("db"))
                        .unwrap()
                        .execute_batch("CREATE TABLE t (a)")
                        .unwrap();
                    "db"
                }
                ResourceType::GitCheckout => {
                    world.configure_git();
                    world.sh("git init -q");
                    "."
                }
                ResourceType::FsMount => {
                    world.mount(Disk::Btrfs, &world.project);
                    "."
                }
                #[cfg(feature = "postgres")]
                ResourceType::Postgres => &crate::support::postgres::new_database(false),
                ResourceType::FsDirectory | ResourceType::DevcontainerInstance => ".",
                _ => "retake-test-nothing",
            };
            let made = world.run(&format!(
                "retake plan new {resource_type}:{location} --strategy {strategy} --name p --json"
            ));
            let result = made.json();
            if made.code != Some(0) {
                assert_eq!(result["error"]["kind"], "unavailable", "{made}");
                let message = text(&result["error"]["message"]);
                let lacks = ["feature", "reflink", "namespace", "mount the overlay"];
                assert!(lacks.iter().any(|lack| message.contains(lack)), "{made}");
                continue;
            }
            assert_eq!(result["sandboxes"][0]["strategy"], strategy.to_string());
            if *strategy == SandboxStrategy::None {
                for verb in ["checkpoint p", "rollback p base", "diff p"] {
                    assert_eq!(
                        world.run(&format!("retake plan {verb} --json")).exits(1).json()["error"]["kind"],
                        "unsupported"
                    );
                }
                continue;
            }
            if matches!(resource_type, ResourceType::Sqlite | ResourceType::Postgres) {
                world.sh("retake plan sql p 'CREATE TABLE kept (a int)'; retake plan checkpoint p -m kept
                          retake plan sql p 'CREATE TABLE dropped (a int)'; retake plan rollback p kept --yes");
                assert_eq!(changes(&world.json("retake plan apply p --json")), ["added kept"]);
                continue;
            }
            world.sh("retake plan exec p -- touch kept; retake plan checkpoint p -m kept
                      retake plan exec p -- touch dropped; retake plan rollback p kept");
            assert_eq!(
                changes(&world.json("retake plan apply p --json")),
                ["added kept"],
                "{resource_type} {strategy}"
            );
            assert_eq!(world.sh("ls"), "kept");
        }
    }
}

fn container_names_are_in_the_enums_and_the_table() {
    let row = |name: &str| json!(name.parse::<ResourceType>().unwrap().strategies());
    assert_eq!(row("container-instance"), json!(["snapshot", "none"]));
    assert_eq!(row("container-volume"), json!(["snapshot", "none"]));
    assert_eq!(row("devcontainer-instance"), json!(["container_snapshot", "snapshot", "none"]));
    assert_eq!(SandboxStrategy::ALL.len(), 8);
    assert!(ResourceType::ALL.iter().eq(SUPPORT_TABLE.iter().map(|row| &row.resource_type)));
    assert!(
        SandboxStrategy::ALL
            .iter()
            .all(|strategy| SUPPORT_TABLE.iter().any(|row| row.strategies.contains(strategy)))
    );
}
