//! `init`, and the hook's place in `.git/info/exclude`.

use libtest_mimic::Trial;
use serde_json::Value;

use super::terminal::Terminal;
use crate::support::{WITHOUT_AGENTS, World, text};

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            it_asks_before_it_writes,
            it_says_what_it_cannot_cover,
            the_hook_s_settings_stay_out_of_git,
            a_shared_settings_file_stays_in_git,
            a_frameworks_url_is_tidied_and_offered_once,
            a_host_in_the_query_counts_as_another_host,
        ],
        #[cfg(feature = "sqlite")]
        tests![it_finds_sqlite_files_and_later_adds_only_what_is_new],
        #[cfg(feature = "postgres")]
        tests![a_password_stays_in_its_variable, another_host_needs_a_yes_of_its_own],
        #[cfg(all(feature = "git", feature = "db", feature = "container"))]
        tests![it_finds_a_compose_project],
    ];
    groups.into_iter().flatten().collect()
}

/// The locations that the reply covers.
#[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), expect(dead_code))]
fn covered(reply: &Value) -> Vec<String> {
    let resources = reply["resources"].as_array().unwrap().iter();
    resources.filter(|it| it["problem"].is_null()).map(|it| text(&it["location"])).collect()
}

fn it_asks_before_it_writes() {
    let world = World::with("touch CLAUDE.md");
    world.require("confinement");
    let before = world.tree(".");
    world.run("retake init").exits(2).says("--yes");
    world.run("retake init --dry-run").exits(0).says("outside = \"capture\"").says("Claude Code");
    let terminal = Terminal::open(&world);
    terminal.enter(&format!("{WITHOUT_AGENTS}; retake init"));
    terminal.expect("Write that?");
    terminal.enter("n");
    terminal.expect("Nothing was changed");
    assert_eq!(world.tree("."), before);

    terminal.enter("clear; retake init");
    terminal.expect("Write that?");
    terminal.enter("y");
    terminal.expect("Install the hook for Claude Code?");
    terminal.enter("y");
    terminal.expect("shows what is covered");
    assert_eq!(world.json("retake status --json")["hooks"][0]["is_installed"], true);
}

fn it_says_what_it_cannot_cover() {
    let world = World::with("echo DATABASE_URL=mysql://localhost/shop > .env");
    world.run("retake init --dry-run").exits(0).says("leads to neither PostgreSQL nor SQLite");
    world.run("cd ~; retake init --yes").exits(2).says("holds more than one project");
    assert_eq!(world.sh("find ~ -name retake.toml"), "");
}

fn the_hook_s_settings_stay_out_of_git() {
    let world = World::with("git init -q; echo '# mine' > .git/info/exclude; retake checkpoint");
    for agent in ["claude", "codex", "gemini", "cursor", "copilot", "opencode"] {
        world.sh(&format!("retake hook install {agent}; retake rollback base"));
        assert_eq!(world.sh("git add -A; git ls-files"), "", "{agent}");
        world.sh(&format!("retake hook uninstall {agent}"));
        assert_eq!(world.sh("cat .git/info/exclude; ls -A"), "# mine\n.git", "{agent}");
    }
}

fn a_shared_settings_file_stays_in_git() {
    let world =
        World::with("git init -q; mkdir .gemini; echo {} > .gemini/settings.json; git add -A");
    world.run("retake hook install gemini").exits(0).says("git tracks");
    assert_eq!(world.sh("git ls-files"), ".gemini/settings.json");
}

#[cfg(feature = "sqlite")]
fn it_finds_sqlite_files_and_later_adds_only_what_is_new() {
    crate::support::require_program("sqlite3");
    let world = World::with(
        r#"mkdir data node_modules; echo text > notes.db
        for file in db.sqlite3 'data/a "b".db' node_modules/x.db by-url; do sqlite3 "$file" 'create table t (v)'; done
        echo 'DATABASE_URL=sqlite:///by-url' > .env"#,
    );
    let first = world.json("retake init --yes --json");
    assert_eq!(covered(&first), [".", "data/a \"b\".db", "db.sqlite3", "by-url"]);

    world.sh("echo '# mine' >> retake.toml; cp retake.toml $ROOT/before; cp db.sqlite3 new.db");
    let second = world.json("retake init --yes --json");
    assert_eq!(
        (covered(&second), &second["plan_id"]),
        (vec!["new.db".to_owned()], &first["plan_id"])
    );
    world.sh("head -c $(wc -c < $ROOT/before) retake.toml | cmp - $ROOT/before");
    world.sh("sqlite3 new.db 'insert into t values (1)'");
    world.run("retake status").exits(0).says("new.db/t");
    assert_eq!(world.json("retake init --yes --json")["text"], "");
}

