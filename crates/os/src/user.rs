//! The user that this process runs as.

use std::sync::LazyLock;

use nix::unistd::{getegid, geteuid, getgroups};

/// The effective user id.
pub fn uid() -> u32 {
    static UID: LazyLock<u32> = LazyLock::new(|| geteuid().as_raw());
    *UID
}

/// The effective group id.
pub fn gid() -> u32 {
    getegid().as_raw()
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    uid() == 0
}

/// Whether this process runs as the user `id`.
pub fn is(id: u32) -> bool {
    uid() == id
}

/// Whether this process may give one of its files this owner and group.
pub fn may_own(user: u32, group: u32) -> bool {
    static GROUPS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let supplementary = getgroups().unwrap_or_default();
        supplementary.into_iter().map(|group| group.as_raw()).chain([gid()]).collect()
    });
    is_root() || (is(user) && GROUPS.contains(&group))
}
