//! Taking back a turn in each kind of resource, while the user's changes to it stay.

use libtest_mimic::Trial;

use super::{Session, hooked, words};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
use crate::support::{World, text};

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![a_second_directory_goes_back_too],
        #[cfg(feature = "sqlite")]
        tests![
            rows_in_sqlite,
            a_migration_in_sqlite,
            a_kept_row_in_sqlite,
            a_row_is_not_selected_across_a_migration
        ],
        #[cfg(feature = "postgres")]
        tests![rows_in_postgres, a_migration_in_postgres, a_kept_row_in_postgres],
        #[cfg(feature = "container")]
        tests![a_container_and_a_volume, a_volume_that_a_turn_has_removed],
        #[cfg(all(feature = "git", feature = "db", feature = "container"))]
        tests![a_compose_project],
    ];
    groups.into_iter().flatten().collect()
}

/// A script that writes a config with the project's files and `locations`.
pub(super) fn config(locations: &str) -> String {
    format!(r#"printf '[[resource]]\nlocation = "%s"\n' . {locations} > retake.toml"#)
}

fn a_second_directory_goes_back_too() {
    let world = hooked(&format!("mkdir ../assets; {}", config("../assets")));
    Session::claude(&world, "a").turn("Go", &["sed -i 2s/.*/two/ f; touch ../assets/made"]);
    world.sh("touch ../assets/mine; retake undo --turn");
    assert_eq!([words(&world), world.sh("ls ../assets")], ["", "mine"]);
}

/// A hooked project with a database, and the command that runs SQL in it.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(super) struct Database {
    pub(super) world: World,
    client: String,
}

