//! Forks that merge into their parents, updates, conflicts that are settled one by one, and checks.

mod check;
mod into_parent;
mod listing;
mod resolve;
mod update;

use libtest_mimic::Trial;

use crate::support::{Disk, User, World, require_program, test};

pub(crate) fn tests() -> Vec<Trial> {
    let groups =
        [check::tests(), into_parent::tests(), listing::tests(), resolve::tests(), update::tests()];
    groups.into_iter().flatten().collect()
}

const STRATEGIES: [&str; 5] =
    ["copy_on_write", "filesystem_copy", "git_worktree", "overlay", "snapshot"];

/// `run` once for each strategy of a checkout. The world has the plan `p` of a repository with the
/// file `lines`, which holds the numbers 1 to 9.
fn for_each_strategy(name: &str, run: fn(World)) -> Vec<Trial> {
    let with_strategy = |strategy: &'static str| {
        test(&format!("subplans::{strategy}::{name}"), move || {
            let world = match strategy {
                "copy_on_write" => World::new(User::Ordinary, Some(Disk::Btrfs)),
                _ => World::new(User::Ordinary, None),
            };
            world.require("confinement");
            world.configure_git();
            world.sh(&format!(
                "seq 9 > lines; git init -q -b main; git add .; git commit -qm start
                 retake plan new --name p --strategy {strategy}"
            ));
            run(world);
        })
    };
    STRATEGIES.map(with_strategy).into()
}

/// A world whose plan `p` has a SQLite and a PostgreSQL database, called `lite` and `server`. Each
/// has the table `item` with the rows 1 to 3. `both PLAN SQL` runs a statement in the two sandboxes
/// of a plan, and `real SQL` in the two originals.
fn with_databases() -> (World, String) {
    require_program("sqlite3");
    let url = crate::support::postgres::new_database(false);
    let functions = format!(
        r#"real() {{ sqlite3 lite "$1"; psql -XAtq {url} -c "$1"; }}
           both() {{ sqlite3 $(retake plan path $1 lite) "$2"; psql -XAtq $(retake plan path $1 server) -c "$2"; }}
        "#
    );
    let world = World::with(&format!(
        r#"{functions}
        real "CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (1, 'a'), (2, 'b'), (3, 'c')"
        printf '[[resource]]\nlocation = "lite"\n[[resource]]\nlocation = "%s"\nname = "server"\n' {url} > retake.toml
        retake plan new --name p"#
    ));
    (world, functions)
}
