//! Finding in the packs the objects that the index has lost.

mod clones;
mod records;

use std::{
    collections::HashSet,
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, ErrorKind, IoContext, Result};

use crate::{
    Graph, Reach, Store, database, entries_of,
    index::{Index, PackId, PackSize, Place},
};

/// A pack, with the stretches of it that are no records.
struct Searched {
    pack: PackSize,
    gaps: Vec<Range<u64>>,
}

impl Store {
    /// Moves the index of the store in `home` aside if it is no sound database, and says where to.
    /// The store then opens with an empty one. Nobody may be using it.
    pub fn set_broken_index_aside(home: &Path) -> Result<Option<PathBuf>> {
        let path = home.join("store/index.db");
        if !path.exists() {
            return Ok(None);
        }
        match Index::open(path.clone()).and_then(|index| index.check()) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                database::set_aside(&path).map(Some)
            }
            checked => checked.map(|()| None),
        }
    }

    /// Reads every pack, and enters in the index the sound objects that it lacks. Returns how many
    /// there were. Nobody else may be using the store.
    ///
    /// The chunks of a reflinked file have no headers. Only those that `snapshots` hold are found.
    pub fn rebuild_index(&self, snapshots: &[ContentId]) -> Result<u64> {
        let mut count = 0;
        let mut searched = Vec::new();
        for path in entries_of(&self.packs.directory)? {
            let stem = path.file_stem().and_then(|stem| stem.to_str());
            let id = stem.and_then(|stem| PackId::from_str_radix(stem, 16).ok());
            let Some(id) = id.filter(|id| self.packs.path(*id) == path) else { continue };
            let pack = PackSize { id, size: self.packs.size_on_disk(id)? };
            let found = records::search(self, &self.open_pack(id)?, pack)?;
            count += self.adopt(pack, found.objects)?;
            searched.push(Searched { pack, gaps: found.gaps });
        }

        let wanted = self.missing_from(snapshots)?;
        for Searched { pack, gaps } in searched.into_iter().filter(|_| !wanted.is_empty()) {
            let file = self.open_pack(pack.id)?;
            let mut objects = Vec::new();
            for gap in gaps {
                objects.extend(clones::search(self, &file, pack.id, gap, &wanted)?);
            }
            count += self.adopt(pack, objects)?;
        }
        Ok(count)
    }

    fn open_pack(&self, pack: PackId) -> Result<File> {
        let path = self.packs.path(pack);
        File::open(&path).context("open", &path)
    }

    /// Enters those of `objects` that cannot be read yet, and returns how many that was.
    fn adopt(&self, pack: PackSize, objects: Vec<(ContentId, Place)>) -> Result<u64> {
        let mut new = Vec::new();
        for (id, place) in objects {
            match self.index.find(id)? {
                Some(known) if known == place => {}
                _ => match self.get(id) {
                    Err(error) if error.kind() == ErrorKind::Damaged => new.push((id, place)),
                    read => drop(read?),
                },
            }
        }
        let count = new.len() as u64;
        if count > 0 || self.index.pack_size(pack.id)?.is_none() {
            self.index.adopt(pack, new)?;
        }
        Ok(count)
    }

    fn missing_from(&self, snapshots: &[ContentId]) -> Result<HashSet<ContentId>> {
        let mut graph = Graph::load(self)?;
        let mut reach = Reach::default();
        for snapshot in snapshots {
            graph.mark(self, &mut reach, *snapshot)?;
        }
        Ok(graph.missing())
    }
}
