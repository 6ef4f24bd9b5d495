//! Nothing allocates between fork and exec. This binary's allocator ends any child that does.
#![allow(unsafe_code, clippy::unwrap_used)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    os::unix::{fs::symlink, net::UnixStream, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    sync::OnceLock,
};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use retake_confine::{
    Capture, Confinement, Diversions, Namespaces, Reach, ReadyInterception, Writes, open_overlay,
    probe_landlock, probe_namespaces,
};
use retake_sandbox_core::{ErrorKind, Mount, Overlay, Redirect};

const HAS_ALLOCATED: i32 = 99;

static PARENT: OnceLock<u32> = OnceLock::new();

struct ParentOnly;

#[global_allocator]
static ALLOCATOR: ParentOnly = ParentOnly;

fn end_if_child() {
    if PARENT.get().is_some_and(|parent| *parent != std::process::id()) {
        // SAFETY: the call takes an integer, and never returns.
        unsafe { libc::_exit(HAS_ALLOCATED) }
    }
}

// SAFETY: every request goes to the system's allocator as it is.
unsafe impl GlobalAlloc for ParentOnly {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        end_if_child();
        // SAFETY: the caller meets the conditions.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        end_if_child();
        // SAFETY: the caller meets the conditions.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn main() -> ExitCode {
    PARENT.get_or_init(std::process::id);
    let tests = vec![
        Trial::test("a_child_that_allocates_is_caught", a_child_that_allocates_is_caught),
        Trial::ignorable_test("no_step_of_a_confinement_allocates", no_step_allocates),
    ];
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}

fn a_child_that_allocates_is_caught() -> Result<(), Failed> {
    let mut command = Command::new("true");
    // SAFETY: the allocator ends the child before it touches the heap.
    unsafe {
        command.pre_exec(|| {
            std::hint::black_box(Box::new(1));
            Ok(())
        })
    };
    assert_eq!(command.status()?.code(), Some(HAS_ALLOCATED));
    Ok(())
}

fn no_step_allocates() -> Result<Completion, Failed> {
    match probe_namespaces().and_then(|()| probe_landlock()) {
        Err(error)
            if error.kind() == ErrorKind::Unavailable && std::env::var_os("CI").is_none() =>
        {
            return Ok(Completion::ignored_with(error.describe()));
        }
        probed => probed?,
    }
    // An overlay's layers cannot lie on another overlay, as a container's /tmp does.
    let place = tempfile::tempdir_in("/dev/shm")?;
    // A path that is too long for the stack must not be copied to the heap.
    let deep = directory(place.path(), &["d".repeat(250).as_str(); 5].join("/"));
    let sandbox = directory(&deep, "sandbox");
    directory(&sandbox, "pinned");
    let original = directory(&deep, "original");
    let lower = directory(place.path(), "lower");
    let merged = directory(place.path(), "merged");
    directory(place.path(), "layers/upper");
    directory(place.path(), "layers/work");
    let [secret, file, link] = ["secret", "file", "link"].map(|name| place.path().join(name));
    fs::write(&secret, "secret")?;
    fs::write(&file, "")?;
    symlink(&secret, &link)?;
    let name = format!("no-allocation-{}", std::process::id());
    let overlay = Overlay::new(name, lower, place.path().join("layers"), merged);
    let stand_in = place.path().join("stand-in");
    fs::write(&stand_in, "")?;
    let state = directory(place.path(), "state");
    directory(&state, "layers/upper");
    let reach = Reach {
        passed: vec!["/dev".into(), "/proc".into()],
        wanted: vec![directory(place.path(), "home")],
        linked: Vec::new(),
    };
    let capture = Capture { plan: "plan".into(), layers: state.join("layers"), state, reach };
    let (supervisor, _never_read) = UnixStream::pair()?;
    let diversions = Diversions { servers: vec![Redirect::default()], ..Diversions::default() };

    let confinement = Confinement {
        namespaces: Some(Namespaces {
            plan: "plan".into(),
            mounts: vec![
                Mount::Overlay(overlay.clone()),
                Mount::Bind { source: sandbox.clone(), target: original.clone() },
                Mount::Link { link, target: file },
            ],
            originals: vec![original.clone()],
            hidden: vec![secret],
            pinned: vec![(original.clone(), original.join("pinned"))],
            stand_ins: vec![(stand_in.clone(), stand_in)],
            capture: Some(capture),
            network: None,
            no_network: true,
        }),
        interception: Some(ReadyInterception::new(supervisor, &diversions)?),
        directories: vec![original.join("missing"), original.clone()],
        writes: Some(Writes { allowed: vec![original], ..Writes::default() }),
    };
    let mut command = Command::new("sh");
    command.args(["-c", "touch made; cat"]).stdin(Stdio::piped());
    confinement.apply_to(&mut command)?;
    let mut holder = command.spawn()?;
    // The overlay is mounted already, so this child shares it.
    let shared = open_overlay(&overlay);
    assert_eq!(holder.wait()?.code(), Some(0));
    shared?;
    assert!(sandbox.join("made").exists());
    Ok(Completion::Completed)
}

fn directory(parent: &Path, name: &str) -> PathBuf {
    let path = parent.join(name);
    fs::create_dir_all(&path).unwrap();
    path
}
