//! Looking at processes, and signalling them.
//!
//! A process may end at any moment, and another user's is partly closed to us. What cannot be read
//! of one is therefore absent or empty, and no error.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    sys::wait::{Id, WaitPidFlag, waitid},
    unistd::Pid,
};

use super::clock;

/// Where the kernel shows processes.
pub const TABLE: &str = "/proc";

/// The unit of times there.
const TICK: Duration = Duration::from_millis(10);

/// A process, by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process(u32);

/// What the kernel says of a process at one moment.
#[derive(Debug, PartialEq, Eq)]
pub struct Status {
    /// The name of its program, cut to 15 bytes.
    pub program: String,
    /// Whether it has ended, and only waits for its parent to notice.
    pub is_zombie: bool,
    /// Whether a signal or a debugger has stopped it.
    pub is_stopped: bool,
    /// The process that started or adopted it.
    pub parent: Process,
    /// The leader of its process group.
    pub group: Process,
    ticks_after_boot: u64,
}

/// Every process that this one can see, but for the kernel's own threads.
pub fn all() -> io::Result<Vec<Process>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(TABLE)? {
        if let Some(id) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
            found.push(Process(id));
        }
    }
    // They are listed second, so that an id which has passed to a process meanwhile is not among them.
    let of_kernel = kernel_threads();
    found.retain(|process| !of_kernel.contains(process));
    Ok(found)
}

/// Most entries of the table are these, on a machine with many cores. They are the children of
/// process 2, unless this is a container.
fn kernel_threads() -> HashSet<Process> {
    let starter = Process(2);
    if !starter.status().is_some_and(|it| it.program == "kthreadd" && it.parent == Process(0)) {
        return HashSet::new();
    }
    let children = fs::read_to_string(starter.directory().join("task/2/children"));
    children.unwrap_or_default().split(' ').filter_map(|id| id.parse().ok().map(Process)).collect()
}

impl Process {
    /// The process with this id.
    pub fn new(id: u32) -> Self {
        Self(id)
    }

    /// This very process.
    pub fn current() -> Self {
        Self(std::process::id())
    }

    /// Its id.
    pub fn id(self) -> u32 {
        self.0
    }

    /// The directory in which the kernel describes it.
    pub fn directory(self) -> PathBuf {
        format!("{TABLE}/{}", self.0).into()
    }

    /// A path that leads to its working directory, whatever mounts it has.
    pub fn working_directory(self) -> PathBuf {
        self.directory().join("cwd")
    }

    /// A path that leads to its `/`.
    pub fn root_directory(self) -> PathBuf {
        self.directory().join("root")
    }

    /// The user that it runs as.
    pub fn user(self) -> Option<u32> {
        Some(self.directory().metadata().ok()?.uid())
    }

    /// Its present state.
    pub fn status(self) -> Option<Status> {
        Status::parse(&String::from_utf8_lossy(&self.read("stat")?))
    }

    /// Its command line, the program first.
    pub fn arguments(self) -> Option<Vec<Vec<u8>>> {
        self.read_list("cmdline")
    }

    /// The variables that it started with, each as `NAME=value`.
    pub fn environment(self) -> Vec<Vec<u8>> {
        self.read_list("environ").unwrap_or_default()
    }

