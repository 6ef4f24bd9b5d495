//! Where each object is, and how much of each pack is committed.

use std::{path::PathBuf, sync::Mutex};

use retake_sandbox_core::{ContentId, Result};
use rusqlite::{Connection, OptionalExtension, Row, Transaction, TransactionBehavior, params};
use serde::Serialize;

use crate::{database, fault, lock};

const FORMAT_VERSION: u32 = 1;
/// Ids are random, so a large scan needs every page again and again. This holds a million objects.
const CACHE_KIBIBYTES: i32 = 64 << 10;
// A pack's slack is its size less its objects' records. It changes only when the pack gains
// waste, a seal or a reflinked file. `slack` has its value from when the waste was last erased,
// plus the seals since.
const SCHEMA: &str = "
    CREATE TABLE generation (token BLOB NOT NULL, sweeps INTEGER NOT NULL);
    INSERT INTO generation VALUES (randomblob(16), 0);
    CREATE TABLE packs (id INTEGER PRIMARY KEY, size INTEGER NOT NULL, slack INTEGER NOT NULL);
    CREATE TABLE objects (
        id BLOB PRIMARY KEY,
        pack INTEGER NOT NULL,
        offset INTEGER NOT NULL,
        stored_length INTEGER NOT NULL,
        length INTEGER NOT NULL
    ) WITHOUT ROWID";
const SLACK: &str =
    "size - (SELECT coalesce(sum(stored_length + ?2), 0) FROM objects WHERE pack = ?1)";

pub(super) type PackId = u32;

/// What a record in a pack has before the stored bytes.
pub(super) const HEADER_BYTES: u32 = 40;

/// A pack, and how long it is.
#[derive(Clone, Copy, Serialize)]
pub(super) struct PackSize {
    pub(super) id: PackId,
    pub(super) size: u64,
}

/// A pack as compaction sees it.
pub(super) struct PackUse {
    pub(super) id: PackId,
    pub(super) committed_size: u64,
    /// Whether it holds nothing but objects that are in the index.
    pub(super) is_tidy: bool,
}

/// What the index has lost so far.
pub(super) struct Generation {
    /// Changes whenever a damaged object leaves the index.
    pub(super) token: [u8; 16],
    /// How often objects were collected.
    pub(super) sweeps: i64,
}

/// Where an object's bytes are. They are compressed if `stored_length < length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) pack: PackId,
    pub(super) offset: u64,
    pub(super) stored_length: u32,
    pub(super) length: u32,
}

impl Place {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let offset = row.get::<_, i64>(1)? as u64;
        Ok(Self { pack: row.get(0)?, offset, stored_length: row.get(2)?, length: row.get(3)? })
    }

    /// Whether it lies past the real end of one of these packs.
    pub(super) fn is_cut_off(&self, truncated: &[PackSize]) -> bool {
        let end = self.offset.saturating_add(self.stored_length.into());
        truncated.iter().any(|pack| pack.id == self.pack && end > pack.size)
    }
}

pub(super) struct Index {
    path: PathBuf,
    connection: Mutex<Connection>,
}

/// What a pack has gained.
pub(super) struct Addition {
    pub(super) pack: PackId,
    /// The pack is durable up to this size.
    pub(super) size: u64,
    pub(super) objects: Vec<(ContentId, Place)>,
    /// How many seals are among the new records. With none, only the index knows of the objects.
    pub(super) seals: u32,
}

fn transact(
    db: &mut Connection,
    work: impl FnOnce(&Transaction) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    work(&transaction)?;
    transaction.commit()
}

fn insert(db: &Transaction, objects: Vec<(ContentId, Place)>) -> rusqlite::Result<()> {
    let mut insert = db.prepare("REPLACE INTO objects VALUES (?, ?, ?, ?, ?)")?;
    for (id, Place { pack, offset, stored_length, length }) in objects {
        insert.execute(params![id.0, pack, offset as i64, stored_length, length])?;
    }
    Ok(())
}

fn place_of(db: &Connection, id: ContentId) -> rusqlite::Result<Option<Place>> {
    let sql = "SELECT pack, offset, stored_length, length FROM objects WHERE id = ?";
    db.prepare_cached(sql)?.query_row([id.0], Place::read).optional()
}

