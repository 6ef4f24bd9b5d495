//! What `--network private` needs.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::Once};

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};

use super::{World, is_root, require_mounts, require_program};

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
