//! `repair`, from what the store holds itself.

use libtest_mimic::Trial;

use crate::support::{AFTER_WRITING, Disk, User, World, killed_at};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_sound_store_needs_nothing,
        a_lost_catalog_comes_back_with_its_last_write,
        a_repair_that_is_killed_can_be_run_again,
        a_torn_copy_gives_all_but_its_last_write,
        without_a_copy_nothing_is_changed,
        the_copy_keeps_nothing_that_gc_has_erased,
        a_lost_index_is_rebuilt_from_the_packs,
        records_after_damage_are_found_and_the_rest_is_named,
        reflinked_files_are_found_without_headers,
    ]
}

const SAVED: &str = "echo precious > f; head -c 700000 /dev/urandom > large; cp large $ROOT
                     retake checkpoint -m keep; echo later > f; retake checkpoint -m later";
const RESTORE: &str =
    "rm f large; retake gc >&2; retake rollback keep >&2; cmp large $ROOT/large; cat f";

fn a_sound_store_needs_nothing() {
    let world = World::with("");
    assert_eq!(world.sh("retake repair"), "Nothing needs mending. Checked 0 checkpoints.");
    world.sh(SAVED);
    assert_eq!(world.sh("retake repair"), "Nothing needs mending. Checked 2 checkpoints.");
}

fn a_lost_catalog_comes_back_with_its_last_write() {
    let world = World::with(&format!(
        "mkdir $ROOT/other; retake plan new $ROOT/other --name gone; cp -a $RETAKE_HOME $ROOT/old
         retake run $ROOT/other --apply -- touch made; retake plan purge gone --yes; {SAVED}"
    ));
    for loss in [
        "rm catalog.db*",
        ": > catalog.db",
        "rm catalog.db*; head -c 9000 /dev/urandom > catalog.db",
        "rm catalog.db*; cp $ROOT/old/catalog.db* .",
    ] {
        let before = world.sh("retake plan list --json; retake log --json");
        world.sh(&format!("cd $RETAKE_HOME; {loss}"));
        world.run("retake log").exits(1).says("retake repair");
        assert_eq!(world.json("retake repair --json")["restored_catalog"], true, "{loss}");
        assert_eq!(world.sh("retake plan list --json; retake log --json"), before, "{loss}");
        assert_eq!(world.sh(RESTORE), "precious");
    }
}

fn a_repair_that_is_killed_can_be_run_again() {
    let world = World::with(SAVED);
    for step in 1.. {
        world.sh("cd $RETAKE_HOME; rm -f catalog.db* store/index.db*; echo broken | tee catalog.db store/index.db");
        let killed = world.run(&format!("RETAKE_FAULT=kill:{step} retake repair"));
        assert_eq!(world.json("retake repair --json")["ok"], true, "{killed}");
        assert_eq!(world.sh("retake cat keep f; retake cat later f"), "precious\nlater");
        if killed.code == Some(0) {
            return assert!(step > 8);
        }
    }
}

fn a_torn_copy_gives_all_but_its_last_write() {
    let world = World::with(SAVED);
    // The copy must also have an operation that was cut short, or that would never be taken back.
    killed_at(&world, AFTER_WRITING, "rollback keep");
    world.sh("rm $RETAKE_HOME/catalog.db*; retake repair");
    assert_eq!(world.sh("retake log >&2; cat f"), "later");

    world.sh("echo last > f; retake checkpoint -m last; cd $RETAKE_HOME; rm catalog.db*; truncate -s -9 backup/catalog");
    world.run("retake repair").exits(0).says("The copy lacks the last 1 of the catalog's writes");
    world.run("retake cat last f").exits(1);
    assert_eq!(world.sh(RESTORE), "precious");
}

fn without_a_copy_nothing_is_changed() {
    let world = World::with(&format!("{SAVED}; cd $RETAKE_HOME; rm -r backup catalog.db"));
    let list = "cd $RETAKE_HOME; cksum catalog.db* store/packs/*";
    let before = world.sh(list);
    world.run("retake repair").exits(1).says("has no copy of it").says("Nothing was changed");
    assert_eq!(world.sh(list), before);
}

fn the_copy_keeps_nothing_that_gc_has_erased() {
    let world = World::with("retake plan new --name p; retake plan checkpoint p -m confidential");
    world.sh(
        "grep -q confidential $RETAKE_HOME/backup/catalog; retake plan purge p --yes; retake gc",
    );
    world.run("grep -r confidential $RETAKE_HOME").exits(1);
}

fn a_lost_index_is_rebuilt_from_the_packs() {
    let world = World::with(SAVED);
    for loss in ["rm index.db*", "rm index.db*; head -c 9000 /dev/urandom > index.db"] {
        world.sh(&format!("cd $RETAKE_HOME/store; {loss}"));
        world.run("retake verify").exits(1).says("retake repair");
        world.run("retake repair").exits(0).says("in the packs that the index had lost");
        assert_eq!(world.sh(RESTORE), "precious");
    }
}

fn records_after_damage_are_found_and_the_rest_is_named() {
    let world = World::with(
        "head -c 50000 /dev/urandom > f; retake checkpoint -m first; echo sound > f; retake checkpoint -m second
         cd $RETAKE_HOME/store; rm index.db*; dd if=/dev/zero of=$(ls packs/*) bs=100 count=9 conv=notrunc",
    );
    let failed = world.run("retake repair --json").exits(1).json();
    assert_eq!(failed["error"]["kind"], "damaged");
    let first = world.json("retake log --json")["checkpoints"][0]["id"].clone();
    let damage = failed["damage"].as_array().unwrap();
    assert_eq!(Vec::from_iter(damage.iter().map(|it| &it["checkpoint_id"])), [&first]);
    assert_eq!(world.sh("retake cat second f"), "sound");
}

fn reflinked_files_are_found_without_headers() {
    let world = World::new(User::Root, Some(Disk::Btrfs));
    world.sh(
        "random() { head -c $1 /dev/urandom; }
         random 5000001 > odd; random 4194304 > aligned; { random 4200000; head -c 2496 /dev/zero; } > archive
         { random 3000000; head -c 1000000 /dev/zero; random 2000000; } > holes
         retake checkpoint -m keep; oracle > $ROOT/expected; rm * $RETAKE_HOME/store/index.db*",
    );
    assert_eq!(world.json("retake repair --json")["ok"], true);
    world.sh("retake gc; retake rollback keep; oracle | cmp - $ROOT/expected");
}
