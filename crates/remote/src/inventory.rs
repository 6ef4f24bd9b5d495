//! Which objects a remote has and where, and reading them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    ops::Range,
    sync::Mutex,
};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, Error, Phase, Result};
use retake_store::{Packed, entries_of, fault, lock};

use crate::{
    Connection,
    bundle::{self, BundleName, Row, read_table},
    seal::Seal,
};

/// Reading across a gap of this size costs less than another request.
const MAX_GAP_BYTES: u64 = 256 << 10;

/// Gets each sound object that is read: its id, its stored form, and its bytes.
pub(crate) type Receiver<'a> = &'a (dyn Fn(ContentId, Packed, &[u8]) -> Result<()> + Sync);

/// Whether tables may come from this store's cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tables {
    Cached,
    ReadAnew,
}

pub(crate) struct Bundle {
    pub(crate) name: BundleName,
    pub(crate) size: u64,
    /// Absent if its table cannot be read.
    seal: Option<Seal>,
    /// Whether any of it has turned out not to be as it was written.
    pub(crate) is_damaged: bool,
    /// Whether it was removed after it was listed.
    pub(crate) is_gone: bool,
    /// Whether a collection may remove it at any moment.
    pub(crate) is_condemned: bool,
}

/// One copy of an object.
#[derive(Clone, Copy)]
pub(crate) struct Replica {
    /// A position in [`Inventory::bundles`].
    pub(crate) bundle: u32,
    pub(crate) row: Row,
}

pub(crate) struct Inventory<'a> {
    connection: &'a Connection,
    pub(crate) bundles: Vec<Bundle>,
    /// Sorted by id, with each object's best copy first. Those found damaged are left out.
    copies: Vec<Replica>,
}

impl Connection {
    /// The bundles that are there now, each with its size.
    pub(crate) fn list_bundles(&self) -> Result<BTreeMap<BundleName, u64>> {
        let files = self.bucket.list(bundle::FOLDER)?.into_iter();
        Ok(files.filter_map(|file| Some((BundleName::parse(&file.name)?, file.size))).collect())
    }

    pub(crate) fn inventory(
        &self,
        condemned: &BTreeSet<&str>,
        tables: Tables,
    ) -> Result<Inventory<'_>> {
        let listed = self.list_bundles()?;
        self.trim_cache(|name| tables == Tables::Cached && listed.contains_key(name))?;
        let copies = Mutex::new(Vec::new());
        let read = |(index, (name, size)): (usize, (BundleName, u64))| {
            let is_condemned = condemned.contains(name.as_str());
            let mut bundle =
                Bundle { name, size, seal: None, is_damaged: false, is_gone: false, is_condemned };
            let rows = self.read_rows(&mut bundle)?;
            lock(&copies).extend(rows.into_iter().map(|row| Replica { bundle: index as u32, row }));
            Ok(bundle)
        };
        let listed: Vec<_> = listed.into_iter().collect();
        let bundles: Vec<Bundle> =
            listed.into_par_iter().enumerate().map(read).collect::<Result<_>>()?;
        let mut copies = std::mem::take(&mut *lock(&copies));
        copies.sort_unstable_by_key(|copy| {
            (copy.row.id, bundles[copy.bundle as usize].is_condemned, copy.bundle)
        });
        Ok(Inventory { connection: self, bundles, copies })
    }

    fn trim_cache(&self, is_kept: impl Fn(&BundleName) -> bool) -> Result<()> {
        for path in entries_of(&self.table_cache())? {
            let name = path.file_name().and_then(|name| BundleName::parse(name.to_str()?));
            if name.is_some_and(|name| is_kept(&name)) {
                continue;
            }
            // Another process may be doing the same.
            if let Err(error) = fs::remove_file(&path)
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(Error::io("remove", &path, error));
            }
        }
        Ok(())
    }

    /// The rows of the objects that lie within `bundle`, whose seal and state this fills in.
    fn read_rows(&self, bundle: &mut Bundle) -> Result<Vec<Row>> {
        let path = bundle.name.path();
        let open = |head: &[u8]| -> Result<Option<(Vec<Row>, Seal)>> {
            Ok(self.seal_of(&path, head)?.and_then(|seal| Some((read_table(&seal, head)?, seal))))
        };
        if bundle.size < bundle.name.head_bytes() {
            bundle.is_damaged = true;
            return Ok(Vec::new());
        }
        // A cached head that is missing or torn is simply read again.
        let cached = fs::read(self.table_cache().join(bundle.name.as_str())).unwrap_or_default();
        let mut opened = open(&cached)?;
        if opened.is_none() {
            let Some(head) = self.bucket.read_range(&path, 0..bundle.name.head_bytes())? else {
                bundle.is_gone = true;
                return Ok(Vec::new());
            };
            self.store().report(Phase::Receiving, 0, head.len() as u64)?;
            opened = open(&head)?;
            if opened.is_some() {
                self.cache_head(&bundle.name, &head)?;
            }
        }
        let Some((mut rows, seal)) = opened else {
            bundle.is_damaged = true;
            return Ok(Vec::new());
        };
        bundle.seal = Some(seal);
        bundle.is_damaged = rows.last().is_some_and(|row| row.range().end != bundle.size);
        rows.retain(|row| row.range().end <= bundle.size);
        Ok(rows)
    }
}

