//! Passing an open file to another process.
#![allow(unsafe_code)]

use std::{
    io::{IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::net::UnixStream,
    },
};

use nix::{
    errno::Errno,
    sys::socket::{ControlMessageOwned, MsgFlags, recvmsg},
};
use retake_os::from_rustix;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

/// Runs in the child. nix's `sendmsg` allocates, so this is rustix's.
pub(crate) fn send(socket: &UnixStream, descriptor: &OwnedFd) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [descriptor.as_fd()];
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&descriptors));
    // A descriptor travels only with some data.
    sendmsg(socket, &[IoSlice::new(b"!")], &mut message, SendFlags::empty())
        .map_err(from_rustix)?;
    Ok(())
}

/// Waits for the descriptor that [`send`] has sent. The error is `EBADMSG` if the other end is
/// closed first.
pub(crate) fn receive(socket: &UnixStream) -> Result<OwnedFd, Errno> {
    let mut space = nix::cmsg_space!(RawFd);
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut space), flags)?;
    let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs()?.next() else {
        return Err(Errno::EBADMSG);
    };
    let descriptor = *descriptors.first().ok_or(Errno::EBADMSG)?;
    // SAFETY: the kernel has just opened it for this process, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}