#[cfg(any(feature = "sqlite", feature = "postgres"))]
impl Database {
    fn new(client: String, location: &str) -> Self {
        let seed = "create table t (id int primary key, v text);
            insert into t values (1, 'a'), (2, 'b'), (3, 'c')";
        Self { world: hooked(&format!("{client} \"{seed}\"\n{}", config(location))), client }
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn sqlite() -> Self {
        crate::support::require_program("sqlite3");
        Self::new("sqlite3 app.db".to_owned(), "app.db")
    }

    #[cfg(feature = "postgres")]
    fn postgres() -> Self {
        use crate::support::postgres::{client_path, new_database};
        let url = new_database(false);
        Self::new(format!("PATH={} psql -XAtq '{url}' -c", client_path()), &format!("'{url}'"))
    }

    pub(super) fn sql(&self, sql: &str) -> String {
        format!("{} \"{sql}\"", self.client)
    }

    pub(super) fn rows(&self) -> String {
        self.world.sh(&self.sql("select * from t order by id")).replace('\n', " ")
    }

    fn rows_go_back(&self) {
        let world = &self.world;
        let claude = Session::claude(world, "a");
        claude.prompt("Change the rows");
        claude.bash(&self.sql("update t set v = 'agent' where id = 1; delete from t where id = 3"));
        world.sh(&self.sql("update t set v = 'mine' where id = 2"));
        claude.bash(&(self.sql("insert into t values (4, 'agent')") + "; sed -i 2s/.*/two/ f"));
        claude.stop();
        world.sh(&self.sql("insert into t values (5, 'mine')"));

        let turn = world.json("retake diff --turn --json --patch");
        let table = turn["changes"].as_array().unwrap().iter().find(|it| it["rows"].is_object());
        let rows = table.unwrap()["changed_rows"].as_array().unwrap();
        assert_eq!(rows.len(), 3, "{turn}");
        world.sh("retake undo --turn");
        assert_eq!([self.rows(), words(world)], ["1|a 2|mine 3|c 5|mine", ""]);
        world.sh("retake redo");
        assert_eq!([self.rows(), words(world)], ["1|agent 2|mine 4|agent 5|mine", "two"]);

        let deleted = rows.iter().find(|row| row["new"].is_null()).unwrap();
        assert_eq!(deleted["old"][1]["column"], "v");
        let prompt = text(&world.json("retake log --json")["turns"][0]["checkpoint_id"]);
        world.sh(&format!("retake revert {prompt} --select {}", text(&deleted["id"])));
        assert_eq!([self.rows(), words(world)], ["1|agent 2|mine 3|c 4|agent 5|mine", "two"]);
    }

    /// `counter` defines a key that counts by itself.
    fn a_kept_row_keeps_its_id_taken(&self, counter: &str) {
        self.world.sh(&self.sql(&format!("create table c (id {counter}, v text)")));
        let insert = self.sql("insert into c (v) values ('new')");
        Session::claude(&self.world, "a").turn("Add a row", &[&insert]);
        self.world.sh(&self.sql("update c set v = 'mine'"));
        self.world.run("retake undo --turn --prefer original").exits(0).says("is not taken back");
        self.world.sh(&insert);
        assert_eq!(self.world.sh(&self.sql("select * from c order by id")), "1|mine\n2|new");
    }

    fn a_migration_goes_back(&self) {
        let migration = self.sql("alter table t add w text; create table u (id int primary key)");
        Session::claude(&self.world, "a").turn("Migrate", &[&migration, "touch migration.sql"]);
        self.world.sh(&self.sql("insert into t values (4, 'mine', 'mine')"));
        self.world.run("retake undo --turn").exits(3);
        self.world.run("retake undo --turn --prefer original").exits(3).says("backwards");
        let overwriting = self.world.run("retake undo --turn --prefer sandbox --dry-run");
        overwriting.exits(0).says("is overwritten, and may be yours");

        self.world.sh(&self.sql("delete from t where id = 4"));
        self.world.sh("test -e migration.sql; sed -i 2s/.*/mine/ f; retake undo --turn");
        assert_eq!([self.rows(), words(&self.world)], ["1|a 2|b 3|c", "mine"]);
        self.world.run(&self.sql("select * from u")).exits(1);
    }
}

#[cfg(feature = "sqlite")]
fn rows_in_sqlite() {
    Database::sqlite().rows_go_back();
}

#[cfg(feature = "sqlite")]
fn a_kept_row_in_sqlite() {
    Database::sqlite().a_kept_row_keeps_its_id_taken("integer primary key autoincrement");
}

#[cfg(feature = "postgres")]
fn a_kept_row_in_postgres() {
    Database::postgres().a_kept_row_keeps_its_id_taken("serial primary key");
}

#[cfg(feature = "sqlite")]
fn a_row_is_not_selected_across_a_migration() {
    let database = Database::sqlite();
    let world = &database.world;
    world.sh(&database.sql("create table u (id int primary key)"));
    world.sh("retake checkpoint -m before");
    world.sh(&database.sql("update t set v = 'new' where id < 3; insert into u values (1)"));
    let diff = world.json("retake checkpoint -m rows >&2; retake show rows --json --patch");
    let select = format!(
        "retake revert rows --select {}",
        text(&diff["changes"][0]["changed_rows"][0]["id"])
    );
    world.sh(&database.sql("alter table t add w text"));
    world.run(&select).exits(3).says("changed its definition");
    world.sh(&database.sql("alter table t drop w"));
    world.sh(&select);
    assert_eq!(
        [database.rows(), world.sh(&database.sql("select * from u"))],
        ["1|a 2|new 3|c", "1"]
    );
}

#[cfg(feature = "sqlite")]
fn a_migration_in_sqlite() {
    Database::sqlite().a_migration_goes_back();
}

#[cfg(feature = "postgres")]
fn rows_in_postgres() {
    Database::postgres().rows_go_back();
}

#[cfg(feature = "postgres")]
fn a_migration_in_postgres() {
    Database::postgres().a_migration_goes_back();
}

#[cfg(feature = "container")]
fn a_container_and_a_volume() {
    let testbed = crate::containers::Testbed::new(&format!(
        "$RUN --name $N-it $IMAGE; $RUN --name $N-user -v $N-data:/data $IMAGE; {}; retake hook install claude",
        config("container:$N-it volume:$N-data")
    ));
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Install");
    let make = |name: &str| {
        format!("docker exec $N-it mkdir -p /opt/{name}; docker exec $N-user mkdir /data/{name}")
    };
    claude.bash(&make("one"));
    testbed.sh(&make("mine"));
    claude.bash(&make("two"));
    claude.stop();
    let listing = "echo $(docker exec $N-it ls /opt) + $(docker exec $N-user ls /data)";
    testbed.sh("retake undo --turn --disconnect");
    assert_eq!(testbed.sh(listing), "mine + mine seed");
    testbed.sh("retake redo --disconnect");
    assert_eq!(testbed.sh(listing), "mine one two + mine one seed two");
}

#[cfg(feature = "container")]
fn a_volume_that_a_turn_has_removed() {
    let testbed = crate::containers::Testbed::new(&format!(
        "docker run --rm -v $N-data:/data $IMAGE true; {}; retake hook install claude",
        config("volume:$N-data")
    ));
    let inside = |command: &str| format!("docker run --rm -v $N-data:/data $IMAGE {command}");
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Tidy up");
    claude.bash(&inside("touch /data/one"));
    testbed.sh(&inside("touch /data/mine"));
    claude.bash("docker volume rm $N-data");
    claude.stop();
    testbed.run("retake diff --turn").exits(0).says("the volume itself");
    testbed.sh("retake undo --turn; retake checkpoint -m back");
    assert_eq!(testbed.sh(&inside("ls /data | xargs")), "mine seed");

    // The step that has made it again cannot go while later work is in it.
    testbed.sh(&format!(
        "docker volume rm $N-data; retake checkpoint; {}; retake checkpoint -m made",
        inside("true")
    ));
    testbed.sh(&inside("touch /data/later"));
    testbed.run("retake revert made").exits(3).says("one side removed or made the volume");
}

#[cfg(all(feature = "git", feature = "db", feature = "container"))]
fn a_compose_project() {
    let testbed = crate::compose::Compose::Current.pair();
    testbed.sh(&format!("{}; retake hook install claude", config("compose:.")));
    let claude = Session::claude(&testbed, "a");
    claude.prompt("Install");
    claude.bash("$COMPOSE exec -T store touch /data/one /etc/one");
    testbed.sh("$COMPOSE exec -T store touch /data/mine /etc/mine");
    claude.bash("$COMPOSE exec -T store touch /data/two; touch made");
    claude.stop();
    let listing =
        "$COMPOSE exec -T store sh -c 'ls /data; ls /etc | grep -xE \"one|mine\"' | xargs";
    testbed.sh("retake undo --turn; test ! -e made");
    assert_eq!(testbed.sh(listing), "mine seed mine");
    testbed.sh("retake redo; test -e made");
    assert_eq!(testbed.sh(listing), "mine one seed two mine one");
}
