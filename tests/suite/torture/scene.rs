//! The resources of one plan, and reading them with their own tools.

use std::{ops::Deref, process::Command};

use crate::support::{Output, World, require_program};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Size {
    /// A git checkout with a SQLite file.
    Files,
    /// Those, and files in the home, under `--outside capture`.
    Captured,
    /// The first two, a PostgreSQL database, and a container with a volume.
    #[cfg(all(feature = "postgres", feature = "container"))]
    Everything,
    /// The first two, and a compose project with PostgreSQL and another service.
    #[cfg(all(feature = "db", feature = "container"))]
    Stack,
}

impl Size {
    pub(super) const ALL: &[Self] = &[
        #[cfg(all(feature = "postgres", feature = "container"))]
        Self::Everything,
        #[cfg(all(feature = "db", feature = "container"))]
        Self::Stack,
        Self::Captured,
        Self::Files,
    ];

    /// Every how many steps a sample has one.
    pub(super) fn stride(self) -> u32 {
        match self {
            Self::Files => 7,
            Self::Captured => 11,
            #[cfg(all(feature = "postgres", feature = "container"))]
            Self::Everything => 29,
            #[cfg(all(feature = "db", feature = "container"))]
            Self::Stack => 61,
        }
    }

    /// Whether the ordinary tests try `operation` on it. Each try of a stack takes many seconds.
    pub(super) fn samples(self, operation: &str) -> bool {
        match self {
            #[cfg(all(feature = "db", feature = "container"))]
            Self::Stack => ["create", "checkpoint", "rollback", "apply"].contains(&operation),
            _ => self == Self::Files || operation != "push",
        }
    }

    /// For each operation. They come to over a thousand.
    pub(super) fn random_kills(self) -> u32 {
        if self == Self::Files { 90 } else { 15 }
    }
}

