//! Mounting the view, and making it a command's root.

use std::{
    ffi::{CStr, CString},
    fs,
    os::fd::OwnedFd,
    path::Path,
};

use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
    sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs},
};
use retake_os::from_rustix;
use retake_sandbox_core::{IoContext, Result};
use rustix::{
    fs::{CWD, FileType, Mode, mkdir, mknodat, symlink},
    mount::{FsPickFlags, UnmountFlags, fsconfig_reconfigure, fspick, unmount},
    process::{chdir, pivot_root},
};

use super::{
    CONTROL, Capture, MACHINE, STATE, VIEW, below, in_control,
    layout::{Layout, Treatment},
    linked,
    scaffold::{self, Removal},
};
use crate::{
    child::c_string,
    covers::COVER_PREFIX,
    detached::{attach, clone_read_only, clone_tree},
    holder::Holder,
    namespaces::ABSENT,
    overlay,
};

/// Without this, unmounting would sync the whole filesystem that retake's state is on.
const VOLATILE: &str = ",volatile";

/// A view that is ready to be mounted by a child process.
pub(crate) struct ReadyCapture {
    /// Where the view is put together, before it becomes the root.
    stage: CString,
    /// A running command, whose view is shared.
    holder: Option<Holder>,
    holders_view: CString,
    /// What makes a new view, or refreshes that of the holder.
    view: Vec<Action>,
    /// What fills [`CONTROL`], but for the view itself.
    control: Vec<Action>,
    staged_view: CString,
    _old_work: Option<Removal>,
}

/// One step, on a path in the stage.
struct Action {
    target: CString,
    kind: Kind,
}

enum Kind {
    /// Mounts an empty filesystem, with this name and these options.
    Empty(CString, &'static CStr),
    /// Makes that read-only.
    Seal,
    Directory,
    File,
    Symlink(CString),
    Show(Source),
    /// Mounts an overlay with these options, or else shows the source.
    Layer(CString, Source),
    /// Has an overlay forget what names led to, and so show files that have been replaced since.
    Refresh,
}

/// A part of the machine.
struct Source {
    path: CString,
    is_writable: bool,
    /// Its mounts, once the child has looked it up. Absent if it is gone.
    tree: Option<OwnedFd>,
}

impl Source {
    fn new(path: &Path, is_writable: bool) -> Result<Self> {
        Ok(Self { path: c_string(path)?, is_writable, tree: None })
    }
}

/// Collects [`Action`]s.
struct Script<'a> {
    stage: &'a Path,
    actions: Vec<Action>,
}

