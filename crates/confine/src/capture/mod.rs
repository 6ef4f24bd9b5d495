//! Putting a layer over the whole machine, which takes a command's writes.
//!
//! One upper tree mirrors absolute paths, however many overlays it takes to cover the machine. The
//! *view* is the machine with those overlays on it. A command's root is a copy of the view, with its
//! sandboxes mounted in it, and with [`CONTROL`] for a retake that runs inside.

mod assemble;
mod layout;
mod linked;
mod scaffold;

use std::{
    fs::File,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Result, SandboxRecord, text};
use serde::{Deserialize, Serialize};

use self::layout::Layout;
use crate::{child::in_child, covers::covers, descriptors, namespaces::IdMaps, step::Step};

pub(crate) use assemble::ReadyCapture;

/// Where a command finds what its layer hides. It cannot be listed or written.
pub const CONTROL: &str = "/.retake";
/// In [`CONTROL`]: the view, without this command's own mounts.
const VIEW: &str = "view";
/// In [`CONTROL`]: the machine as it is, read-only.
const MACHINE: &str = "machine";
/// In [`CONTROL`]: retake's state. Its own path has only symlinks, which `rm -r` does not follow.
const STATE: &str = "state";

/// A layer over the machine.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The id of the plan, by which a running command's view is found.
    pub plan: String,
    /// Holds the directories `upper`, `work` and `stage`.
    pub layers: PathBuf,
    /// retake's state, in which `layers` lies.
    pub state: PathBuf,
    /// What it covers.
    pub reach: Reach,
}

/// What a layer covers, beyond what can be found by looking at the machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reach {
    /// These are not layered: writes there reach the machine.
    #[serde(with = "text::serde_paths")]
    pub passed: Vec<PathBuf>,
    /// Directories that commands are likely to write. They are layered even within `passed`.
    #[serde(with = "text::serde_paths")]
    pub wanted: Vec<PathBuf>,
    /// What is written to these reaches the machine too, but removing one removes nothing.
    #[serde(with = "text::serde_paths")]
    pub linked: Vec<PathBuf>,
}

fn in_control(name: &str) -> PathBuf {
    Path::new(CONTROL).join(name)
}

/// Where the absolute `path` is in a tree that mirrors the machine.
fn below(top: &Path, path: &Path) -> PathBuf {
    top.iter().chain(path.iter().skip(1)).collect()
}

impl Capture {
    /// The layer of the sandbox `record`, whose data is its [`Reach`].
    pub fn of(record: &SandboxRecord, state: &Path) -> Result<Self> {
        Ok(Self {
            plan: record.plan_id.to_string(),
            layers: record.state_dir.clone(),
            state: state.to_owned(),
            reach: Reach::deserialize(&record.data)
                .context("read the record of", &record.state_dir)?,
        })
    }

    /// The tree that has what commands have written.
    pub fn upper(&self) -> PathBuf {
        self.layers.join("upper")
    }

    /// The overlays' own directory. It is made anew each time that the view is mounted.
    pub fn work(&self) -> PathBuf {
        self.layers.join("work")
    }

    /// Whether one of the plan's commands started this process.
    fn is_inside(&self) -> Result<bool> {
        Ok(covers()?.iter().any(|cover| cover.is_capture() && cover.plan == self.plan))
    }

    /// Where this process finds the machine's own root.
    pub fn machine_root(&self) -> Result<PathBuf> {
        Ok(if self.is_inside()? { in_control(MACHINE) } else { "/".into() })
    }

    /// Opens the root of the view, which stays mounted while that is open.
    pub fn open_view(&self) -> Result<File> {
        if self.is_inside()? {
            let view = in_control(VIEW);
            return File::open(&view).context("open", &view);
        }
        let mut ready = ReadyCapture::new(self)?;
        let id_maps = IdMaps::current();
        let (ours, theirs) = UnixStream::pair().context("open the layer in", &self.layers)?;
        in_child(move || {
            id_maps.enter(ready.user_namespace())?;
            Step::Capture.check(ready.view().and_then(|view| descriptors::send(&theirs, &view)))
        })?;
        descriptors::receive(&ours).map(File::from).context("open the layer in", &self.layers)
    }

    /// The other paths at which a command could find what the machine has at `path`.
    pub fn aliases(path: &Path) -> [PathBuf; 2] {
        [VIEW, MACHINE].map(|name| below(&in_control(name), path))
    }

    /// Where a command may write without reaching the machine, and the `linked` paths.
    pub fn writable(&self) -> Result<Vec<PathBuf>> {
        Ok([Layout::of(self)?.layered(), self.reach.linked.clone()].concat())
    }

    /// The directories that this user could write, and that cannot be layered since they have
    /// mounts below them.
    pub fn read_only_directories(&self) -> Result<Vec<PathBuf>> {
        Ok(Layout::of(self)?.cramped)
    }

    /// Whether writes to `path` reach the machine.
    pub fn passes(&self, path: &Path) -> Result<bool> {
        Ok(Layout::of(self)?.passes(path))
    }
}
