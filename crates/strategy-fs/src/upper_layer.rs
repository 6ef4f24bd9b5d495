//! The marks that overlayfs leaves in an upper layer.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
};

use retake_sandbox_core::{IoContext, Result};
use retake_store::tree::{Attributes, FileNode};

/// overlayfs keeps its own records in attributes with this prefix, and hides them.
const PRIVATE_PREFIX: &[u8] = b"user.overlay.";

/// Whether `path` marks a deletion.
pub(crate) fn is_whiteout(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        found => found
            .map(|found| found.file_type().is_char_device() && found.rdev() == 0)
            .context("read", path),
    }
}

/// Whether `file` marks a deletion, in the form that needs no device.
pub(crate) fn is_whiteout_file(file: &FileNode) -> bool {
    file.content.size == 0 && overlay_xattr(&file.attributes, b"whiteout").is_some()
}

/// Whether a directory with these attributes hides all that the lower layer has in it.
pub(crate) fn is_opaque(attributes: &Attributes) -> bool {
    overlay_xattr(attributes, b"opaque") == Some(b"y")
}

/// The value of one of overlayfs's own attributes.
fn overlay_xattr<'a>(attributes: &'a Attributes, name: &[u8]) -> Option<&'a [u8]> {
    let found = attributes
        .xattrs
        .iter()
        .find(|xattr| xattr.name.strip_prefix(PRIVATE_PREFIX) == Some(name));
    found.map(|xattr| xattr.value.as_slice())
}

pub(crate) fn without_overlay_xattrs(attributes: &Attributes) -> Attributes {
    let mut attributes = attributes.clone();
    attributes.xattrs.retain(|xattr| !xattr.name.starts_with(PRIVATE_PREFIX));
    attributes
}