impl Script<'_> {
    fn add(&mut self, path: impl AsRef<Path>, kind: Kind) -> Result<()> {
        self.actions.push(Action { target: c_string(below(self.stage, path.as_ref()))?, kind });
        Ok(())
    }

    fn view(mut self, capture: &Capture) -> Result<Vec<Action>> {
        let layout = Layout::of(capture)?;
        let upper = capture.upper();
        let work = capture.work();
        capture.link_anew(&layout)?;
        if layout.places.contains_key(Path::new("/")) {
            // Other users must get past the root too, as apt's does.
            scaffold::copy_attributes(Path::new("/"), &upper)
                .context("set the attributes of", &upper)?;
            let control = below(&upper, Path::new(CONTROL));
            fs::create_dir_all(&control).context("create directory", &control)?;
        } else {
            self.read_only_root(&layout)?;
        }
        for (number, (path, treatment)) in layout.places.iter().enumerate() {
            let source = Source::new(path, *treatment == Treatment::Passed)?;
            if *treatment != Treatment::Layered {
                self.add(path, Kind::Show(source))?;
            } else if scaffold::mirror(&upper, path)? {
                let work = work.join(number.to_string());
                fs::create_dir_all(&work).context("create directory", &work)?;
                let options = overlay::options(path, &below(&upper, path), &work, VOLATILE)?;
                self.add(path, Kind::Layer(options, source))?;
            }
        }
        self.mask_state(&capture.state)?;
        Ok(self.actions)
    }

    fn refresh(mut self, capture: &Capture) -> Result<Vec<Action>> {
        for (path, treatment) in Layout::of(capture)?.places {
            if treatment == Treatment::Layered {
                self.add(path, Kind::Refresh)?;
            }
        }
        Ok(self.actions)
    }

    /// A root of its own, since the machine's has no place for [`CONTROL`].
    fn read_only_root(&mut self, layout: &Layout) -> Result<()> {
        self.add("/", Kind::Empty(c"retake-root".into(), c"mode=755"))?;
        self.add(CONTROL, Kind::Directory)?;
        for entry in fs::read_dir("/").context("read", "/")? {
            let entry = entry.context("read", "/")?;
            let path = entry.path();
            let kind = entry.file_type().context("read", &path)?;
            if kind.is_symlink() {
                let target = fs::read_link(&path).context("read", &path)?;
                self.add(&path, Kind::Symlink(c_string(target)?))?;
            } else if path != Path::new(CONTROL) {
                self.add(&path, if kind.is_dir() { Kind::Directory } else { Kind::File })?;
                if !layout.places.contains_key(&path) {
                    self.add(&path, Kind::Show(Source::new(&path, false)?))?;
                }
            }
        }
        self.add("/", Kind::Seal)
    }

    fn mask_state(&mut self, state: &Path) -> Result<()> {
        self.add(state, Kind::Empty(c"retake-state".into(), c"mode=700"))?;
        for entry in fs::read_dir(state).context("read", state)? {
            let name = entry.context("read", state)?.file_name();
            self.add(state.join(&name), Kind::Symlink(c_string(in_control(STATE).join(&name))?))?;
        }
        self.add(state, Kind::Seal)
    }

    fn control(mut self, capture: &Capture) -> Result<Vec<Action>> {
        let name = c_string(format!("{COVER_PREFIX}{}", capture.plan))?;
        self.add(CONTROL, Kind::Empty(name, c"mode=111"))?;
        self.add(in_control(VIEW), Kind::Directory)?;
        let mut shown = vec![
            (in_control(MACHINE), Source::new(Path::new("/"), false)?),
            (in_control(STATE), Source::new(&capture.state, true)?),
        ];
        for (position, path) in capture.reach.linked.iter().enumerate() {
            if path.is_dir() {
                shown.push((linked::mount_point(position), Source::new(path, true)?));
            }
        }
        for (place, source) in shown {
            self.add(&place, Kind::Directory)?;
            self.add(&place, Kind::Show(source))?;
        }
        self.add(CONTROL, Kind::Seal)?;
        Ok(self.actions)
    }
}

impl ReadyCapture {
    pub(crate) fn new(capture: &Capture) -> Result<Self> {
        let stage = &capture.layers.join("stage");
        fs::create_dir_all(stage).context("create directory", stage)?;
        let script = || Script { stage, actions: Vec::new() };
        let holder = Holder::find_at(&format!("{COVER_PREFIX}{}", capture.plan), CONTROL)?;
        // A volatile overlay leaves its work directory unfit for the next.
        let old_work = holder.is_none().then(|| Removal::start(&capture.work())).transpose()?;
        Ok(Self {
            _old_work: old_work,
            stage: c_string(stage)?,
            view: if holder.is_none() {
                script().view(capture)?
            } else {
                script().refresh(capture)?
            },
            holder,
            holders_view: c_string(in_control(VIEW))?,
            control: script().control(capture)?,
            staged_view: c_string(below(stage, &in_control(VIEW)))?,
        })
    }

    /// The user namespace that the child must join in order to share the view.
    pub(crate) fn user_namespace(&self) -> Option<&OwnedFd> {
        self.holder.as_ref()?.user_namespace()
    }

