//! Entering namespaces. That happens between fork and exec.
#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
    sys::{
        socket::{AddressFamily, SockFlag, SockType, socket},
        stat::Mode,
    },
    unistd::{getegid, geteuid, write},
};
use rustix::thread::{CapabilitySet, capabilities};

use crate::step::Step;

/// For an argument that a mount does not have.
pub(crate) const ABSENT: Option<&CStr> = None;

/// The maps that keep this user's ids what they are in a new user namespace.
pub(crate) struct IdMaps {
    uid_map: String,
    gid_map: String,
}

impl IdMaps {
    pub(crate) fn current() -> Self {
        let uid = geteuid();
        let gid = getegid();
        Self { uid_map: format!("{uid} {uid} 1"), gid_map: format!("{gid} {gid} 1") }
    }

    /// Moves into a mount namespace of its own, from which no mount spreads. It is owned by
    /// `user_namespace` if that is given, and otherwise by a new one if privileges are lacking.
    pub(crate) fn enter(&self, user_namespace: Option<&OwnedFd>) -> io::Result<()> {
        if let Some(namespace) = user_namespace {
            Step::Join.check(setns(namespace, CloneFlags::CLONE_NEWUSER))?;
        }
        Step::Namespace.check(self.unshare_mounts())?;
        // Mounts that are made outside still show up here.
        let propagation = MsFlags::MS_SLAVE | MsFlags::MS_REC;
        Step::Namespace.check(mount(ABSENT, c"/", ABSENT, propagation, ABSENT))
    }

    fn unshare_mounts(&self) -> Result<(), Errno> {
        match unshare(CloneFlags::CLONE_NEWNS) {
            Err(Errno::EPERM) => {}
            outcome => return outcome,
        }
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        write_setting(c"/proc/self/setgroups", "deny")?;
        write_setting(c"/proc/self/uid_map", &self.uid_map)?;
        write_setting(c"/proc/self/gid_map", &self.gid_map)
    }
}

fn write_setting(path: &CStr, text: &str) -> Result<(), Errno> {
    let file = open(path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
    write(file, text.as_bytes())?;
    Ok(())
}

/// Whether this process can make mounts without a user namespace, and sees every owner as it is.
pub(crate) fn is_privileged() -> bool {
    let has_all_ids = std::fs::read_to_string("/proc/self/uid_map")
        .is_ok_and(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
    has_all_ids
        && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// Moves into a network that has only a loopback interface of its own.
pub(crate) fn cut_network() -> io::Result<()> {
    Step::Network.check(unshare(CloneFlags::CLONE_NEWNET))?;
    Step::Network.check(bring_up_loopback())
}

fn bring_up_loopback() -> Result<(), Errno> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 },
    };
    // SAFETY: the socket is open, and this request reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}