#[cfg(feature = "postgres")]
fn a_password_stays_in_its_variable() {
    let url = crate::support::postgres::new_database(false);
    let (start, address) = url.split_once('@').unwrap();
    let (user, password) = start.rsplit_once(':').unwrap();
    let world = World::with(&format!(
        r#"printf '\357\273\277# Settings\r\nexport DATABASE_URL="%s"\r\n' '{url}' > .env"#
    ));
    assert_eq!(
        covered(&world.json("retake init --yes --json")),
        [".", &format!("{user}@{address}")]
    );
    let config = world.sh("cat retake.toml");
    assert!(config.contains("password_env = \"DATABASE_URL\""), "{config}");
    assert!(!config.contains(&format!(":{password}@")), "{config}");

    let psql = format!("PATH={} psql '{url}' -c", crate::support::postgres::client_path());
    world.sh(&format!("{psql} 'create table t ()'; retake undo"));
    world.run(&format!("{psql} 'table t'")).exits(1);
    // The variable may hold the password alone, and may be in the environment.
    let password = password.replace("%2F", "/").replace("%40", "@").replace("%3A", ":");
    world.sh(&format!("rm .env; DATABASE_URL='{password}' retake plan new"));
    assert_ne!(world.run("retake plan new").says("DATABASE_URL").code, Some(0));
}

/// Linux takes `0.0.0.0` to this machine, but retake does not count it as this machine.
#[cfg(feature = "postgres")]
fn another_host_needs_a_yes_of_its_own() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let world =
        World::with(&format!("echo DATABASE_URL=postgres://u:secret@0.0.0.0:{port}/d > .env"));
    assert_eq!(covered(&world.json("retake init --yes --json; rm retake.toml")), ["."]);

    let terminal = Terminal::open(&world);
    terminal.enter("retake init --dry-run");
    terminal.expect("is on another host");
    terminal.enter("n");
    terminal.expect("This was a dry run");
    assert!(!terminal.screen().contains("secret"));
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    terminal.enter("clear; retake init --dry-run");
    terminal.expect("Connect to it");
    terminal.enter("y");
    crate::support::wait_until("it connects", || listener.accept().is_ok());
}

#[cfg(all(feature = "git", feature = "db", feature = "container"))]
fn it_finds_a_compose_project() {
    let testbed = crate::compose::Compose::Current.pair();
    testbed.sh(r#"echo DATABASE_URL=postgres://u@store/d > .env
        echo '{"dockerComposeFile": "docker-compose.yml", "service": "app"}' > .devcontainer.json"#);
    let reply = testbed.json("retake init --yes --json");
    assert_eq!(covered(&reply), [".", "compose:."]);
    assert!(text(&reply["text"]).contains("# location = \"devcontainer:.\""), "{reply}");
}

fn a_frameworks_url_is_tidied_and_offered_once() {
    let world = World::with(
        "echo 'DATABASE_URL=postgresql://db.invalid/shop?schema=public&sslmode=require' > .env",
    );
    let proposed = world.run(&format!("{WITHOUT_AGENTS}; retake init --yes")).exits(0);
    assert!(!proposed.stdout.contains("schema="), "{proposed}");
    world.sh(&format!("{WITHOUT_AGENTS}; retake init --yes"));
    assert_eq!(world.sh("grep -c 'postgres://db.invalid/shop?sslmode=require' retake.toml"), "1");
}

fn a_host_in_the_query_counts_as_another_host() {
    for url in ["postgres:///shop?host=db.invalid", "postgres:///shop?service=shop&sslmode=require"]
    {
        let world = World::with(&format!("echo 'DATABASE_URL={url}' > .env"));
        world.run("retake init --dry-run").exits(0).says("it is on another host");
    }
}
