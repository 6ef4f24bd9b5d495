//! The copy of the catalog that `retake repair` brings it back from.
//!
//! It is a header, a line with every row, and then a line for each later write with the rows that
//! this changed. A line is added inside its transaction, so SQLite's own lock keeps the lines in
//! order. If the copy is not at the write before, or has grown long, it is made anew.
//!
//! Only a new copy is synced. A line that a loss of power takes is made up for by the next write.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{IoContext, Result};
use retake_store::{create_durable_directory, database, entries_of, sync_directory};
use rusqlite::{Connection, OptionalExtension, params_from_iter};
use serde::{Deserialize, Serialize};

/// Each table, with its columns beside the row's number.
const TABLES: [(&str, &str); 4] = [
    ("plans", "id, name, stage, record"),
    ("checkpoints", "id, plan_id, label, record"),
    ("journal", "plan_id, record"),
    ("upkeep", "record"),
];
/// Later lines may take as much as the first, and this much more.
const SPARE_BYTES: u64 = 4 << 20;
const HEADER_BYTES: usize = 3 * 17;
const CHECKSUM_DIGITS: usize = 16;
const UNFINISHED_PREFIX: &str = ".unfinished-";

/// The rows that have changed since the copy was last written, each by its table and its number.
pub(super) type ChangedRows = BTreeSet<(String, i64)>;

pub(super) fn path(home: &Path) -> PathBuf {
    home.join("backup/catalog")
}

/// The first line: three numbers of 16 hexadecimal digits.
struct Header {
    /// The number of the last write that the copy has.
    count: u64,
    /// The file's length when it was made, and now.
    first_length: u64,
    length: u64,
}

impl Header {
    fn read(file: &File) -> Option<Self> {
        let mut bytes = [0; HEADER_BYTES];
        file.read_exact_at(&mut bytes, 0).ok()?;
        let mut words = str::from_utf8(&bytes).ok()?.split_whitespace();
        let mut number = || u64::from_str_radix(words.next()?, 16).ok();
        Some(Self { count: number()?, first_length: number()?, length: number()? })
    }

    fn to_line(&self) -> String {
        format!("{:016x} {:016x} {:016x}\n", self.count, self.first_length, self.length)
    }
}

/// What one write did.
#[derive(Serialize, Deserialize)]
pub(super) struct Write {
    pub(super) count: i32,
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    table: String,
    number: i64,
    /// Absent if it was deleted. Every column is text or null.
    values: Option<Vec<Option<String>>>,
}

impl Write {
    /// With a checksum at its start.
    fn to_line(&self) -> serde_json::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        Ok([checksum(&json).as_bytes(), &json, b"\n"].concat())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let (sum, json) = line.split_at_checked(CHECKSUM_DIGITS)?;
        serde_json::from_slice(json).ok().filter(|_| sum == checksum(json).as_bytes())
    }

    /// Does the same to `db`.
    pub(super) fn replay(&self, db: &Connection) -> rusqlite::Result<()> {
        for Row { table, number, values } in &self.rows {
            let Some((table, columns)) = TABLES.iter().find(|(name, _)| name == table) else {
                continue;
            };
            let Some(values) = values else {
                db.execute(&format!("DELETE FROM {table} WHERE rowid = ?"), [number])?;
                continue;
            };
            let marks = ", ?".repeat(values.len());
            let sql = format!("REPLACE INTO {table} (rowid, {columns}) VALUES ({number}{marks})");
            db.execute(&sql, params_from_iter(values))?;
        }
        Ok(())
    }
}

fn checksum(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..CHECKSUM_DIGITS].to_owned()
}

fn read_row(table: &str, row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let columns = 1..row.as_ref().column_count();
    let values = columns.map(|index| row.get(index)).collect::<rusqlite::Result<_>>()?;
    Ok(Row { table: table.to_owned(), number: row.get(0)?, values: Some(values) })
}

fn changed_rows(db: &Connection, changed: &ChangedRows) -> rusqlite::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (name, number) in changed {
        let Some((table, columns)) = TABLES.iter().find(|(table, _)| table == name) else {
            continue;
        };
        let sql = format!("SELECT rowid, {columns} FROM {table} WHERE rowid = ?");
        let found = db.query_row(&sql, [number], |row| read_row(table, row)).optional()?;
        rows.push(found.unwrap_or(Row { table: name.clone(), number: *number, values: None }));
    }
    Ok(rows)
}

fn all_rows(db: &Connection) -> rusqlite::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (table, columns) in TABLES {
        let mut statement = db.prepare(&format!("SELECT rowid, {columns} FROM {table}"))?;
        for row in statement.query_map([], |row| read_row(table, row))? {
            rows.push(row?);
        }
    }
    Ok(rows)
}

/// Brings the copy up to the write with the number `count`, which `db` is about to commit.
pub(super) fn follow(
    home: &Path,
    db: &Connection,
    count: i32,
    changed: &ChangedRows,
) -> Result<()> {
    let path = path(home);
    let file = match File::options().read(true).write(true).open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return renew(home, db, count),
        file => file.context("open", &path)?,
    };
    let length = file.metadata().context("read", &path)?.len();
    let is_usable = |header: &Header| {
        header.count.checked_add(1) == Some(count as u64)
            && header.length == length
            && length / 2 < header.first_length.saturating_add(SPARE_BYTES / 2)
    };
    let Some(header) = Header::read(&file).filter(is_usable) else { return renew(home, db, count) };
    let rows = changed_rows(db, changed).map_err(|cause| database::error(&path, cause))?;
    let line = Write { count, rows }.to_line().context("write", &path)?;
    let header = Header { count: count as u64, length: length + line.len() as u64, ..header };
    file.write_all_at(&line, length)
        .and_then(|()| file.write_all_at(header.to_line().as_bytes(), 0))
        .context("write", &path)
}

/// Makes the copy anew, without the rows that were deleted. `db` has the lock for writing.
pub(super) fn renew(home: &Path, db: &Connection, count: i32) -> Result<()> {
    let path = path(home);
    let directory = path.parent().unwrap_or(home);
    let rows = all_rows(db).map_err(|cause| database::error(&path, cause))?;
    let line = Write { count, rows }.to_line().context("write", &path)?;
    let length = (HEADER_BYTES + line.len()) as u64;
    let header = Header { count: count as u64, first_length: length, length }.to_line();
    create_durable_directory(directory)?;
    for leftover in entries_of(directory)? {
        if leftover
            .file_name()
            .is_some_and(|it| it.as_encoded_bytes().starts_with(UNFINISHED_PREFIX.as_bytes()))
        {
            fs::remove_file(&leftover).context("remove", &leftover)?;
        }
    }
    os::durable::replace_file(&path, &[header.as_bytes(), &line].concat(), UNFINISHED_PREFIX)
        .context("write", &path)?;
    sync_directory(directory)
}

/// The writes in the copy, up to the first line that is torn or damaged.
pub(super) fn read(home: &Path) -> Result<Vec<Write>> {
    let bytes = match fs::read(path(home)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes.context("read", path(home))?,
    };
    let lines = bytes.get(HEADER_BYTES..).unwrap_or_default().split(|byte| *byte == b'\n');
    Ok(lines.map_while(Write::parse).collect())
}
