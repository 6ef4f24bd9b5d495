//! Telling the parent which step of the setup failed.
//!
//! A child can pass back only one number, so the step rides in the bits above the errno.

use std::io;

use nix::errno::Errno;
use retake_sandbox_core::{Error, ErrorKind};

const ERRNO_BITS: u32 = 16;

#[derive(Clone, Copy)]
pub(crate) enum Step {
    Namespace = 1,
    Join,
    Overlay,
    Bind,
    Network,
    Directory,
    Landlock,
    JoinNetwork,
    Capture,
    Hide,
    Intercept,
    /// Not a failure: the child was only to do its setup, and has.
    Done,
}

const NAMESPACE_HINT: &str = "Allow user namespaces: sysctl user.max_user_namespaces must be above 0 and, on Ubuntu, \
                              kernel.apparmor_restrict_unprivileged_userns must be 0. A container needs CAP_SYS_ADMIN.";

pub(crate) const LANDLOCK_HINT: &str =
    "It needs Linux 6.2, with `landlock` among the security modules (the `lsm=` boot option).";

/// A step that can fail: what it does, and how to get it to work.
struct Advice {
    step: Step,
    action: &'static str,
    hint: &'static str,
}

const ADVICE: [Advice; 11] = [
    Advice { step: Step::Namespace, action: "create a mount namespace", hint: NAMESPACE_HINT },
    Advice {
        step: Step::Join,
        action: "share the overlay of a running command",
        hint: "Wait for the plan's other commands to end.",
    },
    Advice {
        step: Step::Overlay,
        action: "mount the overlay",
        hint: "It needs Linux 5.11, and $RETAKE_HOME on a filesystem such as ext4, XFS or btrfs.",
    },
    Advice {
        step: Step::Bind,
        action: "mount a sandbox over its original",
        hint: "Check that the original still exists.",
    },
    Advice { step: Step::Network, action: "make a network namespace", hint: NAMESPACE_HINT },
    Advice {
        step: Step::Directory,
        action: "enter the sandbox",
        hint: "Check that you may enter its directory.",
    },
    Advice { step: Step::Landlock, action: "restrict writes with Landlock", hint: LANDLOCK_HINT },
    Advice {
        step: Step::JoinNetwork,
        action: "enter the plan's network",
        hint: "Wait for the plan's other commands to end, and run it as the user who made the plan.",
    },
    Advice {
        step: Step::Capture,
        action: "put a layer over the machine",
        hint: "It needs Linux 5.12, and $RETAKE_HOME on a filesystem such as ext4, XFS or btrfs.",
    },
    Advice { step: Step::Hide, action: "hide a path", hint: "It needs Linux 5.12." },
    Advice {
        step: Step::Intercept,
        action: "intercept a command's system calls",
        hint: "It needs Linux 5.8, and no other program that intercepts them already.",
    },
];

impl Step {
    pub(crate) fn error(self, errno: i32) -> io::Error {
        io::Error::from_raw_os_error((self as i32) << ERRNO_BITS | errno)
    }

    /// Marks the failure of `result` as this step's.
    pub(crate) fn check<T>(self, result: Result<T, Errno>) -> io::Result<T> {
        result.map_err(|errno| self.error(errno as i32))
    }

    pub(crate) fn is_in(self, error: &io::Error) -> bool {
        error.raw_os_error().is_some_and(|code| code >> ERRNO_BITS == self as i32)
    }
}

/// The cause of a failed spawn, if that is the directory which the command was to start in.
pub fn directory_failure(error: &io::Error) -> Option<io::Error> {
    let code = error.raw_os_error().filter(|_| Step::Directory.is_in(error))?;
    Some(cause_in(code))
}

fn cause_in(code: i32) -> io::Error {
    io::Error::from_raw_os_error(code & ((1 << ERRNO_BITS) - 1))
}

/// The error of a failed spawn, if it was the confinement that failed and not the program.
pub fn explain(error: &io::Error) -> Option<Error> {
    let code = error.raw_os_error()?;
    let Advice { action, hint, .. } = ADVICE.iter().find(|advice| advice.step.is_in(error))?;
    Some(
        Error::new(ErrorKind::Unavailable, format!("cannot {action}"))
            .with_hint(*hint)
            .with_source(cause_in(code)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_step_is_told_from_a_program_that_cannot_start() {
        let failed = Step::Overlay.check::<()>(Err(Errno::ENOENT)).unwrap_err();
        let described = explain(&failed).unwrap().describe();
        assert_eq!(described, "cannot mount the overlay: No such file or directory (os error 2)");
        assert!(explain(&Errno::ENOENT.into()).is_none());
    }
}
