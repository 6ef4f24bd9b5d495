//! Notices that wait for the next hook call whose answer the agent reads.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake::{PlanId, Result};
use retake_sandbox_core::{IoContext, text};

/// Cursor reads no answer after a step, and the library tells of a loss of coverage only once. So
/// notices from after a step are kept in a file until the hook runs before the next one.
pub(super) struct DeferredNotices {
    /// It has a notice on each line.
    path: PathBuf,
}

impl DeferredNotices {
    pub(super) fn of(home: &Path, plan: &PlanId) -> Self {
        Self { path: home.join(format!("plans/{plan}/hook-notices")) }
    }

    pub(super) fn add(&self, notices: &[String]) -> Result<()> {
        if notices.is_empty() {
            return Ok(());
        }
        let lines: String = notices.iter().map(|notice| text::escape(notice) + "\n").collect();
        append(&self.path, &lines).context("write", &self.path)
    }

    pub(super) fn take(&self) -> Result<Vec<String>> {
        match read_and_remove(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            lines => Ok(lines.context("read", &self.path)?.lines().map(str::to_owned).collect()),
        }
    }
}

fn append(path: &Path, lines: &str) -> io::Result<()> {
    loop {
        let mut file = File::options().create(true).append(true).open(path)?;
        if lock_unless_removed(&file)? {
            return file.write_all(lines.as_bytes());
        }
    }
}

fn read_and_remove(path: &Path) -> io::Result<String> {
    let mut lines = String::new();
    let mut file = File::open(path)?;
    if lock_unless_removed(&file)? {
        file.read_to_string(&mut lines)?;
        fs::remove_file(path)?;
    }
    Ok(lines)
}

/// Says whether the file is still there: another hook may have taken it while this one waited.
fn lock_unless_removed(file: &File) -> io::Result<bool> {
    file.lock()?;
    Ok(file.metadata()?.nlink() > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_are_taken_once_and_in_order() {
        let directory = tempfile::tempdir().unwrap();
        let deferred = DeferredNotices { path: directory.path().join("notices") };
        deferred.add(&["One\nline.".to_owned()]).unwrap();
        deferred.add(&["Two.".to_owned()]).unwrap();
        assert_eq!(deferred.take().unwrap(), [r"One\nline.", "Two."]);
        assert!(deferred.take().unwrap().is_empty());
    }
}