/// `original`, `sandbox` and `forked` point `$DIR`, `$BOX`, `$ENTER` and `sql` at one side.
const FUNCTIONS: &str = r#"
original() { DIR=$PROJECT URL=$DB BOX=$N-it SERVER=$N-db ENTER=; }
sandbox() {
    plan=${1:-p}; DIR=$(retake plan path $plan project) ENTER="retake plan exec $plan --"
    [ -z "$DB" ] || { URL=$(retake plan path $plan ${DB##*/}); BOX=$(retake plan path $plan $N-it); }
    [ -z "$STACK" ] || {
        stack=$(retake plan path $plan $N)
        BOX=$(docker ps -qf "name=^/?$stack-it[0-9a-f]*$") SERVER=$(docker ps -qf "name=^/?$stack-db[0-9a-f]*$")
    }
}
forked() { sandbox sub; }
sql() {
    if [ "$STACK" ]; then docker exec -e PGPASSWORD=secret $SERVER psql -XAtq -U shop -c "$1"
    else psql -XAtq $URL -c "$1"; fi
}
work() {
    $1; cd $DIR
    sed -i 1s/.*/new/ lines; echo committed > kept; git commit -qm work kept
    rm -r gone; mkdir made; echo made > made/file; rm kind; ln -s lines kind
    sqlite3 app.db "UPDATE item SET name = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2"
    cd $PROJECT
    [ -z "$OUT" ] || $ENTER sh -ec "cd $OUT; echo new > rc; rm -r gone; mkdir -p bin/deep; ln -s ../rc bin/link; chmod 700 ."
    [ -z "$DB$STACK" ] || {
        sql "UPDATE item SET name = 'new'; ALTER TABLE item ADD extra int DEFAULT 7"
        docker exec $BOX sh -c 'echo new > /etc/motd; echo new > /data/new; rm /data/seed'
    }
}
fork() { old=$(retake plan show p --json | grep -o '"id":"[^"]*' | cut -c7-); retake plan fork $old --name p; retake plan purge $old --yes; }
noise() {
    sandbox; head -c 300000 /dev/urandom > $DIR/noise
    # A command would checkpoint this. A process that it has left running does not.
    [ -z "$OUT" ] || head -c 3000 /dev/urandom > $(echo $RETAKE_HOME/plans/*/*/upper)$OUT/noise
}
litter() {
    sandbox
    for round in 1 2; do head -c 50000 /dev/urandom > $DIR/noise; retake plan checkpoint p; done
}
REMOTE="file://$ROOT/remote --no-encryption"
places() {
    echo --at project=$PROJECT ${OUT:+--outside capture} ${STACK:+--at $N=$N}
    [ -z "$DB" ] || echo --at $DB --at $N-it=$N-it
}
remember() { ls $RETAKE_HOME/plans 2>/dev/null >> $ROOT/ids || true; }
describe() {
    echo "== $1"; $1
    (cd $DIR; oracle | grep -v '"./\(lines\|app.db\|noise\)"'; head -n 1 lines
     git log --format=%s; git --no-optional-locks status --short | grep -v ' lines$'; git fsck --no-dangling --no-progress 2>&1
     sqlite3 app.db 'SELECT * FROM item; PRAGMA integrity_check')
    [ -z "$OUT" ] || $ENTER sh -c "cd $OUT && oracle | grep -v noise" 2>/dev/null || echo unreadable
    [ -z "$DB$STACK" ] || {
        sql 'SELECT * FROM item ORDER BY 1'
        docker exec $BOX sh -c 'cat /etc/motd; grep -r . /data'
    }
}
observe() {
    remember
    status=$(retake plan show p --json | grep -o '"status":"[^"]*' | cut -c11-); echo "status $status"
    retake plan show sub --json 2>/dev/null | grep -o '"status":"[^"]*'
    describe original
    [ "$status" != active ] || describe sandbox
    echo == besides
    # Only root can read the directory that overlayfs works in.
    find $ROOT -path '*/work/*/work' -prune -o \
        '(' -name '.retake-tmp-*' -o -name '*.rescued-*' -o -path '*/cache/scratch/*' -o -name '*.lock' -path '*/.git/*' ')' -print
    ls $RETAKE_HOME/plans 2>/dev/null | wc -l; git worktree list | wc -l; git for-each-ref | wc -l; grep -c $ROOT /proc/mounts || true
    [ -z "$DB$STACK" ] || {
        original; sql 'SELECT count(*), bool_and(datallowconn) FROM pg_database WHERE datdba = current_user::regrole'
        docker ps -a --filter label=scene=$N --format '{{.State}}'
        { docker ps -a --format '{{.Names}}'; docker volume ls -q; docker network ls; } | grep -cFf $ROOT/ids
    }
}
"#;

const FILES: &str = r#"
printf 'app.db*\nnoise\n' > .gitignore; seq 9 > lines; echo old | tee kept kind; mkdir -p gone/deep; echo gone > gone/deep/file
git init -q --template=; git add .; git commit -qm start; git gc -q
sqlite3 app.db "CREATE TABLE item (id integer PRIMARY KEY, name); INSERT INTO item VALUES (1, 'old'), (2, 'old'); CREATE TABLE edit (text)""#;

pub(super) struct Scene {
    world: Box<dyn Deref<Target = World>>,
    variables: String,
    pub(super) size: Size,
}

impl Scene {
    pub(super) fn new(size: Size, set_up: &str) -> Self {
        require_program("sqlite3");
        let (world, variables): (Box<dyn Deref<Target = World>>, _) = match size {
            Size::Files => (Box::new(Box::new(World::with(""))), "RESOURCES='. app.db'".to_owned()),
            Size::Captured => {
                let world =
                    World::with("mkdir -p ~/out/gone; echo old | tee ~/out/rc ~/out/gone/f");
                world.require("confinement");
                let variables = "OUT=~/out; RESOURCES='. app.db --outside capture'";
                (Box::new(Box::new(world)), variables.to_owned())
            }
            #[cfg(all(feature = "postgres", feature = "container"))]
            Size::Everything => {
                let url = crate::support::postgres::new_database(false);
                let testbed = crate::containers::Testbed::new(&format!(
                    "$RUN --name $N-it -l scene=$N $IMAGE; echo none-yet > $ROOT/ids
                     psql -Xq {url} -c \"CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (1, 'old')\""
                ));
                (Box::new(testbed), format!("DB={url}; RESOURCES=\". app.db $DB container:$N-it\""))
            }
            #[cfg(all(feature = "db", feature = "container"))]
            Size::Stack => {
                let testbed = crate::compose::database_and_box();
                testbed.sh("echo none-yet > $ROOT/ids");
                (Box::new(testbed), "STACK=yes; RESOURCES=\". app.db compose:$N\"".to_owned())
            }
        };
        world.configure_git();
        let scene = Self { world, variables, size };
        scene.sh(&format!("{FILES}\n{set_up}"));
        scene
    }

    pub(super) fn command(&self, script: &str) -> Command {
        self.world.command(&format!("{}\n{FUNCTIONS}\n{script}", self.variables))
    }

    pub(super) fn run(&self, script: &str) -> Output {
        crate::support::capture(&mut self.command(script), script)
    }

    #[track_caller]
    pub(super) fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim_end().to_owned()
    }

    /// The plan's status, what each side of each resource holds, and what else there is. Its
    /// first command is the one that has to recover.
    pub(super) fn observe(&self) -> String {
        let output = self.run("set +e; observe");
        format!(
            "{}{}",
            output.stdout,
            output.stderr.lines().filter(|line| !line.starts_with("Note:")).collect::<String>()
        )
    }

    /// Edits a file that the operations change too, and the database, unbeknown to retake.
    pub(super) fn edit(&self, side: &str, text: &str) {
        self.sh(&format!("remember; {}; sed -i '$s/.*/{text}/' lines; sqlite3 app.db \"DELETE FROM edit; INSERT INTO edit VALUES ('{text}')\"", Self::go(side)));
    }

    pub(super) fn find_edit(&self, side: &str, text: &str) -> String {
        self.sh(&format!(
            "{}; tail -n 1 lines; sqlite3 app.db 'SELECT * FROM edit' | grep {text}",
            Self::go(side)
        ))
    }

    fn go(side: &str) -> &'static str {
        match side {
            "sandbox" => "cd $RETAKE_HOME/plans/*/0/tree/project",
            "parent" => "cd $(cat $ROOT/parent)",
            _ => "cd $PROJECT",
        }
    }
}
