//! Finding the git and jj processes that are running, and the repository of each.
//!
//! A lock of git's names no process, and git closes it while it waits for an editor. So whether
//! one is alive can only be told from who is running where.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use retake_sandbox_core::{IoContext, Result, text};
use rustix::time::{ClockId, clock_gettime};

use super::is_repository;
use crate::MAX_DEPTH;

/// The unit of times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// Commands that may run for hours, in a pager or for an editor, and hold no lock meanwhile.
const READERS: &str = "blame cat-file check-attr check-ignore credential-cache--daemon daemon diff \
                       difftool fsmonitor--daemon grep help log shortlog show";
/// Commands that count on the objects and refs staying put, even while they hold no lock.
const WRITERS: &str = "am cherry-pick ci commit desc describe diffedit fetch gc merge prune pull \
                       rebase receive-pack repack revert split squash";
/// The options before a command that take the next word.
const OPTIONS_WITH_VALUES: &str =
    "-c -C -R --git-dir --work-tree --namespace --repository --config";

/// A device and an inode. Paths cannot be compared, since a plan's command has mounts of its own.
pub(super) type Identity = (u64, u64);

pub(super) fn identity_of(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// A running git or jj that may write.
pub(super) struct Process {
    id: u32,
    program: String,
    command: Vec<u8>,
    pub(super) user: u32,
    pub(super) started: SystemTime,
    /// Whether retake runs below it, as in a hook.
    is_ancestor: bool,
    /// Absent if this user may not know.
    pub(super) whereabouts: Option<Whereabouts>,
}

#[derive(Default)]
pub(super) struct Whereabouts {
    /// Its working directory, and those above.
    pub(super) directories: Vec<Identity>,
    /// The git directories or the `.jj` that it works on, by paths that lead there from here.
    pub(super) repositories: Vec<PathBuf>,
}

impl Process {
    /// Whether its command would fail or do harm if the repository changed under it.
    pub(super) fn is_writer(&self) -> bool {
        !self.is_ancestor && is_among(WRITERS, &self.command)
    }

    pub(super) fn works_on(&self, repository: Identity) -> bool {
        let mut repositories = self.whereabouts.iter().flat_map(|known| &known.repositories);
        repositories.any(|path| identity_of(path) == Some(repository))
    }

    /// As people know it.
    pub(super) fn describe(&self) -> String {
        let words = format!("{} {}", text::escape(&self.program), text::escape(&self.command));
        format!("`{}` (process {})", words.trim_end(), self.id)
    }
}

fn is_among(words: &str, word: &[u8]) -> bool {
    words.split(' ').any(|listed| listed.as_bytes() == word)
}

/// Those that this process can see.
pub(super) fn running() -> Result<Vec<Process>> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc").context("read", "/proc")? {
        let entry = entry.context("read", "/proc")?;
        // Processes end while we look.
        let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
        found.extend(id.and_then(inspect));
    }
    Ok(found)
}

/// What `/proc/ID/stat` says.
struct Status {
    program: String,
    is_zombie: bool,
    parent: u32,
    ticks_after_boot: u64,
}

fn status_of(id: u32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{id}/stat")).ok()?;
    let line = String::from_utf8_lossy(&bytes);
    let (program, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    Some(Status {
        program: program.to_owned(),
        is_zombie: *fields.first()? == "Z",
        parent: fields.get(1)?.parse().ok()?,
        ticks_after_boot: fields.get(19)?.parse().ok()?,
    })
}

fn inspect(id: u32) -> Option<Process> {
    let Status { program, is_zombie, ticks_after_boot, .. } = status_of(id)?;
    if is_zombie || !(program == "git" || program == "jj" || program.starts_with("git-")) {
        return None;
    }
    let directory = PathBuf::from(format!("/proc/{id}"));
    let arguments = fs::read(directory.join("cmdline")).ok()?;
    let arguments: Vec<&[u8]> = arguments.split(|byte| *byte == 0).collect();
    let command = command_in(&arguments);
    if is_among(READERS, command) {
        return None;
    }
    let whereabouts = match directory.join("cwd").metadata() {
        Ok(_) => Some(whereabouts_of(&directory, &program, &arguments)),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        Err(_) => return None,
    };

    let now = SystemTime::now();
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    let age = uptime.saturating_sub(TICK.mul_f64(ticks_after_boot as f64));
    let parent_of = |id: &u32| Some(status_of(*id)?.parent);
    let mut lineage = std::iter::successors(Some(std::process::id()), parent_of);
    Some(Process {
        id,
        command: command.to_vec(),
        program,
        user: directory.metadata().ok()?.uid(),
        started: now.checked_sub(age)?,
        is_ancestor: lineage.any(|ancestor| ancestor == id),
        whereabouts,
    })
}

/// The `commit` of `git -c a=b commit` or of `git-commit`.
fn command_in<'a>(arguments: &[&'a [u8]]) -> &'a [u8] {
    let mut words = arguments.iter().copied();
    let program = words.next().and_then(|path| path.rsplit(|byte| *byte == b'/').next());
    if let Some(command) = program.and_then(|name| name.strip_prefix(b"git-")) {
        return command;
    }
    while let Some(word) = words.next() {
        if is_among(OPTIONS_WITH_VALUES, word) {
            words.next();
        } else if !word.starts_with(b"-") {
            return word;
        }
    }
    b""
}

/// Finds the repository as git does: by its option, its variable, or searching upward.
fn whereabouts_of(process: &Path, program: &str, arguments: &[&[u8]]) -> Whereabouts {
    let (root, current) = (process.join("root"), process.join("cwd"));
    let mut found = Whereabouts::default();
    let variables = fs::read(process.join("environ")).unwrap_or_default();
    let named = (arguments.windows(2).find(|pair| pair[0] == b"--git-dir").map(|pair| pair[1]))
        .or_else(|| arguments.iter().find_map(|word| word.strip_prefix(b"--git-dir=")))
        .or_else(|| {
            variables.split(|byte| *byte == 0).find_map(|line| line.strip_prefix(b"GIT_DIR="))
        });
    let mut own = named.map(|named| resolve(named, &current, &root)).filter(|path| path.is_dir());

    let mut directory = current;
    while let Some(identity) = identity_of(&directory)
        && found.directories.last() != Some(&identity)
        && found.directories.len() < MAX_DEPTH
    {
        found.directories.push(identity);
        if program == "jj" && found.repositories.is_empty() && directory.join(".jj").is_dir() {
            found.repositories.push(directory.join(".jj"));
        }
        own = own.or_else(|| git_directory_of(&directory, &root)).or_else(|| {
            is_repository(|name| directory.join(OsStr::from_bytes(name)).exists())
                .then(|| directory.clone())
        });
        directory.push("..");
    }
    if let Some(own) = own {
        let common = fs::read(own.join("commondir")).map(|text| resolve(&text, &own, &root));
        found.repositories.push(own);
        found.repositories.extend(common);
    }
    found
}

/// What the `.git` of `checkout` is or leads to, for a process whose `/` is at `root`.
pub(super) fn git_directory_of(checkout: &Path, root: &Path) -> Option<PathBuf> {
    let link = checkout.join(".git");
    let metadata = link.metadata().ok()?;
    if metadata.is_dir() {
        return Some(link);
    }
    let text = metadata.is_file().then(|| fs::read(link))?.ok()?;
    Some(resolve(text.strip_prefix(b"gitdir:")?, checkout, root))
}

fn resolve(text: &[u8], directory: &Path, root: &Path) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(text.trim_ascii()));
    path.strip_prefix("/").map_or_else(|_| directory.join(path), |below| root.join(below))
}
