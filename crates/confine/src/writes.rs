//! Limiting where a command may write, with Landlock.

use std::{
    ffi::CString,
    fs, io,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr,
};
use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::{Mode, SFlag, fstat},
};
use retake_sandbox_core::{Error, ErrorKind, Result};

use crate::{
    child::c_string,
    step::{LANDLOCK_HINT, Step},
};

/// The first version that covers truncation.
const VERSION: ABI = ABI::V3;

/// The devices that ordinary programs write to.
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

/// Where a command may write. Paths are looked up after the mounts are made, and one that
/// does not exist then allows nothing.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// Files, and directories with all below them.
    pub allowed: Vec<PathBuf>,
    /// The same, except that nothing there may be removed or renamed.
    pub without_removal: Vec<PathBuf>,
    /// Unix sockets that it may not connect to. Any need [`can_deny_sockets`].
    pub denied_sockets: Vec<PathBuf>,
}

impl Writes {
    /// Allows as much as Landlock can without allowing `protected`: what exists now beside
    /// them and beside each of their ancestors.
    pub fn around(protected: &[&Path]) -> Self {
        let ancestors = protected.iter().flat_map(|path| path.ancestors().skip(1));
        // A directory that cannot be listed just has nothing allowed in it.
        let entries = ancestors.flat_map(fs::read_dir).flatten().flatten();
        let siblings = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
            .map(|entry| entry.path());
        let allowed = siblings
            .filter(|path| protected.iter().all(|protected| !protected.starts_with(path)))
            .collect();
        Self { allowed, ..Self::default() }
    }
}

/// Checks that Landlock can deny every kind of write here.
pub fn probe_landlock() -> Result<()> {
    new_ruleset(BitFlags::EMPTY).map(drop)
}

/// Whether Landlock can also deny connections to a Unix socket here.
pub fn can_deny_sockets() -> bool {
    new_ruleset(AccessFs::ResolveUnix.into()).is_ok()
}

/// Rules that deny every write, and what `more` names.
fn new_ruleset(more: BitFlags<AccessFs>) -> Result<RulesetCreated> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_write(VERSION) | more).and_then(Ruleset::create).map_err(
        |cause| {
            Error::new(ErrorKind::Unavailable, "this kernel's Landlock cannot restrict writes")
                .with_hint(LANDLOCK_HINT)
                .with_source(cause.to_string())
        },
    )
}

/// Rules that are ready to be enforced by a child process.
pub(crate) struct ReadyWrites {
    ruleset: Option<RulesetCreated>,
    rules: Vec<(CString, BitFlags<AccessFs>)>,
}

impl ReadyWrites {
    pub(crate) fn new(writes: &Writes) -> Result<Self> {
        let everything = AccessFs::from_write(VERSION);
        let growth =
            AccessFs::WriteFile | AccessFs::Truncate | AccessFs::MakeReg | AccessFs::MakeDir;
        // Programs reopen the streams that they were given, as `/dev/stdout`.
        let streams = ["/proc/self/fd/1", "/proc/self/fd/2"];
        let usual = DEVICES.iter().chain(&streams).map(Path::new);
        let allowed =
            writes.allowed.iter().map(PathBuf::as_path).chain(usual).map(|path| (path, everything));
        let rules =
            allowed.chain(writes.without_removal.iter().map(|path| (path.as_path(), growth)));
        let mut rules: Vec<_> =
            rules.map(|(path, access)| Ok((c_string(path)?, access))).collect::<Result<_>>()?;
        let mut connections = BitFlags::EMPTY;
        if !writes.denied_sockets.is_empty() {
            connections = AccessFs::ResolveUnix.into();
            let denied: Vec<&Path> = writes.denied_sockets.iter().map(PathBuf::as_path).collect();
            for path in Writes::around(&denied).allowed {
                rules.push((c_string(path)?, connections));
            }
        }
        Ok(Self { ruleset: Some(new_ruleset(connections)?), rules })
    }

    /// Runs in the child, last of all.
    pub(crate) fn enforce(&mut self) -> io::Result<()> {
        let refused = || Step::Landlock.error(Errno::EPERM as i32);
        let mut ruleset = self.ruleset.take().ok_or_else(refused)?;
        for (path, access) in &self.rules {
            let Ok(file) = open(&**path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) else {
                continue;
            };
            let mode = SFlag::from_bits_retain(Step::Landlock.check(fstat(&file))?.st_mode);
            let access = if mode & SFlag::S_IFMT == SFlag::S_IFDIR {
                *access
            } else {
                *access & (AccessFs::from_file(VERSION) | AccessFs::ResolveUnix)
            };
            // A rule that cannot be added, as for a pipe, only allows less.
            (&mut ruleset).add_rule(PathBeneath::new(file, access)).ok();
        }
        ruleset.restrict_self().map(drop).map_err(|_| refused())
    }
}
