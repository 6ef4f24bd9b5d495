//! Bundles, which hold the objects: a header, a sealed table, and then each object sealed by itself.

use std::{ops::Range, path::PathBuf};

use retake_sandbox_core::{ContentId, IoContext, Phase, Result};
use retake_store::{Packed, create_private_directory, random};

use crate::{
    Connection,
    claim::ClaimId,
    connection::HEADER_BYTES,
    seal::{Seal, TAG_BYTES},
};

pub(crate) const FOLDER: &str = "bundles";
/// Each thread of a transfer holds about this much in memory.
pub(crate) const TARGET_BYTES: u64 = 8 << 20;
/// A row of the table is an id, the object's length and its stored length.
const ROW_BYTES: usize = 40;
/// The size of a bundle without objects.
pub(crate) const EMPTY_BYTES: u64 = (HEADER_BYTES + TAG_BYTES) as u64;

/// A bundle's name is `CLAIM-RANDOM-COUNT`. The count of its objects tells where its table ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BundleName {
    text: String,
    count: u32,
}

impl BundleName {
    /// `None` for a file that is not retake's.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let [claim, random, count] = text.split('-').collect::<Vec<_>>()[..] else { return None };
        let is_ours = crate::is_id(claim) && crate::is_id(random);
        is_ours.then_some(Self { text: text.to_owned(), count: count.parse().ok()? })
    }

    fn new(claim: &ClaimId, count: usize) -> Result<Self> {
        let text = format!("{claim}-{:012x}-{count}", random()? >> 16);
        Ok(Self { text, count: count as u32 })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn path(&self) -> String {
        format!("{FOLDER}/{}", self.text)
    }

    pub(crate) fn is_written_under(&self, claim: &ClaimId) -> bool {
        self.text.starts_with(claim)
    }

    /// The length of the header and the table.
    pub(crate) fn head_bytes(&self) -> u64 {
        EMPTY_BYTES + u64::from(self.count) * ROW_BYTES as u64
    }
}

/// Where an object is in its bundle.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) id: ContentId,
    pub(crate) offset: u32,
    pub(crate) length: u32,
    pub(crate) stored_length: u32,
}

impl Row {
    /// Its bytes in the bundle, with their tag.
    pub(crate) fn range(&self) -> Range<u64> {
        let start = u64::from(self.offset);
        start..start + u64::from(self.stored_length) + TAG_BYTES as u64
    }

    /// What it adds to its bundle's size.
    pub(crate) fn bytes(&self) -> u64 {
        u64::from(self.stored_length) + (ROW_BYTES + TAG_BYTES) as u64
    }
}

/// The rows of the table in `head`, unless that is damaged.
pub(crate) fn read_table(seal: &Seal, head: &[u8]) -> Option<Vec<Row>> {
    let table = seal.open(HEADER_BYTES, head.get(HEADER_BYTES..)?)?;
    let mut rows = Vec::new();
    let mut offset = head.len() as u64;
    for [id @ .., a, b, c, d, e, f, g, h] in table.as_chunks::<ROW_BYTES>().0.iter().copied() {
        let row = Row {
            id: ContentId(id),
            offset: offset.try_into().ok()?,
            length: u32::from_le_bytes([a, b, c, d]),
            stored_length: u32::from_le_bytes([e, f, g, h]),
        };
        offset = row.range().end;
        rows.push(row);
    }
    Some(rows)
}

/// Cuts objects, each with its stored length, into the groups that make one bundle each.
pub(crate) fn group<T>(objects: impl IntoIterator<Item = (T, u32)>) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    let mut bytes = 0;
    for (object, stored_length) in objects {
        let size = u64::from(stored_length) + (ROW_BYTES + TAG_BYTES) as u64;
        bytes += size;
        match groups.last_mut() {
            Some(group) if bytes <= TARGET_BYTES => group.push(object),
            _ => {
                groups.push(vec![object]);
                bytes = size;
            }
        }
    }
    groups
}

/// A bundle that was written.
pub(crate) struct Written {
    pub(crate) name: BundleName,
    pub(crate) bytes: u64,
}

impl Connection {
    /// Where this store keeps the heads of the remote's bundles. They never change.
    pub(crate) fn table_cache(&self) -> PathBuf {
        self.store().home().join("cache/remotes").join(self.address().fingerprint())
    }

    pub(crate) fn cache_head(&self, name: &BundleName, head: &[u8]) -> Result<()> {
        create_private_directory(&self.table_cache())?;
        let path = self.table_cache().join(name.as_str());
        std::fs::write(&path, head).context("write", &path)
    }

    pub(crate) fn write_bundle(
        &self,
        claim: &ClaimId,
        objects: impl ExactSizeIterator<Item = Result<(ContentId, Packed)>>,
    ) -> Result<Written> {
        let count = objects.len();
        let name = BundleName::new(claim, count)?;
        let head_bytes = name.head_bytes() as usize;
        let (mut file, seal) = self.begin_file(&name.path())?;
        file.reserve_exact(TARGET_BYTES as usize + TAG_BYTES);
        file.resize(head_bytes, 0);
        for (index, object) in objects.enumerate() {
            let (id, Packed { length, stored }) = object?;
            let row = [&id.0[..], &length.to_le_bytes(), &(stored.len() as u32).to_le_bytes()];
            file[HEADER_BYTES + index * ROW_BYTES..][..ROW_BYTES].copy_from_slice(&row.concat());
            seal.append(&mut file, &stored)?;
        }
        seal.close(HEADER_BYTES, &mut file[HEADER_BYTES..head_bytes])?;
        let head = file[..head_bytes].to_vec();
        let bytes = file.len() as u64;
        self.bucket.write(&name.path(), file)?;
        self.cache_head(&name, &head)?;
        self.store().report(Phase::Sending, count as u64, bytes)?;
        Ok(Written { name, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_larger_than_a_bundle_gets_one_of_its_own() {
        let sizes = [10, 10, 9 << 20, 5 << 20, 2 << 20, 2 << 20];
        let groups = group(sizes.map(|size| (ContentId([0; 32]), size)));
        assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [2, 1, 2, 1]);
    }

    #[test]
    fn only_retakes_own_names_are_bundles() {
        assert_eq!(BundleName::parse("0123456789ab-0123456789ab-2").unwrap().head_bytes(), 120);
        for name in ["README", "0123456789ab-0123456789ab-", "../456789ab-0123456789ab-2"] {
            assert_eq!(BundleName::parse(name), None);
        }
    }
}