impl Index {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let connection = Mutex::new(database::open(&path, FORMAT_VERSION, SCHEMA)?);
        let index = Self { path, connection };
        index.with(|db| db.pragma_update(None, "cache_size", -CACHE_KIBIBYTES))?;
        Ok(index)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut lock(&self.connection)).map_err(|cause| database::error(&self.path, cause))
    }

    fn write(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<()>) -> Result<()> {
        fault::point("write the index")?;
        self.with(|db| transact(db, work))
    }

    /// [`write`](Self::write) that does not wait for the disk. A loss of power may take it back,
    /// unless a durable write has followed it.
    fn write_lazily(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<()>) -> Result<()> {
        fault::point("write the index")?;
        self.with(|db| {
            db.pragma_update(None, "synchronous", "NORMAL")?;
            let written = transact(db, work);
            db.pragma_update(None, "synchronous", "FULL").and(written)
        })
    }

    pub(super) fn find(&self, id: ContentId) -> Result<Option<Place>> {
        self.with(|db| place_of(db, id))
    }

    /// [`find`](Self::find) for each of `ids`. One transaction spares a file lock for each.
    pub(super) fn find_all(&self, ids: &[ContentId]) -> Result<Vec<Option<Place>>> {
        self.with(|db| {
            let reading = db.transaction()?;
            ids.iter().map(|id| place_of(&reading, *id)).collect()
        })
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(ContentId, Place)) -> Result<()> {
        self.with(|db| {
            let mut statement =
                db.prepare("SELECT pack, offset, stored_length, length, id FROM objects")?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                visit(ContentId(row.get(4)?), Place::read(row)?);
            }
            Ok(())
        })
    }

    /// A pack's objects, in the order in which they lie.
    pub(super) fn objects_in(&self, pack: PackId) -> Result<Vec<(ContentId, Place)>> {
        let sql = "SELECT pack, offset, stored_length, length, id FROM objects WHERE pack = ? ORDER BY offset";
        self.with(|db| {
            let object = |row: &Row| Ok((ContentId(row.get(4)?), Place::read(row)?));
            db.prepare(sql)?.query_map([pack], object)?.collect()
        })
    }

    pub(super) fn generation(&self) -> Result<Generation> {
        let sql = "SELECT token, sweeps FROM generation";
        let generation = |row: &Row| Ok(Generation { token: row.get(0)?, sweeps: row.get(1)? });
        self.with(|db| db.prepare_cached(sql)?.query_row([], generation))
    }

    /// Every pack with its committed size.
    pub(super) fn packs(&self) -> Result<Vec<PackSize>> {
        let sql = "SELECT id, size FROM packs ORDER BY id";
        let pack = |row: &Row| Ok(PackSize { id: row.get(0)?, size: row.get::<_, i64>(1)? as u64 });
        self.with(|db| db.prepare_cached(sql)?.query_map([], pack)?.collect())
    }

    pub(super) fn use_of_packs(&self) -> Result<Vec<PackUse>> {
        let sql = "SELECT id, size, size - coalesce(used, 0) = slack AND used IS NOT NULL FROM packs LEFT JOIN
            (SELECT pack, sum(stored_length + ?) AS used FROM objects GROUP BY pack) ON pack = id";
        let pack = |row: &Row| {
            let committed_size = row.get::<_, i64>(1)? as u64;
            Ok(PackUse { id: row.get(0)?, committed_size, is_tidy: row.get(2)? })
        };
        self.with(|db| db.prepare(sql)?.query_map([HEADER_BYTES], pack)?.collect())
    }

    pub(super) fn is_tidy(&self, pack: PackId) -> Result<bool> {
        let sql = format!("SELECT slack = {SLACK} FROM packs WHERE id = ?1");
        self.with(|db| db.query_row(&sql, [pack, HEADER_BYTES], |row| row.get(0)))
    }

    pub(super) fn set_tidy(&self, pack: PackId) -> Result<()> {
        let sql = format!("UPDATE packs SET slack = {SLACK} WHERE id = ?1");
        self.write(|db| db.execute(&sql, [pack, HEADER_BYTES]).map(drop))
    }

    pub(super) fn pack_size(&self, pack: PackId) -> Result<Option<u64>> {
        let sql = "SELECT size FROM packs WHERE id = ?";
        self.with(|db| db.query_row(sql, [pack], |row| Ok(row.get::<_, i64>(0)? as u64)).optional())
    }

    pub(super) fn add_pack(&self, pack: PackId) -> Result<()> {
        self.write(|db| {
            db.execute("INSERT OR IGNORE INTO packs VALUES (?, 0, 0)", [pack]).map(drop)
        })
    }

    pub(super) fn remove_pack(&self, pack: PackId) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM packs WHERE id = ?", [pack]).map(drop))
    }

    /// Records what a pack has gained. If the pack itself tells that, the index need not be durable.
    pub(super) fn commit(&self, addition: Addition) -> Result<()> {
        let Addition { pack, size, mut objects, seals } = addition;
        objects.sort_unstable_by_key(|(id, _)| *id);
        let record = |db: &Transaction| {
            insert(db, objects)?;
            let sql = "UPDATE packs SET size = ?, slack = slack + ? WHERE id = ?";
            db.execute(sql, params![size as i64, seals * HEADER_BYTES, pack]).map(drop)
        };
        if seals > 0 { self.write_lazily(record) } else { self.write(record) }
    }

    /// Enters objects that were found in a pack, and the pack itself if need be. That is one write,
    /// since a writer would cut off what lies past the pack's size.
    ///
    /// A tree that is found may lack what it holds, so this counts as damage.
    pub(super) fn adopt(&self, pack: PackSize, objects: Vec<(ContentId, Place)>) -> Result<()> {
        self.write(|db| {
            insert(db, objects)?;
            let sql = "INSERT INTO packs VALUES (?1, ?2, 0)
                       ON CONFLICT (id) DO UPDATE SET size = max(size, ?2)";
            db.execute(sql, params![pack.id, pack.size as i64])?;
            db.execute("UPDATE generation SET token = randomblob(16)", []).map(drop)
        })
    }

    /// Drops the entry of a damaged object, unless it has been stored again meanwhile.
    pub(super) fn forget(&self, id: ContentId, place: Place) -> Result<()> {
        self.write(|db| {
            db.execute(
                "DELETE FROM objects WHERE id = ? AND pack = ? AND offset = ?",
                params![id.0, place.pack, place.offset as i64],
            )?;
            db.execute("UPDATE generation SET token = randomblob(16)", []).map(drop)
        })
    }

    /// Drops the entries of objects that nothing holds.
    pub(super) fn sweep(&self, dead: Vec<ContentId>) -> Result<()> {
        if dead.is_empty() {
            return Ok(());
        }
        self.write(|db| {
            let mut delete = db.prepare("DELETE FROM objects WHERE id = ?")?;
            dead.iter().try_for_each(|id| delete.execute([id.0]).map(drop))?;
            db.execute("UPDATE generation SET sweeps = sweeps + 1", []).map(drop)
        })
    }

    pub(super) fn shrink(&self) -> Result<()> {
        self.with(|db| database::shrink(db))
    }

    pub(super) fn check(&self) -> Result<()> {
        database::check(&self.path, &lock(&self.connection))
    }
}
