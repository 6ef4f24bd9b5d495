//! The manual is true: its scripts run, its transcripts match, and the commands that it names exist.

#[cfg(feature = "review")]
mod picture;
mod tutorial;

use std::{
    fs,
    path::{Path, PathBuf},
};

use libtest_mimic::Trial;
use retake::SUPPORT_TABLE;

use crate::{
    containers::Testbed,
    support::{World, postgres, require_program, test},
};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        named_commands_and_options_exist,
        links_lead_somewhere,
        the_support_table_is_generated
    ];
    tests.push(test("manual::tutorial", tutorial::it_runs_as_written));
    #[cfg(feature = "review")]
    tests.push(test("manual::picture", picture::it_shows_the_view_as_it_is));
    for (path, page) in pages().into_iter().filter(|(path, _)| !path.ends_with("tutorial.md")) {
        let name = path.file_stem().unwrap().display().to_string().to_lowercase();
        for (index, (language, body)) in blocks(&page).into_iter().enumerate() {
            let check: fn(&str) = match language.as_str() {
                "sh" => run_script,
                "console" => replay,
                "toml" => load_config,
                "json" => |body| drop(serde_json::from_str::<serde_json::Value>(body).unwrap()),
                // Synopses are checked as commands, Rust is a doctest, and a diagram has nothing to run.
                "text" | "rust,no_run" | "mermaid" => continue,
                // tests/python/test_manual.py runs these.
                "python" | "ini" if name == "python" => continue,
                other => panic!("nothing checks the `{other}` block in {name}"),
            };
            tests.push(test(&format!("manual::{name}::block_{index}"), move || check(&body)));
        }
    }
    tests
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name))).map(read).collect()
}

/// The language and the body of each fenced block.
fn blocks(page: &str) -> Vec<(String, String)> {
    let fenced = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, body)| (language.to_owned(), body.to_owned())).collect()
}

/// The project that the manual speaks of, with small scripts for its author's own programs.
const PROJECT: &str = r#"
    mkdir src docs $ROOT/assets $ROOT/bin; echo 'print("hello")' > src/app.py; echo guide > docs/guide.md
    touch ~/.bashrc; echo KEY=secret > .env; printf '.env\ndb.sqlite3\n' > .gitignore; echo '{}' > .devcontainer.json
    sqlite3 db.sqlite3 'CREATE TABLE user (id integer PRIMARY KEY); INSERT INTO user VALUES (1), (2)'
    program() { printf '#!/bin/sh -e\n%s\n' "$2" > $1; chmod +x $1; }
    program codemod 'sed -i s/hello/goodbye/ src/app.py; rm .env; sqlite3 db.sqlite3 "DELETE FROM user"; echo "alias cm=./codemod" >> ~/.bashrc'
    program $ROOT/bin/python 'sql="CREATE TABLE t (a int)"; if [ "$DATABASE_URL" ]; then psql -Xqc "$sql"; else sqlite3 db.sqlite3 "$sql"; fi'
    program $ROOT/bin/npm 'echo done > installed'; cp $ROOT/bin/npm $ROOT/bin/apt-get
    git init -q; git add .; git commit -qm start"#;

const SERVICES: &str = r#"
    $RUN --name $N-web -v $PWD:/workspaces/project -l devcontainer.local_folder=$PWD $IMAGE
    docker cp $ROOT/bin $N-web:/; docker volume create $N-pgdata"#;

fn furnish(world: &World) {
    require_program("sqlite3");
    world.require("confinement");
    world.configure_git();
    world.sh(PROJECT);
}

fn run_script(body: &str) {
    let body = body.replace("cargo run --release --bin retake --", "retake");
    let (tasks, lines): (Vec<_>, Vec<_>) =
        body.lines().partition(|line| line.starts_with("cargo xtask "));
    tasks.iter().for_each(|task| require_task(task));
    let mut script = format!("PATH=$ROOT/bin:$PATH\n{}", lines.join("\n"));
    if script.contains("postgres://") {
        script = script.replace("postgres://app@localhost/shop", &postgres::new_database(false));
    }
    let run = |world: &World, script: &str| {
        let output = world.run(script).exits(0);
        assert!(!output.stderr.contains("Error:"), "{output}");
    };
    if script.contains("container:") {
        let testbed = Testbed::new("");
        furnish(&testbed);
        testbed.sh(SERVICES);
        run(&testbed, &script.replace(":web", ":$N-web").replace(":pgdata", ":$N-pgdata"));
    } else {
        let world = World::with("");
        furnish(&world);
        run(&world, &script);
    }
}

fn replay(transcript: &str) {
    let world = World::with("");
    furnish(&world);
    let found = transcript_of(&world, transcript);
    assert!(shape(&found) == shape(transcript), "the transcript is now:\n{found}");
}

