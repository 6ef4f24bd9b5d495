//! A real project: Django in a virtual environment, with its development server running, and an
//! agent's steps through the installed hook.

mod steps;

use std::{
    fs,
    net::TcpListener,
    os::unix::process::CommandExt,
    process::{Child, Stdio},
};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use steps::STEPS;

use crate::support::{World, postgres, require_program, require_tool, text, wait_until, word};

pub(crate) fn tests() -> Vec<Trial> {
    tests![thirty_steps_on_sqlite, thirty_steps_on_postgres]
}

/// What scripts can call. `sql` and `page` do not go through Django's files, so they write none.
const FUNCTIONS: &str = r#"
    PATH=$PROJECT/.venv/bin:$PATH
    orm() { python manage.py shell -v 0 -c "from shop.models import *; $1"; }
    sql() { if [ "$URL" ]; then psql -XAtq -v ON_ERROR_STOP=1 "$URL" -c "$1"; else sqlite3 -cmd '.timeout 9000' db.sqlite3 "$1"; fi; }
    items() { sql 'SELECT name FROM shop_item ORDER BY id'; }
    page() { python -BIc "import urllib.request as r; print(r.urlopen('http://127.0.0.1:$PORT').read().decode())"; }"#;

const PROJECT: &str = r#"
    /usr/bin/python3 -m venv --without-pip .venv
    cp -r $DJANGO/lib/*/site-packages/[adst]* $DJANGO/lib/*/site-packages/psycopg* .venv/lib/*/site-packages
    rm -r .venv/lib/*/site-packages/setuptools*; find .venv -name '*.po' -delete
    find .venv -path '*/locale/*' -type d -prune ! -name en ! -name __pycache__ -exec rm -r {} +
    python -m django startproject web .
    printf 'TITLE = "site"\n\n\nMOTTO = "none"\n\n\nFOOTER = "end"\n' > web/texts.py
    cat >> web/urls.py <<-END
	from django.http import HttpResponse
	from . import texts
	urlpatterns += [path("", lambda request: HttpResponse(f"{texts.TITLE} {texts.MOTTO} {texts.FOOTER}"))]
	END
    [ -z "$URL" ] || cat >> web/settings.py <<-END
	import psycopg
	OPTIONS = psycopg.conninfo.conninfo_to_dict("$URL")
	DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": OPTIONS.pop("dbname"), "OPTIONS": OPTIONS}}
	END
    printf '.venv\n.env\n__pycache__\ndb.sqlite3\n.claude\n' > .gitignore; echo KEY=first > .env; echo Shop | tee README > LICENSE
    printf '[[resource]]\nlocation = "%s"\n' . "${URL:-db.sqlite3}" > retake.toml
    python manage.py migrate; git init -q; git add -A; git commit -qm Start"#;

/// All that is anyone's work, read without retake.
const WORK: &str = r#"
    find . \( -name __pycache__ -o -name .git -o -name .venv -o -name 'db.sqlite3*' \) -prune -o -type f -printf '%p %m ' -exec cksum {} + | tr ' ' '\n' | sort | cksum
    find .venv -name '*.py' | wc -l; git for-each-ref; git ls-files --stage | cksum
    sql 'SELECT app, name FROM django_migrations ORDER BY id' | cksum; items 2>&1 || true"#;

struct Site {
    world: World,
    server: Child,
}

impl Site {
    /// On the PostgreSQL database at `url` or, if that is empty, on SQLite.
    fn start(url: String) -> Self {
        require_program("sqlite3");
        let django = require_tool("django").display().to_string();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut world = World::with("");
        world.variables = vec![("DJANGO", django), ("URL", url), ("PORT", port.to_string())];
        world.configure_git();
        world.sh(&format!("{FUNCTIONS}\n{PROJECT}\nretake hook install claude --require"));
        let serve =
            format!("{FUNCTIONS}\nexec python manage.py runserver $PORT > $ROOT/server.log 2>&1");
        let server = world.command(&serve).process_group(0).stdout(Stdio::null()).spawn().unwrap();
        let site = Self { world, server };
        site.await_success("page");
        site
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.world.sh(&format!("{FUNCTIONS}\n{script}"))
    }

