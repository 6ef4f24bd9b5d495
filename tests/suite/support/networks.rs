//! What `--network private` needs, and a network with nothing else in it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command, sync::Once};

use rustix::{
    fs::{CWD, FileType, Mode, makedev, mknodat},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::{World, capture, is_root, require_mounts, require_program};

/// Some machines keep the tunnel device for root. The tests have a mount namespace of their own, and
/// put one there that anyone may open.
pub(crate) fn require_private_networks(world: &World) {
    static DEVICE: Once = Once::new();
    require_program("pasta");
    if is_root() && Path::new("/dev/net").is_dir() {
        require_mounts();
        DEVICE.call_once(|| {
            let flags = rustix::mount::MountFlags::empty();
            rustix::mount::mount("tmpfs", "/dev/net", "tmpfs", flags, None).unwrap();
            mknodat(
                CWD,
                "/dev/net/tun",
                FileType::CharacterDevice,
                Mode::empty(),
                makedev(10, 200),
            )
            .unwrap();
            fs::set_permissions("/dev/net/tun", fs::Permissions::from_mode(0o666)).unwrap();
        });
    }
    world.require("--network private");
}

/// Moves this thread, with the threads and programs that it starts, into a network that has only a
/// loopback interface of its own, and gives it mounts of its own.
#[allow(unsafe_code)]
pub(crate) fn enter_namespaces() {
    // SAFETY: this does not unshare the descriptor table, which is the call's only hazard.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET | UnshareFlags::NEWNS) }.unwrap();
    capture(Command::new("busybox").args(["ip", "link", "set", "lo", "up"]), "ip").exits(0);
}
