//! Setting up the process that runs the tests, and finding the programs that they start.

use std::{env, fs, os::unix::fs::PermissionsExt, path::PathBuf, sync::OnceLock};

use tempfile::TempDir;

/// The directory that has `retake` and `oracle`.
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
        // A link cannot lead to another filesystem.
        if fs::hard_link(built, &path).is_err() {
            fs::copy(built, &path).unwrap();
        }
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

/// The `PATH` of the tests' scripts.
pub(super) fn search_path() -> String {
    format!(
        "{}:{}:{}:/usr/sbin:/sbin",
        PROGRAMS.get().unwrap().display(),
        postgres_programs().unwrap_or("/nonexistent".into()).display(),
        env::var("PATH").unwrap_or_default()
    )
}

pub(super) fn can_mount() -> bool {
    *CAN_MOUNT.get().unwrap()
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Where Debian has the newest server. Its clients start far sooner than their wrappers in `/usr/bin`.
pub(super) fn postgres_programs() -> Option<PathBuf> {
    let installed = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    installed
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
}
