//! Changes to files and tables, and the replies that list them.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    parts::{ChangedRow, Hunk, LineCounts},
    sorted_keys::SortedKeys,
};

#[derive(Serialize, JsonSchema)]
pub struct Change {
    pub resource: String,
    /// A file or a table.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_base64: Option<String>,
    /// `added`, `modified` or `deleted`.
    pub change: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<String, u64>>")]
    pub rows: Option<RowCounts>,
    /// True for a file that a tool makes from others, such as bytecode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived: Option<bool>,
    /// For an added file, the deleted one that it was renamed from. Both changes are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from_base64: Option<String>,
    /// With `--stat`, for a text file. For a renamed one, they are counted from its former self.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<LineCounts>,
    /// The hunks of a unified diff, if they were asked for. Null for binary content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_base64: Option<String>,
    /// With `--patch`, for a text file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hunks: Vec<Hunk>,
    /// With `--patch`, for a table: the first 200 rows of each kind of change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_rows: Vec<ChangedRow>,
}

/// How many rows of a table differ.
#[derive(Serialize, JsonSchema)]
pub struct RowCounts {
    pub added: u64,
    pub changed: u64,
    pub deleted: u64,
}

// The reply of `diff`.
#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub changes: Vec<Change>,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
}

/// The reply of `diff --patch`.
#[derive(Serialize, JsonSchema)]
pub struct DiffWithPatches {
    /// Sentences that the user should read.
    pub notes: Vec<String>,
    pub changes: Vec<SortedKeys<Change>>,
}

/// Writes a [`DiffWithPatches`] one change at a time, since the patches together can be larger than
/// memory.
pub struct DiffWriter<W> {
    out: W,
    has_changes: bool,
}

impl<W: Write> DiffWriter<W> {
    /// Writes all that comes before the first change.
    pub fn start(mut out: W, notes: &[String]) -> io::Result<Self> {
        out.write_all(br#"{"notes":"#)?;
        serde_json::to_writer(&mut out, notes)?;
        out.write_all(br#","changes":["#)?;
        Ok(Self { out, has_changes: false })
    }

    /// Writes the next change.
    pub fn write(&mut self, change: &Change) -> io::Result<()> {
        if self.has_changes {
            self.out.write_all(b",")?;
        }
        self.has_changes = true;
        Ok(serde_json::to_writer(&mut self.out, &SortedKeys(change))?)
    }

    /// Ends the reply, and gives the output back.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(b"]}")?;
        Ok(self.out)
    }
}

// The reply of `rollback`, `undo`, `redo`, `revert`, `apply`, `update`, `resolve` and `discard`.
#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    pub plan_id: String,
    pub status: String,
    pub checkpoint_id: Option<String>,
    /// The checkpoint that has what was replaced.
    pub saved_checkpoint_id: Option<String>,
    pub dry_run: bool,
    #[serde(flatten)]
    pub diff: Diff,
}

// The reply of `plan discard` for more than one plan.
#[derive(Serialize, JsonSchema)]
pub struct Outcomes {
    pub plans: Vec<Outcome>,
}

// The reply of `plan exec` and `run`.
#[derive(Serialize, JsonSchema)]
pub struct Finished {
    pub plan_id: String,
    pub exit_code: i32,
    pub checkpoint_id: Option<String>,
    // The plan's status. Only `run` gives it, since only `run` goes on to apply or discard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(flatten)]
    pub diff: Diff,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(path: &str, patch: Option<&str>) -> Change {
        Change {
            resource: "app".to_owned(),
            path: path.to_owned(),
            path_base64: None,
            change: "added".to_owned(),
            detail: None,
            rows: None,
            derived: None,
            patch: Some(patch.map(str::to_owned)),
            patch_base64: None,
            renamed_from: None,
            renamed_from_base64: None,
            lines: None,
            hunks: Vec::new(),
            changed_rows: Vec::new(),
        }
    }

    #[test]
    fn the_writer_gives_the_same_bytes_as_the_whole_reply() {
        for changes in [vec![], vec![change("a", Some("+\"x\"\n")), change("b", None)]] {
            let notes = vec!["A \"note\".".to_owned()];
            let mut writer = DiffWriter::start(Vec::new(), &notes).unwrap();
            for change in &changes {
                writer.write(change).unwrap();
            }
            let changes = changes.into_iter().map(SortedKeys).collect();
            let whole = serde_json::to_vec(&DiffWithPatches { notes, changes }).unwrap();
            assert_eq!(writer.finish().unwrap(), whole);
        }
    }

    #[test]
    fn the_patch_of_binary_content_is_null_and_absent_fields_are_left_out() {
        assert_eq!(
            serde_json::to_string(&change("logo.png", None)).unwrap(),
            r#"{"resource":"app","path":"logo.png","change":"added","patch":null}"#
        );
    }
}
