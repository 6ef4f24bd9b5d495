//! A Django site and PostgreSQL, on a Debian image.

use std::thread;

use libtest_mimic::Trial;

use super::{Compose, assert_up_to_date, images, in_plan, in_real};
use crate::{
    containers::Testbed,
    support::{User, require_private_networks, word},
};

pub(super) fn tests() -> Vec<Trial> {
    tests![three_forks_work_at_once_and_two_are_merged, rows_are_saved_merged_and_brought_back]
}

/// The project's files, and then what `setup` starts of it.
pub(super) fn shop(compose: Compose, user: User, image: String, setup: &str) -> Testbed {
    let testbed = compose.testbed(user, vec![("STACK_IMAGE", image)], "");
    let fixture = word(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/shop/."));
    testbed.sh_as_root(&format!("cp -r {fixture} .; chown -R --reference $ROOT ."));
    testbed.sh(setup);
    in_real(&testbed, "db", "until pg_isready -qh 127.0.0.1; do sleep 0.1; done");
    testbed
}

/// A project whose files lie outside the project's folder, with the containers `$N-db`, which has the
/// table `item`, and `$N-it`.
pub(crate) fn database_and_box() -> Testbed {
    let testbed = shop(
        Compose::Current,
        User::current(),
        images::postgres(),
        r#"mkdir ../stack; mv * .gitignore ../stack; cd ../stack
        cat > docker-compose.override.yml <<-END
	services:
	  db: {container_name: $N-db, labels: {scene: $N}, healthcheck: {interval: 400ms}}
	  it: {container_name: $N-it, labels: {scene: $N}, image: $IMAGE, stop_signal: SIGKILL, volumes: ["files:/data"], depends_on: [db]}
	volumes: {files: {}}
	END
        $COMPOSE up -d db it"#,
    );
    in_real(
        &testbed,
        "db",
        &psql(
            "CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (1, 'old')",
        ),
    );
    testbed
}

/// The names in the table of [`database_and_box`].
pub(super) const ITEMS: &str = "SELECT string_agg(name, ' ' ORDER BY id) FROM item";

pub(super) fn psql(sql: &str) -> String {
    format!("PGPASSWORD=secret psql -XAtq -v ON_ERROR_STOP=1 -U shop -c {}", word(sql))
}

/// What an agent does in a fork: a migration that adds an item, the tests, and a look at the page.
fn work(name: &str) -> String {
    format!(
        r#"mkdir -p {name}/migrations; touch {name}/__init__.py {name}/migrations/__init__.py
        printf '%s\n' 'from django.db import migrations' 'class Migration(migrations.Migration):' \
            '    dependencies = [("shop", "0001_initial")]' \
            "    operations = [migrations.RunSQL(\"CREATE TABLE {name}_stock (n int); INSERT INTO shop_item VALUES ('{name}', 3)\")]" > {name}/migrations/0001_initial.py
        $COMPOSE exec -T web sh -ec 'python3 -B manage.py migrate; python3 -B manage.py test' >&2
        curl -sS localhost:$PORT"#
    )
}

fn three_forks_work_at_once_and_two_are_merged() {
    let testbed = shop(Compose::First, User::Ordinary, images::debian(), "$COMPOSE up -d");
    require_private_networks(&testbed);
    testbed.configure_git();
    in_real(&testbed, "web", "python3 manage.py migrate");
    testbed.sh("git init -q; git add .; git commit -qm start
        retake plan new . compose:. --network private --name p
        for fork in figs jam rice; do retake plan fork p --name $fork; done");
    let forks = ["figs", "jam", "rice"].map(|fork| {
        let script = format!("retake plan exec {fork} -- sh -ec {}", word(&work(fork)));
        let mut command = testbed.command(&script);
        thread::spawn(move || crate::support::capture(&mut command, &script).exits(0).stdout)
    });
    let pages = forks.map(|fork| fork.join().unwrap());
    assert_eq!(pages, ["figs=3 milk=1 tea=2", "jam=3 milk=1 tea=2", "milk=1 rice=3 tea=2"]);

    testbed.sh("retake plan apply figs --into p; retake plan discard rice");
    // Both have changed the schema, so the second migration runs again on top of the first.
    testbed.run("retake plan apply jam --into p").exits(3).says("databases/db/shop");
    testbed.sh("retake plan resolve jam --from p --prefer original -- databases
        retake plan exec jam --in web -- python3 -B manage.py migrate; retake plan apply jam --into p");
    let page = "curl -sS --retry 20 --retry-all-errors localhost:$PORT";
    assert_eq!(
        [testbed.exec(page), testbed.sh(page)],
        ["figs=3 jam=3 milk=1 tea=2", "milk=1 tea=2"]
    );
    testbed.plan("apply", "--check '$COMPOSE exec -T web python3 -B manage.py test'");
    assert_eq!(testbed.sh(page), "figs=3 jam=3 milk=1 tea=2");
    in_real(&testbed, "web", "python3 -B manage.py migrate --check");
    assert_up_to_date(&testbed);
    testbed.plan("revert", "");
    assert_eq!([testbed.sh(page), testbed.sh("git status --short")], ["milk=1 tea=2", ""]);
    assert_up_to_date(&testbed);
}

fn rows_are_saved_merged_and_brought_back() {
    let testbed = shop(Compose::Current, User::current(), images::postgres(), "$COMPOSE up -d db");
    let real = |sql: &str| in_real(&testbed, "db", &psql(sql));
    let cloned = |sql: &str| in_plan(&testbed, "p", "db", &psql(sql));
    let items = "SELECT string_agg(name, ' ' ORDER BY id) FROM item";
    real(
        "CREATE TABLE item (id serial PRIMARY KEY, name text); INSERT INTO item (name) VALUES ('a'), ('b'), ('c')",
    );
    let plan = testbed.json("retake plan new compose:. --name p --json");

    // This rewrites files and no row.
    cloned("VACUUM FULL");
    testbed.run("retake plan log p").says("(no changes)");
    assert_eq!(testbed.diff(), [""; 0]);

    cloned("UPDATE item SET name = 'clone' WHERE id = 1");
    assert_eq!(testbed.diff(), ["modified databases/db/shop/item"]);
    testbed.run("retake plan diff p --patch").says("'clone'");
    let worked = testbed.checkpoint();
    cloned("DROP TABLE item; CREATE ROLE intruder");
    testbed.plan("rollback", &worked);
    assert_eq!([cloned(items), cloned(r"\du intruder")], ["clone b c", ""]);

    real("UPDATE item SET name = 'real' WHERE id < 3");
    testbed.attempt("apply", "").exits(3).says("databases/db/shop/item");
    testbed.plan("apply", "--prefer sandbox");
    assert_eq!(real(items), "clone real c");
    testbed.plan("revert", "");
    assert_eq!(real(items), "real real c");
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");

    testbed.sh("retake plan new compose:. --in-place --name p; $COMPOSE down -v");
    testbed.plan("rollback", "base");
    assert_eq!(
        real(&format!("INSERT INTO item (name) VALUES ('d'); {items} WHERE id < 5")),
        "real real c d"
    );

    // The environment no longer has the password, so it takes one from config.
    real("ALTER ROLE shop PASSWORD 'a b:c@'");
    testbed.attempt("checkpoint", "").says("logins.db");
    testbed.sh(r#"retake plan purge p --yes
        printf '[[resource]]\nlocation = "compose:."\nlogins.db = "shop:a b:c@"\n' > retake.toml
        retake plan new --in-place --name p"#);
    in_real(&testbed, "db", &psql("DELETE FROM item").replace("secret", "'a b:c@'"));
    assert_eq!(testbed.diff(), ["modified databases/db/shop/item"]);
}
