//! Measuring what files take on disk.

use std::{fs, path::Path};

use rustix::fs::{SeekFrom, seek};

/// The bytes that the files below `path` take on disk.
pub(crate) fn disk_usage(path: &Path) -> u64 {
    if path.symlink_metadata().unwrap().is_file() {
        return written_bytes(&fs::File::open(path).unwrap());
    }
    // Anything that cannot be listed, such as a socket, holds no data.
    let Ok(entries) = fs::read_dir(path) else { return 0 };
    entries.map(|entry| disk_usage(&entry.unwrap().path())).sum()
}

/// A file's length without its holes. A count of blocks would include those that XFS reserves for a
/// while past a file's end.
fn written_bytes(file: &fs::File) -> u64 {
    let mut total = 0;
    let mut end = 0;
    while let Ok(start) = seek(file, SeekFrom::Data(end)) {
        end = seek(file, SeekFrom::Hole(start)).unwrap();
        total += end - start;
    }
    total
}
