//! Finding the chunks of reflinked files, by cutting them again as they were cut at first.
//!
//! Such a file starts at an aligned offset, and zeros may pad it to the next one. So every aligned
//! offset is tried as a start and as an end, and the hashes tell which guesses were right.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    ops::Range,
};

use fastcdc::v2020::FastCDC;
use retake_sandbox_core::{ContentId, IoContext, Phase, Result};

use crate::{
    Store,
    content::{AVERAGE_CHUNK, BLOCK, MAX_CHUNK, MIN_CHUNK, Source, is_zero},
    index::{PackId, Place},
    object::hash,
    pack::CLONE_ALIGNMENT,
};

/// The `wanted` chunks that lie in a `gap` between the records of `pack`.
pub(super) fn search(
    store: &Store,
    file: &File,
    pack: PackId,
    gap: Range<u64>,
    wanted: &HashSet<ContentId>,
) -> Result<Vec<(ContentId, Place)>> {
    let first = gap.start.next_multiple_of(CLONE_ALIGNMENT);
    let mut starts: BTreeSet<u64> = (first..gap.end).step_by(BLOCK).collect();
    let mut found = Vec::new();
    while let Some(start) = starts.pop_first() {
        let mut bytes = vec![0; (gap.end - start).min((MAX_CHUNK + BLOCK) as u64) as usize];
        file.fill(&mut bytes, start).context("read", store.packs.path(pack))?;
        let data = before_hole(&bytes, start);
        let Some(chunk) = FastCDC::new(data, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK).next() else {
            continue;
        };
        if start + (chunk.length as u64) < gap.end {
            starts.insert(start + chunk.length as u64);
        }
        for length in possible_lengths(data, start, chunk.length) {
            let id = hash(&data[..length]);
            if wanted.contains(&id) {
                let length = length as u32;
                found.push((id, Place { pack, offset: start, stored_length: length, length }));
            }
        }
        store.report(Phase::Checking, 0, chunk.length as u64)?;
    }
    Ok(found)
}

/// The start of `bytes`, which stand at `offset`, up to the first aligned block of zeros.
fn before_hole(bytes: &[u8], offset: u64) -> &[u8] {
    let first = (offset.next_multiple_of(BLOCK as u64) - offset) as usize;
    let mut blocks = (first..bytes.len().min(MAX_CHUNK)).step_by(BLOCK);
    let hole = blocks.find(|at| is_zero(&bytes[*at..bytes.len().min(at + BLOCK)]));
    &bytes[..hole.unwrap_or(bytes.len().min(MAX_CHUNK))]
}

/// The lengths that a chunk at the start of `data` may have, which is `cut` unless its file ends
/// sooner.
fn possible_lengths(data: &[u8], offset: u64, cut: usize) -> BTreeSet<usize> {
    let first = ((offset + 1).next_multiple_of(CLONE_ALIGNMENT) - offset) as usize;
    let mut lengths = BTreeSet::from([cut]);
    for end in (first..data.len()).step_by(CLONE_ALIGNMENT as usize).chain([data.len()]) {
        let padding = data[..end].iter().rev().take_while(|byte| **byte == 0).count();
        // Archives and databases end in zeros of their own, at a multiple of this size.
        let unpadded = offset + (end - padding) as u64;
        let rounded = (unpadded.next_multiple_of(512) - offset) as usize;
        lengths.extend([end - padding, end].into_iter().chain((rounded..end).step_by(512)));
    }
    lengths.retain(|length| (1..=cut).contains(length));
    lengths
}