    fn succeeds(&self, script: &str) -> bool {
        self.world.run(&format!("{FUNCTIONS}\n{script}")).code == Some(0)
    }

    /// The server takes a moment to load what has changed.
    fn await_success(&self, script: &str) {
        wait_until(script, || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            if self.server_lost_its_database() {
                self.sh("touch web/urls.py; sleep 2");
            }
            self.succeeds(script)
        });
    }

    /// Django gives up until a file changes if it starts while the database is being replaced,
    /// or is among the connections that `--disconnect` ends.
    fn server_lost_its_database(&self) -> bool {
        let log = fs::read_to_string(self.world.root.join("server.log")).unwrap_or_default();
        let since_start = log.rsplit("Watching for file changes").next().unwrap();
        ["is not currently accepting connections", "due to administrator command"]
            .iter()
            .any(|reason| since_start.contains(reason))
    }

    /// Calls the installed hook as Claude Code does.
    fn hook(&self, event: &str, command: &str) {
        let settings = self.world.json("cat .claude/settings.local.json");
        let hook = text(&settings["hooks"][event][0]["hooks"][0]["command"]);
        let input = json!({"hook_event_name": event, "tool_name": "Bash", "tool_input": {"command": command}, "cwd": self.world.project});
        fs::write(self.world.root.join("event"), input.to_string()).unwrap();
        assert_eq!(self.sh(&format!("sh -c {} < $ROOT/event", word(&hook))), "{}", "{command}");
    }

    fn head(&self) -> String {
        text(&self.world.json("retake log --json")["head_checkpoint_id"])
    }
}

impl Drop for Site {
    #[allow(clippy::print_stderr)]
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.server), Signal::KILL).unwrap();
        self.server.wait().unwrap();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.world.root.join("server.log")).unwrap_or_default();
            eprintln!("The server's log:\n{log}");
        }
    }
}

fn thirty_steps_on_sqlite() {
    thirty_steps(&Site::start(String::new()));
}

fn thirty_steps_on_postgres() {
    thirty_steps(&Site::start(postgres::new_database(false)));
}

fn thirty_steps(site: &Site) {
    let (mut states, mut checkpoints) = (vec![site.sh(WORK)], Vec::new());
    for step in &STEPS {
        if !step.user.is_empty() {
            site.sh(step.user);
            states.push(site.sh(WORK));
        }
        site.hook("PreToolUse", step.command);
        site.sh(step.command);
        site.hook("PostToolUse", step.command);
        states.push(site.sh(&format!("git status --short >&2; {WORK}")));
        checkpoints.push(site.head());
    }
    site.await_success("page | grep -qx 'shop mine bye'");

    // Each undo takes back one step or one edit of the user's, whatever the server has compiled.
    let last = states.pop().unwrap();
    for (index, expected) in states.iter().enumerate().rev() {
        site.sh("retake undo --disconnect");
        assert_eq!(&site.sh(WORK), expected, "state {index}");
    }
    site.world.run("retake undo").exits(1).says("nothing to undo");
    site.await_success("page | grep -qx 'site none end'");
    site.sh(&format!("retake rollback {} --disconnect", checkpoints[STEPS.len() - 1]));
    assert_eq!(site.sh(WORK), last);
    site.await_success("page | grep -qx 'shop mine bye'");

    // The last four build on each other. The others are reverted from under all that came later.
    let mut revertible: Vec<_> =
        STEPS.iter().zip(&checkpoints).filter(|(step, _)| !step.is_reverted.is_empty()).collect();
    revertible.rotate_right(4);
    revertible[..4].reverse();
    for (step, checkpoint) in revertible {
        assert!(!site.succeeds(step.is_reverted), "{}", step.command);
        site.world
            .run(&format!("retake revert {checkpoint} --disconnect"))
            .exits(0)
            .says("Reverted the step");
        site.await_success(step.is_reverted);
    }
    site.await_success("page | grep -qx 'site mine end'");
    assert_eq!(
        site.sh("cat TODO README; items; git fsck --no-dangling; python manage.py makemigrations --check; retake verify >&2"),
        "Buy milk\nCall back\nPay rent\nShop\nA note of mine\ncake\nNo changes detected"
    );
}
