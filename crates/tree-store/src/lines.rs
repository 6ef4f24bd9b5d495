//! Comparing text line by line.

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};
use retake_sandbox_core::Result;
use retake_store::{Store, tree::Content};

/// A larger file is treated as binary, which keeps memory independent of file size.
const MAX_TEXT_BYTES: u64 = 16 << 20;
/// As in git, a NUL byte this early marks a file as binary.
const SNIFFED_BYTES: usize = 8000;

/// The bytes of `content`, if it is text.
pub fn read_text(store: &Store, content: Content) -> Result<Option<Vec<u8>>> {
    if content.size > MAX_TEXT_BYTES {
        return Ok(None);
    }
    let bytes = store.read(content)?;
    let is_binary = bytes.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0);
    Ok(if is_binary { None } else { Some(bytes) })
}

/// The lines of `text`, each with its newline.
pub(crate) fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Lines `old` of one text became lines `new` of another.
#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub(crate) old: std::ops::Range<usize>,
    pub(crate) new: std::ops::Range<usize>,
}

/// The edits that turn `old` into `new`, in order.
pub(crate) fn edits(old: &[u8], new: &[u8]) -> Vec<Edit> {
    let input = InternedInput::new(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let range = |lines: std::ops::Range<u32>| lines.start as usize..lines.end as usize;
    diff.hunks()
        .map(|Hunk { before, after }| Edit { old: range(before), new: range(after) })
        .collect()
}
