//! Extended attributes.

use std::{fs::File, io};

use rustix::{fs, io::Errno};
use serde::{Deserialize, Serialize};

/// The name of the attribute that holds an SELinux label.
pub const LABEL: &[u8] = b"security.selinux";

/// An extended attribute. It is stored by position, so its fields keep their order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Xattr {
    /// Its name, with the namespace.
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
    /// Its value.
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

/// Runs an xattr call with a buffer that usually suffices, then with the kernel's largest.
pub(super) fn with_buffer(
    call: impl Fn(&mut [u8]) -> Result<usize, Errno>,
) -> Result<Vec<u8>, Errno> {
    let attempt = |buffer: &mut [u8]| call(buffer).map(|length| buffer[..length].to_vec());
    match attempt(&mut [0; 256]) {
        Err(Errno::RANGE) => attempt(&mut vec![0; 64 << 10]),
        outcome => outcome,
    }
}

/// A file's extended attributes, ACLs among them, sorted by name.
///
/// The SELinux label is left out: the system's policy assigns it by location.
pub fn all(file: &File) -> io::Result<Vec<Xattr>> {
    let names = match with_buffer(|buffer| fs::flistxattr(file, buffer)) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => return Ok(Vec::new()),
        names => names?,
    };
    let mut found = Vec::new();
    for name in names.split(|byte| *byte == 0) {
        if name.is_empty() || name == LABEL {
            continue;
        }
        match with_buffer(|buffer| fs::fgetxattr(file, name, buffer)) {
            Ok(value) => found.push(Xattr { name: name.to_vec(), value }),
            Err(Errno::NODATA) => {}
            Err(error) => return Err(error.into()),
        }
    }
    found.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

/// Sets an extended attribute, or removes it if `value` is `None`.
pub fn set(file: &File, name: &[u8], value: Option<&[u8]>) -> io::Result<()> {
    Ok(match value {
        Some(value) => fs::fsetxattr(file, name, value, fs::XattrFlags::empty()),
        None => fs::fremovexattr(file, name),
    }?)
}
