//! Finding the entries of a directory that are bind-mounted somewhere, as into a container.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::{fd::AsRawFd, unix::ffi::OsStringExt},
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, StatxFlags, statx};

/// One line of a `mountinfo` file.
struct Mount<'a> {
    id: &'a [u8],
    device: &'a [u8],
    /// What is mounted, as a path from the top of its filesystem.
    source: PathBuf,
    target: PathBuf,
}

fn parse(table: &[u8]) -> impl Iterator<Item = Mount<'_>> {
    table.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut fields = line.split(|byte| *byte == b' ');
        Some(Mount {
            id: fields.next()?,
            device: fields.nth(1)?,
            source: unescape(fields.next()?),
            target: unescape(fields.next()?),
        })
    })
}

/// The kernel writes spaces, newlines and backslashes as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        bytes.push(digits.iter().fold(0u8, |value, digit| value << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// The paths below `root`, relative to it, that a process which we can see has mounted.
pub(crate) fn sources_below(root: &File) -> io::Result<BTreeSet<PathBuf>> {
    let mut sources = BTreeSet::new();
    let own_table = match fs::read("/proc/thread-self/mountinfo") {
        // Without /proc, no process can be seen.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(sources),
        table => table?,
    };
    let id = statx(root, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id.to_string();
    let path = fs::read_link(format!("/proc/thread-self/fd/{}", root.as_raw_fd()))?;
    // An overlay that was mounted for this write alone is in no table.
    let Some(own) = parse(&own_table).find(|mount| mount.id == id.as_bytes()) else {
        return Ok(sources);
    };
    let Ok(below_target) = path.strip_prefix(&own.target) else { return Ok(sources) };
    let top = own.source.join(below_target);

    let mut first_lines = HashSet::new();
    for process in fs::read_dir("/proc")? {
        let process = process?;
        if !process.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit) {
            continue;
        }
        // Processes end while we look.
        let Ok(Some(table)) = read_new_table(&process.path(), &mut first_lines) else { continue };
        // The kernel marks a source that has no name any more.
        let is_deleted =
            |mount: &Mount| mount.source.as_os_str().as_encoded_bytes().ends_with(b"//deleted");
        for mount in parse(&table).filter(|mount| mount.device == own.device) {
            if let Ok(source) = mount.source.strip_prefix(&top)
                && source != ""
                && !is_deleted(&mount)
            {
                sources.insert(source.to_owned());
            }
        }
    }
    Ok(sources)
}

/// The mount table of `process`, unless it was read before. Most processes share one, and its
/// first line has the id of a mount, which no other namespace has.
fn read_new_table(
    process: &Path,
    first_lines: &mut HashSet<Vec<u8>>,
) -> io::Result<Option<Vec<u8>>> {
    let mut reader = BufReader::with_capacity(128, File::open(process.join("mountinfo"))?);
    let mut table = Vec::new();
    reader.read_until(b'\n', &mut table)?;
    if !first_lines.insert(table.clone()) {
        return Ok(None);
    }
    reader.read_to_end(&mut table)?;
    Ok(Some(table))
}
