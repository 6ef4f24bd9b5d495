//! A catalog that has been lost is never taken for an empty one.

use libtest_mimic::Trial;

use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_missing_or_empty_catalog_is_an_error_and_nothing_is_collected,
        an_older_catalog_is_used_only_on_the_user_s_word
    ]
}

const SAVED: &str = "echo precious > f; retake checkpoint -m keep; cp -a $RETAKE_HOME $ROOT/backup";

fn packs(world: &World) -> String {
    world.sh("cat $RETAKE_HOME/store/packs/* | cksum")
}

fn a_missing_or_empty_catalog_is_an_error_and_nothing_is_collected() {
    for loss in [": > catalog.db", "rm catalog.db", "rm catalog.db*", "rm catalog.db-wal"] {
        let world = World::with(SAVED);
        let before = packs(&world);
        world.sh(&format!("cd $RETAKE_HOME; {loss}"));
        for command in ["verify", "gc", "checkpoint", "plan list"] {
            world.run(&format!("retake {command}")).exits(1).says("catalog.db");
        }
        assert_eq!(packs(&world), before, "{loss}");
        world.sh("rm -f $RETAKE_HOME/catalog.db*; cp $ROOT/backup/catalog.db* $RETAKE_HOME");
        assert_eq!(world.sh("rm f; retake gc >&2; retake rollback keep >&2; cat f"), "precious");
    }
}

fn an_older_catalog_is_used_only_on_the_user_s_word() {
    let world = World::with(&format!("{SAVED}; echo later > f; retake checkpoint -m later"));
    let before = packs(&world);
    world.sh("rm $RETAKE_HOME/catalog.db*; cp $ROOT/backup/catalog.db* $RETAKE_HOME");
    world.run("retake gc").exits(1).says("older than the store").says("locks/catalog-writes");
    assert_eq!(packs(&world), before);
    assert_eq!(
        world.sh("rm $RETAKE_HOME/locks/catalog-writes; retake rollback keep >&2; cat f"),
        "precious"
    );
}