/// What the commands of `transcript` print now.
fn transcript_of(world: &World, transcript: &str) -> String {
    let commands = transcript.lines().filter_map(|line| line.strip_prefix("$ "));
    // The transcripts were made where the filesystem has no reflinks.
    let show = |command| {
        let output = world
            .sh(&format!("exec 2>&1; export RETAKE_SANDBOX_STRATEGY=filesystem_copy; {command}"));
        format!("$ {command}\n{output}\n")
            .replace(world.root.to_str().unwrap(), "/home/you")
            .replace("\n\n", "\n")
    };
    commands.map(show).collect()
}

/// The words of a transcript. Ids, times and the spacing of columns may differ between runs.
fn shape(text: &str) -> Vec<&str> {
    let is_hex = |part: &str| {
        matches!(part.len(), 8 | 12) && part.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let is_time =
        |part: &str| part.len() > 4 && part.bytes().all(|byte| b"0123456789:-".contains(&byte));
    let parts =
        text.split([' ', '\n', '/', '.', '`', ',', '(', ')']).filter(|part| !part.is_empty());
    parts
        .map(|part| if is_hex(part.trim_end_matches(':')) || is_time(part) { "*" } else { part })
        .collect()
}

fn is_updating() -> bool {
    std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always")
}

fn load_config(body: &str) {
    let world = World::with("mkdir $ROOT/assets");
    fs::write(world.project.join("retake.toml"), body).unwrap();
    assert_eq!(world.json("retake plan new --json")["status"], "active");
}

fn require_task(command: &str) {
    let task = command.split(' ').nth(2).unwrap();
    let source = fs::read_to_string(root().join("xtask/src/main.rs")).unwrap();
    assert!(source.contains(&format!("[\"{task}\"")), "there is no task `{task}`");
}

fn named_commands_and_options_exist() {
    let world = World::with("retake man man");
    let help = |name: &str| {
        let page = fs::read_to_string(world.project.join(format!("man/{name}.1")));
        page.ok().map(|page| page.replace('\\', ""))
    };
    let general = world.sh("retake --help");
    let everything = world.sh("cat man/*").replace('\\', "") + &general;
    let mut checked = 0;
    for (path, page) in pages() {
        let prose =
            page.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        let synopses = blocks(&page).into_iter().filter(|(language, _)| language == "text");
        let synopses: String = synopses.map(|(_, body)| body.replace("\n ", " ")).collect();
        for span in prose.chain(synopses.lines()) {
            let mut words = span.split([' ', '[', ']']).filter(|word| !word.is_empty()).peekable();
            let options = match words.peek().copied() {
                Some("retake" | "plan" | "hook" | "remote") => {
                    words.next_if_eq(&"retake");
                    let mut name = "retake".to_owned();
                    while let Some(word) = words.next_if(|word| {
                        ["retake", "retake-plan", "retake-hook", "retake-remote"]
                            .contains(&name.as_str())
                            && word.starts_with(char::is_lowercase)
                    }) {
                        name = format!("{name}-{word}");
                    }
                    help(&name).unwrap_or_else(|| panic!("{path:?} names `{span}`")) + &general
                }
                Some(word) if word.starts_with("--") && word != "--rm" => everything.clone(),
                Some("cargo") if span.starts_with("cargo xtask ") => {
                    require_task(span);
                    continue;
                }
                _ => continue,
            };
            for option in
                words.take_while(|word| *word != "--").filter(|word| word.starts_with("--"))
            {
                assert!(options.contains(option), "{path:?} names {option} in `{span}`");
            }
            checked += 1;
        }
    }
    assert!(checked > 50);
}

fn links_lead_somewhere() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(
                link.is_empty() || path.with_file_name(link).exists(),
                "{path:?} links to {link}"
            );
        }
    }
}

/// `INSTA_UPDATE=always` writes it.
fn the_support_table_is_generated() {
    const HEAD: &str =
        "| Resource type | Strategies; the default is the first that can run |\n|---|---|\n";
    let rows = SUPPORT_TABLE.chunk_by(|a, b| a.strategies == b.strategies).map(|rows| {
        let types: Vec<_> = rows.iter().map(|row| format!("`{}`", row.resource_type)).collect();
        let strategies: Vec<_> = rows[0].strategies.iter().map(ToString::to_string).collect();
        format!("| {} | {} |", types.join(", "), strategies.join(", "))
    });
    let (table, path) = (rows.collect::<Vec<_>>().join("\n"), root().join("README.md"));
    let page = fs::read_to_string(&path).unwrap();
    let found = page.split_once(HEAD).unwrap().1.split_once("\n\n").unwrap().0;
    if found != table && is_updating() {
        return fs::write(path, page.replace(found, &table)).unwrap();
    }
    assert_eq!(found, table);
}