/// What one request reads.
struct Span {
    bundle: u32,
    range: Range<u64>,
    rows: Vec<Row>,
}

/// The copies that a request did not yield.
struct Shortfall {
    bundle: u32,
    is_gone: bool,
    rows: Vec<Row>,
}

impl Inventory<'_> {
    pub(crate) fn copies_of(&self, id: ContentId) -> &[Replica] {
        let rest = &self.copies[self.copies.partition_point(|copy| copy.row.id < id)..];
        &rest[..rest.iter().take_while(|copy| copy.row.id == id).count()]
    }

    pub(crate) fn best_copy(&self, id: ContentId) -> Option<Replica> {
        self.copies_of(id).first().copied()
    }

    pub(crate) fn bundle_of(&self, copy: Replica) -> &Bundle {
        &self.bundles[copy.bundle as usize]
    }

    pub(crate) fn object_count(&self) -> u64 {
        self.copies.len() as u64
    }

    /// Whether a collection has been at work since the bundles were listed.
    pub(crate) fn is_outdated(&self) -> bool {
        self.bundles.iter().any(|bundle| bundle.is_gone)
    }

    /// Reads the objects `ids`, each from its first sound copy. Returns those that have none.
    pub(crate) fn read(&mut self, ids: &[ContentId], receive: Receiver) -> Result<Vec<ContentId>> {
        let mut lost = Vec::new();
        let mut wanted = ids.to_vec();
        while !wanted.is_empty() {
            let mut copies = Vec::new();
            for id in wanted {
                match self.best_copy(id) {
                    Some(copy) => copies.push(copy),
                    None => lost.push(id),
                }
            }
            wanted = self.read_copies(copies, receive)?;
        }
        Ok(lost)
    }

    /// Reads every copy of the objects `ids`. Returns those that have no sound one.
    pub(crate) fn check_every_copy(&mut self, ids: &[ContentId]) -> Result<Vec<ContentId>> {
        let copies = ids.iter().flat_map(|id| self.copies_of(*id)).copied().collect();
        self.read_copies(copies, &|_, _, _| Ok(()))?;
        Ok(ids.iter().copied().filter(|id| self.best_copy(*id).is_none()).collect())
    }

    /// Reads every copy of every object.
    pub(crate) fn read_everything(&mut self) -> Result<()> {
        self.read_copies(self.copies.clone(), &|_, _, _| Ok(())).map(drop)
    }

    /// Forgets the copies that are damaged or gone, and returns their ids.
    fn read_copies(&mut self, copies: Vec<Replica>, receive: Receiver) -> Result<Vec<ContentId>> {
        let spans = spans_of(copies).into_par_iter().with_max_len(1);
        let shortfalls: Vec<Shortfall> =
            spans.map(|span| self.read_span(span, receive)).collect::<Result<_>>()?;
        let mut bad = BTreeSet::new();
        for Shortfall { bundle, is_gone, rows } in shortfalls {
            let found = &mut self.bundles[bundle as usize];
            found.is_gone |= is_gone;
            found.is_damaged |= !is_gone && !rows.is_empty();
            bad.extend(rows.iter().map(|row| (row.id, bundle)));
        }
        if !bad.is_empty() {
            self.copies.retain(|copy| !bad.contains(&(copy.row.id, copy.bundle)));
        }
        Ok(bad.into_iter().map(|(id, _)| id).collect())
    }

    fn read_span(&self, span: Span, receive: Receiver) -> Result<Shortfall> {
        let Span { bundle, range, rows } = span;
        let Bundle { name, seal, .. } = &self.bundles[bundle as usize];
        fault::point("read a bundle")?;
        let Some(bytes) = self.connection.bucket.read_range(&name.path(), range.clone())? else {
            return Ok(Shortfall { bundle, is_gone: true, rows });
        };
        let unpack = |row: &Row| {
            let Range { start, end } = row.range();
            let sealed = bytes.get((start - range.start) as usize..(end - range.start) as usize)?;
            let stored = seal.as_ref()?.open(start as usize, sealed)?;
            let packed = Packed { length: row.length, stored };
            Some((packed.unpack(row.id)?, packed))
        };
        let mut damaged = Vec::new();
        for row in &rows {
            match unpack(row) {
                Some((object, packed)) => receive(row.id, packed, &object)?,
                None => damaged.push(*row),
            }
        }
        self.connection.store().report(Phase::Receiving, rows.len() as u64, bytes.len() as u64)?;
        Ok(Shortfall { bundle, is_gone: false, rows: damaged })
    }
}

/// Joins copies that lie near each other.
fn spans_of(mut copies: Vec<Replica>) -> Vec<Span> {
    copies.sort_unstable_by_key(|copy| (copy.bundle, copy.row.offset));
    let mut spans: Vec<Span> = Vec::new();
    for Replica { bundle, row } in copies {
        let range = row.range();
        match spans.last_mut() {
            Some(span)
                if span.bundle == bundle
                    && range.start <= span.range.end + MAX_GAP_BYTES
                    && range.end - span.range.start <= bundle::TARGET_BYTES =>
            {
                span.range.end = range.end;
                span.rows.push(row);
            }
            _ => spans.push(Span { bundle, range, rows: vec![row] }),
        }
    }
    spans
}
