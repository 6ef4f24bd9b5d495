//! The mount tables of processes.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, StatxFlags, statx};

use super::process::{self, Process};

/// Where this process's table is.
pub const OWN_TABLE: &str = "/proc/self/mountinfo";

/// One line of a table.
#[derive(Debug, PartialEq, Eq)]
pub struct Mount {
    id: u64,
    device: Vec<u8>,
    /// What is mounted, as a path from the top of its filesystem.
    pub root: PathBuf,
    /// Where it is mounted.
    pub target: PathBuf,
    /// The device, or the name that the filesystem was mounted under.
    pub source: PathBuf,
    /// The type of its filesystem, such as `ext4`.
    pub filesystem: String,
    /// Whether it refuses writes.
    pub is_read_only: bool,
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|byte| *byte == b' ');
        let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let device = fields.nth(1)?.to_vec();
        let root = unescape(fields.next()?);
        let target = unescape(fields.next()?);
        let is_read_only = fields.next()?.starts_with(b"ro");
        // Any number of optional fields end with a dash.
        let mut fields = fields.skip_while(|field| field != b"-");
        let filesystem = String::from_utf8_lossy(fields.nth(1)?).into_owned();
        let source = unescape(fields.next()?);
        Some(Self { id, device, root, target, source, filesystem, is_read_only })
    }

    /// The kernel marks what is mounted if that has no name any more.
    fn is_deleted(&self) -> bool {
        self.root.as_os_str().as_encoded_bytes().ends_with(b"//deleted")
    }
}

fn parse(table: &[u8]) -> impl Iterator<Item = Mount> {
    table.split(|byte| *byte == b'\n').filter_map(Mount::parse)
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

/// The mounts that this process sees.
pub fn own() -> io::Result<Vec<Mount>> {
    Ok(parse(&fs::read(OWN_TABLE)?).collect())
}

/// The mounts that `process` sees.
pub fn of(process: Process) -> io::Result<Vec<Mount>> {
    Ok(parse(&fs::read(process.directory().join("mountinfo"))?).collect())
}

/// The mount points strictly below `directory`.
pub fn targets_below(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let targets = own()?.into_iter().map(|mount| mount.target);
    Ok(targets.filter(|target| target != directory && target.starts_with(directory)).collect())
}

/// The paths below `root`, relative to it, that a process which we can see has mounted somewhere,
/// as into a container.
pub fn sources_below(root: &File) -> io::Result<BTreeSet<PathBuf>> {
    let mut sources = BTreeSet::new();
    let own_table = match fs::read("/proc/thread-self/mountinfo") {
        // Without /proc, no process can be seen.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(sources),
        table => table?,
    };
    let id = statx(root, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id;
    let path = fs::read_link(crate::fs::path_through(root))?;
    // An overlay that was mounted for this write alone is in no table.
    let Some(own) = parse(&own_table).find(|mount| mount.id == id) else {
        return Ok(sources);
    };
    let Ok(below_target) = path.strip_prefix(&own.target) else { return Ok(sources) };
    let top = own.root.join(below_target);

    let mut first_lines = HashSet::new();
    for process in process::all()? {
        // Processes end while we look.
        let Ok(Some(table)) = read_new_table(process, &mut first_lines) else { continue };
        for mount in parse(&table).filter(|mount| mount.device == own.device) {
            if let Ok(source) = mount.root.strip_prefix(&top)
                && source != ""
                && !mount.is_deleted()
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
    process: Process,
    first_lines: &mut HashSet<Vec<u8>>,
) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(process.directory().join("mountinfo"))?;
    let mut reader = BufReader::with_capacity(128, file);
    let mut table = Vec::new();
    reader.read_until(b'\n', &mut table)?;
    if !first_lines.insert(table.clone()) {
        return Ok(None);
    }
    reader.read_to_end(&mut table)?;
    Ok(Some(table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_have_escapes_and_optional_fields() {
        let line = br"36 35 98:0 /a\040b /mnt/c\134d rw shared:1 master:2 - ext4 /dev/sda rw";
        let expected = Mount {
            id: 36,
            device: b"98:0".to_vec(),
            root: "/a b".into(),
            target: r"/mnt/c\d".into(),
            source: "/dev/sda".into(),
            filesystem: "ext4".into(),
            is_read_only: false,
        };
        assert_eq!(Mount::parse(line), Some(expected));
        assert_eq!(Mount::parse(b""), None);
    }
}