    /// Runs in the child. Mounts the view on the stage, and returns a copy of it.
    pub(super) fn view(&mut self) -> Result<OwnedFd, Errno> {
        if let Some(holder) = &self.holder {
            attach(&holder.clone_mount(Some(&self.holders_view))?, &self.stage)?;
        }
        look_up_sources(&mut self.view)?;
        perform(&self.view)?;
        clone_tree(&self.stage)
    }

    /// Runs in the child, and makes the view its root.
    pub(crate) fn enter(&mut self) -> Result<(), Errno> {
        look_up_sources(&mut self.control)?;
        let view = self.view()?;
        perform(&self.control)?;
        attach(&view, &self.staged_view)?;
        chdir(&*self.stage)
            .and_then(|()| pivot_root(c".", c"."))
            .and_then(|()| unmount(c".", UnmountFlags::DETACH))
            .and_then(|()| chdir(c"/"))
            .map_err(from_rustix)
    }
}

/// This comes before any mount on the stage, which a copy of the machine would include.
fn look_up_sources(actions: &mut [Action]) -> Result<(), Errno> {
    for action in actions {
        if let Kind::Show(source) | Kind::Layer(_, source) = &mut action.kind {
            let clone = if source.is_writable { clone_tree } else { clone_read_only };
            source.tree = match clone(&source.path) {
                // A later mount above it has covered it, or this user cannot get there anyway.
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES | Errno::ENOTCONN) => None,
                tree => Some(tree?),
            };
        }
    }
    Ok(())
}

fn perform(actions: &[Action]) -> Result<(), Errno> {
    let mut refusal = None;
    let mut has_layer = false;
    for Action { target, kind } in actions {
        let target = &**target;
        let no_flags = MsFlags::empty();
        match kind {
            Kind::Empty(name, options) => {
                mount(Some(&**name), target, Some(c"tmpfs"), no_flags, Some(*options))?;
            }
            Kind::Seal => {
                let flags = MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
                mount(ABSENT, target, ABSENT, flags, ABSENT)?;
            }
            Kind::Directory => mkdir(target, Mode::from(0o755)).map_err(from_rustix)?,
            Kind::File => mknodat(CWD, target, FileType::RegularFile, Mode::empty(), 0)
                .map_err(from_rustix)?,
            Kind::Symlink(text) => symlink(&**text, target).map_err(from_rustix)?,
            Kind::Show(source) => show(source, target)?,
            Kind::Refresh => refresh(target)?,
            Kind::Layer(options, source) => {
                let name = Some(c"retake-layer");
                match mount(name, target, Some(c"overlay"), no_flags, Some(&**options)) {
                    Ok(()) => has_layer = true,
                    Err(errno) if source.path.as_c_str() == c"/" => return Err(errno),
                    Err(errno) => {
                        refusal = Some(errno);
                        show(source, target)?;
                    }
                }
            }
        }
    }
    // If every overlay is refused, the trouble is with the upper layer.
    match refusal {
        Some(errno) if !has_layer => Err(errno),
        _ => Ok(()),
    }
}

/// Reconfiguring a filesystem, even with no option, drops the lookups that nobody uses.
fn refresh(target: &CStr) -> Result<(), Errno> {
    if !statfs(target).is_ok_and(|found| found.filesystem_type() == OVERLAYFS_SUPER_MAGIC) {
        return Ok(());
    }
    match fspick(CWD, target, FsPickFlags::FSPICK_CLOEXEC).map_err(from_rustix) {
        // The running command has no layer of its own there.
        Err(Errno::EINVAL) => Ok(()),
        picked => match fsconfig_reconfigure(picked?).map_err(from_rustix) {
            // That is an overlay of the machine's own.
            Err(Errno::EPERM) => Ok(()),
            outcome => outcome,
        },
    }
}

fn show(source: &Source, target: &CStr) -> Result<(), Errno> {
    match source.tree.as_ref().map(|tree| attach(tree, target)) {
        // A command has removed that place in the layer.
        None | Some(Err(Errno::ENOENT | Errno::ENOTDIR)) => Ok(()),
        Some(attached) => attached,
    }
}
