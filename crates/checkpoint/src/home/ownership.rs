//! Working as root in another user's store, as under `sudo -E`, without shutting that user out.

use std::{
    env,
    fs::File,
    io,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
};

use retake_os::{self as os, Errno, fs::FileType};
use retake_sandbox_core::{IoContext, Result};
use retake_store::create_durable_directory;
use retake_tree_store::open_root;

/// What retake keeps in its home, which may have other uses too.
const OWN_NAMES: [&str; 13] = [
    "backup",
    "cache",
    "catalog.db",
    "catalog.db-shm",
    "catalog.db-wal",
    "engines",
    "first-checkpoint.lock",
    "locks",
    "plans",
    "pulls",
    "pushes",
    "secrets",
    "store",
];
/// The start of the names of the directories in which a repair sets files aside.
const SET_ASIDE: &[u8] = b"damaged-";

/// The user whom a store belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    uid: u32,
    gid: u32,
}

impl Owner {
    /// The owner of `home`, if this process is root and the owner is someone else. If `home` does
    /// not exist yet and lies in a user's home directory, this creates it for that user.
    pub(crate) fn other_than_root(home: &Path) -> Result<Option<Self>> {
        if !os::user::is_root() {
            return Ok(None);
        }
        let missing: Vec<&Path> = home.ancestors().take_while(|path| !path.exists()).collect();
        let owned_path = match env::home_dir() {
            _ if missing.is_empty() => home.to_owned(),
            Some(users) if home.starts_with(&users) && users.exists() => users,
            _ => return Ok(None),
        };
        let found = owned_path.metadata().context("read", &owned_path)?;
        if found.uid() == 0 {
            return Ok(None);
        }
        create_durable_directory(home)?;
        for path in missing {
            chown(path, Some(found.uid()), Some(found.gid())).context("set the owner of", path)?;
        }
        Ok(Some(Self { uid: found.uid(), gid: found.gid() }))
    }

    /// Makes this user the owner of root's files in `home`, but for those in sandboxes.
    pub(crate) fn hand_back(self, home: &Path) -> Result<()> {
        let directory = open_root(home)?;
        for name in os::fs::list(&directory).context("list", home)? {
            if OWN_NAMES.iter().any(|own| own.as_bytes() == name) || name.starts_with(SET_ASIDE) {
                let path = os::fs::join(Path::new(""), &name);
                self.hand_back_entry(&directory, &name, &path)
                    .context("hand back", home.join(&path))?;
            }
        }
        Ok(())
    }

    /// Hands back the entry `name` of `parent`, and all below it. `path` is its path from the home.
    fn hand_back_entry(self, parent: &File, name: &[u8], path: &Path) -> io::Result<()> {
        // In `plans/ID/N`, these hold the sandbox's own files, whose owners are part of its state.
        let in_sandbox = path.starts_with("plans") && path.components().count() == 4;
        if in_sandbox && name == b"upper" {
            return Ok(());
        }
        // The user may change the directory meanwhile, so all is done through one descriptor.
        let entry = match os::fs::open_handle(parent, name) {
            Err(Errno::ENOENT) => return Ok(()),
            entry => entry?,
        };
        let stat = os::fs::stat(&entry, b"")?;
        let is_directory = stat.file_type() == FileType::Directory;
        if stat.mount_root {
            return Ok(());
        }
        // A file with another name may be one of root's own from elsewhere.
        if stat.uid == 0 && (is_directory || stat.links == 1) {
            os::fs::set_owner_by_handle(&entry, self.uid, self.gid)?;
        }
        if !is_directory || (in_sandbox && name == b"tree") {
            return Ok(());
        }
        let directory = match os::fs::open_directory(&entry, b".") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            directory => directory?,
        };
        for name in os::fs::list(&directory)? {
            self.hand_back_entry(&directory, &name, &os::fs::join(path, &name))?;
        }
        Ok(())
    }
}