    /// These files give their size as 0, so `fs::read` would take them in many small reads.
    fn read(self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(8192);
        fs::File::open(self.directory().join(name)).ok()?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn read_list(self, name: &str) -> Option<Vec<Vec<u8>>> {
        let bytes = self.read(name)?;
        Some(bytes.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect())
    }

    /// Whether it works in `directory` or below, or has something there open or mapped.
    pub fn uses(self, directory: &Path) -> bool {
        let descriptors = fs::read_dir(self.directory().join("fd")).into_iter().flatten().flatten();
        let mut links = [self.working_directory(), self.root_directory()]
            .into_iter()
            .chain(descriptors.map(|descriptor| descriptor.path()));
        if links.any(|link| fs::read_link(link).is_ok_and(|path| path.starts_with(directory))) {
            return true;
        }
        let mappings = fs::read(self.directory().join("maps")).unwrap_or_default();
        // The kernel writes a newline in a path in this way.
        let directory = directory.to_string_lossy().replace('\n', "\\012");
        String::from_utf8_lossy(&mappings).contains(&format!(" {directory}/"))
    }

    /// Sends it a signal. The error is `ESRCH` if it is gone.
    pub fn signal(self, signal: Signal) -> Result<(), Errno> {
        match i32::try_from(self.0) {
            Ok(id @ 1..) => kill(Pid::from_raw(id), signal),
            // The call would take any other number for a whole group of processes.
            _ => Err(Errno::ESRCH),
        }
    }

    /// Waits until this child has ended. It is not reaped, so its id stays its own.
    pub fn wait_until_ended(self) -> Result<(), Errno> {
        let child = Pid::from_raw(self.id() as i32);
        loop {
            match waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) {
                Err(Errno::EINTR) => {}
                // nix gives this when it has no name for the signal that has ended the child.
                Ok(_) | Err(Errno::EINVAL) => return Ok(()),
                Err(cause) => return Err(cause),
            }
        }
    }
}

impl Status {
    /// Reads the line of a `stat` file. The program's name may hold anything, parentheses too.
    fn parse(line: &str) -> Option<Self> {
        let (program, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let state = *fields.first()?;
        Some(Self {
            program: program.to_owned(),
            is_zombie: state == "Z",
            is_stopped: state == "T" || state == "t",
            parent: Process(fields.get(1)?.parse().ok()?),
            group: Process(fields.get(2)?.parse().ok()?),
            ticks_after_boot: fields.get(19)?.parse().ok()?,
        })
    }

    /// When the process started.
    pub fn started(&self) -> Option<SystemTime> {
        let now = SystemTime::now();
        let age = clock::uptime().saturating_sub(TICK.mul_f64(self.ticks_after_boot as f64));
        now.checked_sub(age)
    }
}

/// A process that has a file open.
pub struct Holder {
    /// The position of the file among those that were asked about.
    pub file: usize,
    /// The id of the process.
    pub id: u32,
    /// The name of its program.
    pub program: String,
}

/// A process that has one of the files with these device and inode numbers open. Only processes
/// that this user may inspect are seen.
pub fn find_holder(identities: &[(u64, u64)]) -> io::Result<Option<Holder>> {
    for process in all()? {
        let Ok(descriptors) = fs::read_dir(process.directory().join("fd")) else { continue };
        let held = descriptors.flatten().find_map(|descriptor| {
            let file = fs::metadata(descriptor.path()).ok()?;
            identities.iter().position(|identity| *identity == (file.dev(), file.ino()))
        });
        if let Some(file) = held {
            let program = process.status().map(|status| status.program).unwrap_or_default();
            return Ok(Some(Holder { file, id: process.id(), program }));
        }
    }
    Ok(None)
}

/// A bit for each signal that this process ignores, the lowest for signal 1.
pub(crate) fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// Whether no process sent this signal.
pub(crate) fn is_from_kernel(info: &libc::siginfo_t) -> bool {
    info.si_code == libc::SI_KERNEL
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_may_have_parentheses_and_spaces_in_its_name() {
        let line = "71 (a) Z (b) t 3 5 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0";
        let expected = Status {
            program: "a) Z (b".into(),
            is_zombie: false,
            is_stopped: true,
            parent: Process(3),
            group: Process(5),
            ticks_after_boot: 4242,
        };
        assert_eq!(Status::parse(line), Some(expected));
        assert_eq!(Status::parse("71 (a) S 3"), None);
    }

    #[test]
    fn this_process_is_found_to_hold_its_own_file() {
        let file = tempfile::tempfile().unwrap();
        let identity = crate::fs::stat(&file, b"").unwrap().identity;
        let holder = find_holder(&[(0, 0), identity]).unwrap().unwrap();
        assert_eq!((holder.file, holder.id), (1, std::process::id()));
    }
}
