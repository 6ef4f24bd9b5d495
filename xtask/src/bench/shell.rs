//! Running a script, and measuring it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::commands::target_directory;

/// What every script can call. `unpack DIR` makes the tree, and lists in `edited` ten files that
/// are spread over it. `saved DIR` checks a new checkpoint of the plan `p` against the oracle.
/// `start_postgres OPTIONS` starts the server that `$SERVER` and the `PG*` variables lead to.
/// `start_minio` starts one that `$NEAR COMMAND` reaches, with the variables in the file `s3`.
const FUNCTIONS: &str = r#"
unpack() {
    if [ "$TREE" ]; then cp -a "$TREE" $1; else mkdir $1; tar xf /usr/src/linux-source-6.1.tar.xz -C $1 --strip-components 1; fi
    (cd $1; find . -type f -not -path './.git/*' | sort > ../files; awk -v n=$(wc -l < ../files) 'NR % int((n + 9) / 10) == 1' ../files > ../edited)
}
edit() { for tree; do [ ! -d $tree ] || while read -r file; do echo $$ >> "$tree/$file"; done < edited; done; }
same() { (cd $1; bench-oracle) > expected; (cd $2; bench-oracle) | cmp - expected; }
saved() { retake plan export p $(retake plan show p --json | grep -o 'head_checkpoint_id":"[^"]*' | cut -d'"' -f3) out; same $1 out; rm -r out; }
warm() { export RETAKE_SANDBOX_WATCH=on; retake plan checkpoint p; sleep $1; retake plan checkpoint p; retake plan checkpoint p; }
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done
export PGHOST=127.0.0.1 PGPORT=54987 PGUSER=postgres SERVER=postgres://postgres@127.0.0.1:54987
as_postgres() { (cd server; runuser -u postgres -- "$@"); }
start_postgres() {
    chmod 755 .; install -d -o postgres server; as_postgres initdb -A trust data
    as_postgres openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout data/server.key -out data/server.crt 2>&1
    as_postgres pg_ctl -D data -l log -o "-p $PGPORT -k $PWD/server $1" -w start
}
stop_postgres() { as_postgres pg_ctl -D data -m immediate stop; }
start_minio() {
    export MINIO_ROOT_USER=bench MINIO_ROOT_PASSWORD=made-up-secret MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on
    unshare --net sh -c 'busybox ip link set lo up; exec "$0" server --quiet --address 127.0.0.1:9000 minio' \
        ${RETAKE_TEST_TOOLS:-/opt/retake-test-tools}/minio/bin/minio > minio.log 2>&1 &
    echo $! > minio.pid; echo none > prefix
    cat > s3 <<'END'
export NEAR="nsenter --net --target $(cat minio.pid)" AWS_ENDPOINT_URL=http://127.0.0.1:9000
export AWS_ACCESS_KEY_ID=bench AWS_SECRET_ACCESS_KEY=made-up-secret RESTIC_PASSWORD=x RETAKE_REMOTE_PASSWORD=x
export RESTIC_REPOSITORY=s3:$AWS_ENDPOINT_URL/bench/$(cat prefix)/restic RESTIC_CACHE_DIR=restic-cache
export RETAKE_REMOTE_URL=s3://bench/$(cat prefix)/retake
END
    sleep 3
}
python_bench() { python/bin/python "$PYTHON_BENCH" $1; }
accounts() { psql -XAt $1 -c 'COPY (TABLE pgbench_accounts ORDER BY aid) TO STDOUT' | md5sum | cut -c-32; }
"#;

pub(super) struct Shell {
    directory: TempDir,
    search_path: String,
    tree: PathBuf,
}

pub(super) struct Usage {
    pub(super) seconds: f64,
    /// What its processes took of all cores together.
    pub(super) cpu_seconds: f64,
    pub(super) peak_kilobytes: i64,
    pub(super) output: String,
}

impl Shell {
    pub(super) fn new(tree: Option<&Path>) -> Result<Self> {
        Ok(Self {
            directory: tempfile::Builder::new().prefix("retake-bench-").tempdir_in("/var/tmp")?,
            search_path: format!("{}/release:{}", target_directory()?.display(), env::var("PATH")?),
            tree: tree.map(PathBuf::from).unwrap_or_default(),
        })
    }

    pub(super) fn has(&self, program: &str) -> bool {
        env::split_paths(&self.search_path).any(|directory| directory.join(program).is_file())
    }

    /// What earlier scripts wrote is on disk before this one starts.
    pub(super) fn run(&self, script: &str) -> Result<Usage> {
        let printed = self.directory.path().join("printed");
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("{FUNCTIONS}{script}")])
            .current_dir(&self.directory)
            .stdout(fs::File::create(&printed)?);
        shell
            .env("PATH", &self.search_path)
            .env("TREE", &self.tree)
            .env("RETAKE_HOME", self.directory.path().join("state"));
        shell.env("FIXTURES", concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures"));
        shell.env("PYTHON_BENCH", concat!(env!("CARGO_MANIFEST_DIR"), "/python/bench.py"));
        shell.env("WHEELS", target_directory()?.join("wheels"));
        shell.env("NAME", format!("retake-bench-{}", std::process::id()));
        shell.envs([
            ("RETAKE_SANDBOX_WATCH", "off"),
            ("RETAKE_RETENTION_CHECKPOINTS", "1000000"),
            ("RETAKE_RETENTION_BUDGET", "1 TiB"),
        ]);
        ensure!(Command::new("sync").status()?.success(), "sync failed");
        let start = Instant::now();
        let (status, used) = wait(shell.spawn()?.id())?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(status == 0, "this failed: {script}");
        Ok(Usage {
            seconds,
            cpu_seconds: [used.ru_utime, used.ru_stime]
                .iter()
                .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
                .sum(),
            peak_kilobytes: used.ru_maxrss,
            output: String::from_utf8_lossy(&fs::read(printed)?).into_owned(),
        })
    }
}

/// A child's status, and what it and its own children used.
#[allow(unsafe_code)]
fn wait(child: u32) -> io::Result<(i32, libc::rusage)> {
    // SAFETY: `rusage` is plain numbers, and the call writes only to the two places given.
    unsafe {
        let mut status = 0;
        let mut usage = std::mem::zeroed::<libc::rusage>();
        match libc::wait4(child as i32, &mut status, 0, &mut usage) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok((status, usage)),
        }
    }
}
