//! `--hide`.

use libtest_mimic::Trial;

use super::{diff, exec, for_both_users, inside, world_with_plan};
use crate::support::{User, World};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = for_both_users![
        secrets_are_unreadable_and_never_a_change,
        the_directory_of_a_secret_stays_where_it_is
    ];
    tests.extend(tests![config_may_name_what_is_absent_and_a_flag_may_not]);
    tests
}

const SECRETS: &str = "mkdir ~/.ssh keys; echo secret | tee .env keys/k ~/.ssh/id ~/.netrc";
const HIDE: &str = "--hide .env --hide keys --hide ~/.ssh --hide=~/.netrc";

fn secrets_are_unreadable_and_never_a_change(user: User) {
    for flags in ["", "--in-place", "--strategy overlay", "--outside capture"] {
        let world = world_with_plan(user, SECRETS, &format!("{HIDE} {flags}"));
        let paths = "for p in .env keys/k; do echo $PWD/$p $RETAKE_RESOURCE_PROJECT/$p; done
                     for top in '' /.retake/machine /.retake/view; do echo $top$HOME/.ssh/id $top$HOME/.netrc $top$PWD/.env; done";
        assert_eq!(inside(&world, &format!("cat $({paths}) 2>/dev/null || true")), "", "{flags}");
        exec(&world, "cat .env").exits(1).says("Permission denied");

        inside(
            &world,
            "rm -rf .env keys ~/.ssh ~/.netrc 2>/dev/null || true; touch f; retake checkpoint -m inner",
        );
        assert_eq!(diff(&world), ["added f"], "{flags}");
        let inner = world.plan("diff", "base inner");
        assert_eq!(
            (inner["changes"].as_array().unwrap().len(), &inner["notes"]),
            (1, &serde_json::json!([]))
        );
        assert_eq!(world.sh("retake plan fork p inner --name fork >&2; retake plan exec fork -- cat .env || echo no"), "no");
        world.plan("apply", "");
        assert_eq!(
            world.sh("cat f .env keys/k ~/.ssh/id ~/.netrc | xargs"),
            "secret secret secret secret"
        );
    }
}

fn the_directory_of_a_secret_stays_where_it_is(user: User) {
    for flags in ["", "--in-place", "--strategy overlay", "--outside capture"] {
        let setup = "mkdir -p conf/prod; echo secret > conf/prod/key; touch conf/prod/other";
        let world = world_with_plan(user, setup, &format!("--hide conf/prod/key {flags}"));
        for rename in ["conf config", "conf/prod conf/live"] {
            exec(&world, &format!("mv {rename}")).exits(1).says("busy");
        }
        exec(&world, "cat conf/prod/key").exits(1).says("Permission denied");
        // Unlike `mv`, this works only within one mount.
        inside(&world, "ln conf/prod/other other; rm conf/prod/other; retake checkpoint");
        assert_eq!(diff(&world), ["deleted conf/prod/other", "added other"], "{flags}");
    }
}

fn config_may_name_what_is_absent_and_a_flag_may_not() {
    let world = World::with(&format!(
        r#"{SECRETS}; mkdir -p ~/.config/retake sub; echo 'sandbox.hide = ["~/.ssh", "~/.aws"]' > ~/.config/retake/config.toml
           echo 'sandbox.hide = ".env"' > retake.toml"#
    ));
    world.require("confinement");
    let hidden = world.json("cd sub; retake plan new .. --hide ../keys --json")["hide"].to_string();
    assert_eq!(
        hidden.replace(world.root.to_str().unwrap(), "~"),
        r#"["~/.ssh","~/project/.env","~/project/keys"]"#
    );
    world.run("retake plan new --hide .evn").exits(1).says("Only a path that exists can be hidden");
    world.run("RETAKE_SANDBOX_HIDE='*.pem' retake plan new").exits(2).says("takes no patterns");
    world.run("retake plan new --hide ~").exits(2).says("would hide the resource");
}
