//! What the tests share.

mod output;
mod pause;
mod plan;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod world;

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use libtest_mimic::{Completion, Trial};
pub(crate) use output::{Output, changes, text};
pub(crate) use pause::{AFTER_WRITING, BEFORE_WRITING, killed_at, paused_at};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
pub(crate) use world::{Disk, User, World, capture};

static PROGRAMS: OnceLock<PathBuf> = OnceLock::new();
static CAN_MOUNT: OnceLock<bool> = OnceLock::new();

/// Sets up the process. The directory that it returns must outlive the tests.
pub(crate) fn prepare() -> TempDir {
    reset_signals();
    CAN_MOUNT.set(keep_mounts_private()).unwrap();
    // An ordinary user may be unable to reach the build directory.
    let programs = tempfile::Builder::new().prefix("retake-programs-").tempdir().unwrap();
    fs::set_permissions(&programs, fs::Permissions::from_mode(0o755)).unwrap();
    for (name, built) in [
        ("retake", env!("CARGO_BIN_EXE_retake-under-test")),
        ("oracle", env!("CARGO_BIN_EXE_oracle")),
    ] {
        let path = programs.path().join(name);
        fs::hard_link(built, &path).or_else(|_| fs::copy(built, &path).map(drop)).unwrap();
    }
    PROGRAMS.set(programs.path().to_owned()).unwrap();
    programs
}

/// A shell starts a background job with these signals ignored, and `nohup` does too. Every program
/// that the tests start would inherit that.
#[allow(unsafe_code)]
fn reset_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the default action is no handler, so no code of ours runs in one.
        let former = unsafe { libc::signal(signal, libc::SIG_DFL) };
        assert_ne!(former, libc::SIG_ERR);
    }
}

/// Gives the tests a mount namespace of their own, so that no mount outlives them.
#[allow(unsafe_code)]
fn keep_mounts_private() -> bool {
    use rustix::{mount, thread};
    let private = mount::MountPropagationFlags::PRIVATE | mount::MountPropagationFlags::REC;
    // SAFETY: this does not unshare the descriptor table, which is the call's only hazard.
    unsafe { thread::unshare_unsafe(thread::UnshareFlags::NEWNS) }.is_ok()
        && mount::mount_change("/", private).is_ok()
}

fn search_path() -> String {
    format!(
        "{}:{}:{}:/usr/sbin:/sbin",
        PROGRAMS.get().unwrap().display(),
        postgres_programs().unwrap_or("/nonexistent".into()).display(),
        env::var("PATH").unwrap_or_default()
    )
}

/// Where Debian has the newest server. Its clients start far sooner than their wrappers in `/usr/bin`.
fn postgres_programs() -> Option<PathBuf> {
    let installed = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    installed
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
}

struct Skip(String);

/// Ends the test as skipped unless the machine has what it needs.
pub(crate) fn require(available: bool, need: &str) {
    if !available {
        panic::resume_unwind(Box::new(Skip(format!("needs {need}"))));
    }
}

pub(crate) fn require_program(name: &str) {
    require(
        env::split_paths(&search_path()).any(|directory| directory.join(name).is_file()),
        &format!("`{name}`"),
    );
}

/// The folder in which `.ci/install-tools` puts the outside program called `name`. Without it, the
/// test is skipped.
pub(crate) fn require_tool(name: &str) -> PathBuf {
    let tools = env::var_os("RETAKE_TEST_TOOLS").unwrap_or("/opt/retake-test-tools".into());
    let folder = Path::new(&tools).join(name);
    require(folder.join("installed").exists(), &format!("`{name}`, from `.ci/install-tools`"));
    folder
}

pub(crate) fn require_mounts() {
    require(*CAN_MOUNT.get().unwrap(), "root, to mount");
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn test(name: &str, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::ignorable_test(name.trim_start_matches("suite::"), move || {
        match panic::catch_unwind(AssertUnwindSafe(body))
            .map_err(|payload| payload.downcast::<Skip>())
        {
            Ok(()) => Ok(Completion::Completed),
            Err(Ok(skip)) if env::var_os("CI").is_some() => {
                Err(format!("skipped in CI: {}", skip.0).into())
            }
            Err(Ok(skip)) => Ok(Completion::ignored_with(skip.0)),
            Err(Err(payload)) => panic::resume_unwind(payload),
        }
    })
}

/// The bytes that the files below `path` take on disk.
pub(crate) fn disk_usage(path: &Path) -> u64 {
    let metadata = path.symlink_metadata().unwrap();
    let below =
        fs::read_dir(path).into_iter().flatten().map(|entry| disk_usage(&entry.unwrap().path()));
    if metadata.is_file() { written(&fs::File::open(path).unwrap()) } else { below.sum() }
}

/// A count of blocks would include those that XFS reserves for a while past a file's end.
fn written(file: &fs::File) -> u64 {
    use rustix::fs::{SeekFrom, seek};
    let (mut total, mut end) = (0, 0);
    while let Ok(start) = seek(file, SeekFrom::Data(end)) {
        end = seek(file, SeekFrom::Hole(start)).unwrap();
        total += end - start;
    }
    total
}

/// The start of a command line whose program gets `error` from some system calls. The programs
/// that it starts do not. `error` may go on with more of strace's options.
pub(crate) fn failing(calls: &str, error: &str) -> String {
    require_program("strace");
    format!(
        "strace -f -b execve -qq -o $ROOT/trace -e trace={calls} -e inject={calls}:error={error}"
    )
}

/// Text as one word for a shell.
pub(crate) fn word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Waits for something that another process is about to do.
pub(crate) fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !happened() {
        assert!(start.elapsed().as_secs() < 60, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Settings for a property test whose seed follows from `name`. `RETAKE_TEST_SEED` shifts
/// all seeds, to explore further.
pub(crate) fn seeded(name: &str, cases: u32) -> Config {
    let shift = env::var("RETAKE_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let seed =
        name.bytes().fold(shift, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    Config {
        cases,
        max_shrink_iters: 20,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}
