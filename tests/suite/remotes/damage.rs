//! Damage on a remote, and a store that is mended from one.

use libtest_mimic::Trial;

use super::{ON_B, own_file, pulled_file, world_with};
use crate::support::{World, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        damaged_content_is_named_and_a_push_mends_it,
        a_damaged_manifest_harms_no_other_plan,
        a_remote_without_its_key_is_not_set_up_again,
        repair_fetches_what_the_store_has_lost,
        a_damaged_claim_stops_a_collection_and_is_named,
    ]
}

const PUSHED: &str =
    "head -c 400000 /dev/urandom > f; retake plan new --name p; retake plan push p";

fn flip(file: &str, offset: u32) -> String {
    format!("printf DAMAGE | dd of=$(ls {file}) bs=1 seek={offset} conv=notrunc 2>/dev/null")
}

fn damaged_content_is_named_and_a_push_mends_it() {
    let bundle = "$ROOT/remote/bundles/*";
    // A push notices by itself what a listing shows.
    for (damage, option) in [
        (flip(bundle, 300_000), "--rehash"),
        (flip(bundle, 40), "--rehash"),
        (flip(bundle, 0), "--rehash"),
        (format!("truncate -s 200000 {bundle}"), ""),
        (format!("truncate -s 0 {bundle}"), ""),
        (format!("rm {bundle}"), ""),
    ] {
        let world = world_with(&format!("{PUSHED}; {damage}"));
        let id = text(&world.json("retake plan show p --json")["id"]);
        world
            .run(&format!("{ON_B}; retake plan pull p --at there"))
            .exits(1)
            .says("missing or unreadable");
        assert_eq!(
            world.sh(&format!("{ON_B}; retake verify >&2; ls -d there 2>/dev/null || true")),
            ""
        );
        let found = world.run(&format!("{ON_B}; retake remote verify --json")).exits(1).json();
        assert_eq!(found["damage"][0]["plan_id"], id, "{damage}");
        // A collection reads the tables and the trees, and not every chunk.
        if !damage.contains("seek=300000") {
            world.run(&format!("{ON_B}; retake remote gc")).exits(1).says("Nothing was collected");
        }

        world.sh(&format!("retake plan push p {option}; retake remote verify; retake remote gc"));
        assert_eq!(
            world.json("retake remote verify --json")["damaged_files"],
            serde_json::json!([]),
            "{damage}"
        );
        assert_eq!(pulled_file(&world, "p"), own_file(&world, "p"), "{damage}");
    }
}

fn a_damaged_manifest_harms_no_other_plan() {
    let world = world_with(PUSHED);
    let id = text(&world.json("retake plan show p --json")["id"]);
    world.sh(&format!(
        "retake plan fork p --name q; retake plan push q; {}",
        flip(&format!("$ROOT/remote/plans/{id}/*"), 50)
    ));
    world.run("retake remote list").exits(0).says("damaged");
    world.run("retake remote verify").exits(1).says("its manifest cannot be read");
    world
        .run(&format!("{ON_B}; retake plan pull {id} --at there"))
        .exits(1)
        .says("its manifest cannot be read");
    assert_eq!(pulled_file(&world, "q"), own_file(&world, "q"));
    world.run("retake remote gc").exits(1).says(&format!("--forget {id}"));
    world.sh(&format!("retake remote gc --forget {id} --yes; retake remote verify"));
}

fn a_remote_without_its_key_is_not_set_up_again() {
    let world = world_with(&format!("{PUSHED}; rm $ROOT/remote/keys/*"));
    world.run("retake plan push p").exits(1).says("it has plans, and no key");
    assert_eq!(world.sh("ls $ROOT/remote/keys"), "");
}

fn mended(world: &World, damage: &str, arguments: &str) -> serde_json::Value {
    world.sh(&format!("cd $RETAKE_HOME/store; {damage}"));
    world.run(&format!("RETAKE_REMOTE_URL= retake repair --json {arguments}")).json()
}

fn repair_fetches_what_the_store_has_lost() {
    let world = world_with(PUSHED);
    let flipped = mended(&world, &flip("packs/*", 200_000), "");
    assert_eq!((flipped["ok"] == true, flipped["fetched_objects"].as_u64()), (true, Some(1)));
    assert_eq!(mended(&world, "rm packs/*", "")["ok"], true);
    world.sh("retake gc; retake plan export p base $ROOT/out; cmp f $ROOT/out/f");

    world.sh("retake plan exec p -m unpushed -- sh -c 'echo new > g'");
    let unreachable = mended(&world, "rm packs/*", "file://$ROOT/absent");
    assert!(text(&unreachable["notes"][0]).contains("there is no directory"), "{unreachable}");
    let partly = mended(&world, "true", "file://$ROOT/remote");
    let unpushed = world.json("retake plan show p --json")["head_checkpoint_id"].clone();
    let damage = partly["damage"].as_array().unwrap();
    assert_eq!(Vec::from_iter(damage.iter().map(|it| &it["checkpoint_id"])), [&unpushed]);
}

fn a_damaged_claim_stops_a_collection_and_is_named() {
    let world = world_with(PUSHED);
    world
        .run("cd $ROOT/remote; mkdir -p claims; echo junk > claims/0123456789ab; retake remote gc --yes")
        .exits(1)
        .says("Delete that file");
    world.sh("rm $ROOT/remote/claims/*; retake remote gc --yes");
    assert_eq!(pulled_file(&world, "p"), own_file(&world, "p"));
}
