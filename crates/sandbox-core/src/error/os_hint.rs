//! What to do about an error of the operating system.

use std::io::{self, ErrorKind};

const FAILING_DISK: &str =
    "The disk or its filesystem may be failing. See what `dmesg` says of it.";

/// The next step after `cause`, if it is a common one.
pub(crate) fn hint_for(cause: &io::Error) -> Option<&'static str> {
    cause.raw_os_error().and_then(by_number).or_else(|| by_kind(cause.kind()))
}

/// The errors that have no [`ErrorKind`] of their own.
fn by_number(number: i32) -> Option<&'static str> {
    Some(match number {
        libc::EMFILE => {
            "Raise the limit on open files, as with `ulimit -n 8192`, then try again. \
             If that is refused, the hard limit has to be raised first."
        }
        libc::ENFILE => {
            "The whole system is out of open files. Close some programs, then try again."
        }
        libc::EPERM => {
            "Check that it is yours, that `lsattr` shows neither `i` nor `a` for it, \
             and that its filesystem allows this."
        }
        libc::EIO | libc::EBADMSG => FAILING_DISK,
        #[cfg(target_os = "linux")]
        libc::EUCLEAN => FAILING_DISK,
        libc::ELOOP => {
            "Check the symlinks on that path: they lead in a circle, or are not allowed."
        }
        libc::EILSEQ => "Its filesystem takes only names in its own encoding. Rename it.",
        libc::ENOLCK => "Set RETAKE_HOME to a directory on a filesystem that has file locks.",
        libc::ENOTCONN | libc::ENODEV | libc::ESTALE => {
            "Its filesystem is no longer connected. Mount it again, then try again."
        }
        libc::EAGAIN => {
            "The system is short of processes or memory. Check `ulimit -u`, \
             or close some programs, then try again."
        }
        _ => return None,
    })
}

fn by_kind(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "Free some space on that filesystem, then try again."
        }
        ErrorKind::PermissionDenied => {
            "Check that you may write there and read it, then try again."
        }
        ErrorKind::ReadOnlyFilesystem => {
            "Its filesystem is read-only. Mount it for writing, then try again."
        }
        ErrorKind::NotFound => "Check that the path exists, with every directory on the way to it.",
        ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty => {
            "Move what is there out of the way, then try again."
        }
        ErrorKind::NotADirectory => "Part of that path is a file where a directory is needed.",
        ErrorKind::IsADirectory => "That path is a directory where a file is needed.",
        ErrorKind::InvalidFilename => "Use a shorter name, or a shorter path to it.",
        ErrorKind::FileTooLarge => {
            "The file is larger than its filesystem, or `ulimit -f`, allows. \
             Raise the limit, or use another filesystem."
        }
        ErrorKind::TooManyLinks => "Remove some of its hard links, or use another filesystem.",
        ErrorKind::CrossesDevices => "Put both paths on one filesystem, then try again.",
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => {
            "Stop the program that uses it, or unmount what is mounted there, then try again."
        }
        ErrorKind::OutOfMemory => "Free some memory, or raise `ulimit -v`, then try again.",
        ErrorKind::Unsupported => {
            "Its filesystem or this kernel cannot do that. `retake doctor` lists what works here."
        }
        ErrorKind::ConnectionRefused
        | ErrorKind::ConnectionReset
        | ErrorKind::BrokenPipe
        | ErrorKind::TimedOut => "Check that the other end is running, then try again.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_common_error_gets_the_hint_that_fits_it() {
        for (number, phrase) in [
            (libc::ENFILE, "whole system"),
            (libc::EPERM, "lsattr"),
            (libc::EILSEQ, "encoding"),
            (libc::ESTALE, "Mount it again"),
            (libc::ENOTEMPTY, "out of the way"),
            (libc::EISDIR, "is a directory"),
            (libc::ENAMETOOLONG, "shorter"),
            (libc::EFBIG, "ulimit -f"),
            (libc::EMLINK, "hard links"),
            (libc::EXDEV, "one filesystem"),
            (libc::ETXTBSY, "Stop the program"),
            (libc::ENOMEM, "memory"),
            (libc::ETIMEDOUT, "other end"),
        ] {
            let hint = hint_for(&io::Error::from_raw_os_error(number)).unwrap();
            assert!(hint.contains(phrase), "{number}: {hint}");
        }
    }
}
