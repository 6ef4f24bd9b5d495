//! Finding the git and jj processes that are running, and the repository of each.
//!
//! A lock of git's names no process, and git closes it while it waits for an editor. So whether
//! one is alive can only be told from who is running where.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use retake_os as os;
use retake_sandbox_core::{IoContext, Result, text};
use retake_store::MAX_DEPTH;

use super::layout::is_repository;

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
pub(crate) type Identity = (u64, u64);

pub(crate) fn identity_of(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// A running git or jj that may write.
pub(crate) struct Process {
    id: u32,
    program: String,
    command: Vec<u8>,
    pub(crate) user: u32,
    pub(crate) started: SystemTime,
    /// Whether retake runs below it, as in a hook.
    is_ancestor: bool,
    /// Absent if this user may not know.
    pub(crate) whereabouts: Option<Whereabouts>,
}

#[derive(Default)]
pub(crate) struct Whereabouts {
    /// Its working directory, and those above.
    pub(crate) directories: Vec<Identity>,
    /// The git directories or the `.jj` that it works on, by paths that lead there from here.
    pub(crate) repositories: Vec<PathBuf>,
}

impl Process {
    /// Whether its command would fail or do harm if the repository changed under it.
    pub(crate) fn is_writer(&self) -> bool {
        !self.is_ancestor && is_among(WRITERS, &self.command)
    }

    pub(crate) fn works_on(&self, repository: Identity) -> bool {
        let mut repositories = self.whereabouts.iter().flat_map(|known| &known.repositories);
        repositories.any(|path| identity_of(path) == Some(repository))
    }

    /// As people know it.
    pub(crate) fn describe(&self) -> String {
        let words = format!("{} {}", text::escape(&self.program), text::escape(&self.command));
        format!("`{}` (process {})", words.trim_end(), self.id)
    }
}

fn is_among(words: &str, word: &[u8]) -> bool {
    words.split(' ').any(|listed| listed.as_bytes() == word)
}

/// Those that this process can see.
pub(crate) fn running() -> Result<Vec<Process>> {
    let processes = os::process::all().context("read", os::process::TABLE)?;
    Ok(processes.into_iter().filter_map(inspect).collect())
}

/// Absent for any other program, and for a process that ends while we look.
fn inspect(process: os::process::Process) -> Option<Process> {
    let status = process.status()?;
    let program = status.program.as_str();
    if status.is_zombie || !(program == "git" || program == "jj" || program.starts_with("git-")) {
        return None;
    }
    let arguments = process.arguments()?;
    let arguments: Vec<&[u8]> = arguments.iter().map(Vec::as_slice).collect();
    let command = command_in(&arguments);
    if is_among(READERS, command) {
        return None;
    }
    let whereabouts = match process.working_directory().metadata() {
        Ok(_) => Some(whereabouts_of(process, program, &arguments)),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        Err(_) => return None,
    };

    let own = os::process::Process::current();
    let mut lineage = std::iter::successors(Some(own), |child| Some(child.status()?.parent));
    Some(Process {
        id: process.id(),
        command: command.to_vec(),
        program: program.to_owned(),
        user: process.user()?,
        started: status.started()?,
        is_ancestor: lineage.any(|ancestor| ancestor == process),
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
fn whereabouts_of(
    process: os::process::Process,
    program: &str,
    arguments: &[&[u8]],
) -> Whereabouts {
    let root = process.root_directory();
    let current = process.working_directory();
    let mut found = Whereabouts::default();
    let variables = process.environment();
    let named = (arguments.windows(2).find(|pair| pair[0] == b"--git-dir").map(|pair| pair[1]))
        .or_else(|| arguments.iter().find_map(|word| word.strip_prefix(b"--git-dir=")))
        .or_else(|| variables.iter().find_map(|line| line.strip_prefix(b"GIT_DIR=")));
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
pub(crate) fn git_directory_of(checkout: &Path, root: &Path) -> Option<PathBuf> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_follows_the_options_and_their_values() {
        for (line, command) in [
            ("git -C log -c a=b --no-pager commit -m x", "commit"),
            ("/usr/lib/git-core/git-receive-pack repo", "receive-pack"),
            ("git --version", ""),
        ] {
            let arguments: Vec<&[u8]> = line.split(' ').map(str::as_bytes).collect();
            assert_eq!(command_in(&arguments), command.as_bytes(), "{line}");
        }
    }
}
