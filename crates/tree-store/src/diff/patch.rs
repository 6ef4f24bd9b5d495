//! The unified diff of one path.

use std::ops::Range;

use retake_sandbox_core::{Patch, Result};
use retake_store::{Store, tree::Node};

use crate::lines::{self, Cursor, Edit};

const CONTEXT_LINES: u32 = 3;

/// Compares two versions of a path. A symlink's text is its target.
pub fn patch(store: &Store, old: Option<&Node>, new: Option<&Node>) -> Result<Patch> {
    let content = |node: Option<&Node>| node.and_then(Node::as_file).map(|file| file.content);
    if content(old).is_some() && content(old) == content(new) {
        return Ok(Patch::Text(Vec::new()));
    }
    let text = |node: Option<&Node>| match node {
        Some(Node::File(file)) => lines::read_text(store, file.content),
        Some(Node::Symlink { target, .. }) => Ok(Some(target.clone())),
        _ => Ok(Some(Vec::new())),
    };
    Ok(match (text(old)?, text(new)?) {
        (Some(old), Some(new)) => Patch::Text(unified(&old, &new)),
        _ => {
            let size = |node| content(node).map_or(0, |content| content.size);
            Patch::Binary { old_size: size(old), new_size: size(new) }
        }
    })
}

/// The hunks of a unified diff.
pub fn unified(old: &[u8], new: &[u8]) -> Vec<u8> {
    let edits = lines::edits(old, new);
    let old_length = lines::count(old);
    let mut old = Cursor::new(old);
    let mut new = Cursor::new(new);
    let mut out = Vec::new();
    for hunk in edits.chunk_by(|a: &Edit, b| b.old.start - a.old.end <= 2 * CONTEXT_LINES) {
        let first = &hunk[0];
        let last = &hunk[hunk.len() - 1];
        let before = first.old.start.min(CONTEXT_LINES);
        let after = (old_length - last.old.end).min(CONTEXT_LINES);
        let old_range = range(first.old.start - before..last.old.end + after);
        let new_range = range(first.new.start - before..last.new.end + after);
        out.extend(format!("@@ -{old_range} +{new_range} @@\n").bytes());
        let mut position = first.old.start - before;
        for edit in hunk {
            write_lines(&mut out, b' ', old.take(position..edit.old.start));
            write_lines(&mut out, b'-', old.take(edit.old.clone()));
            write_lines(&mut out, b'+', new.take(edit.new.clone()));
            position = edit.old.end;
        }
        write_lines(&mut out, b' ', old.take(position..position + after));
    }
    out
}

/// A range of lines, as the header of a hunk spells it.
fn range(lines: Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn write_lines(out: &mut Vec<u8>, sign: u8, text: &[u8]) {
    for line in lines::split(text) {
        out.push(sign);
        out.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            out.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_have_context_and_mark_a_missing_newline() {
        let patch =
            unified(b"1\n2\n3\n4\n5\n6\n7\n8\n9\n10", b"0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n");
        assert_eq!(
            String::from_utf8(patch).unwrap(),
            "@@ -1,3 +1,4 @@\n+0\n 1\n 2\n 3\n\
             @@ -7,4 +8,4 @@\n 7\n 8\n 9\n-10\n\\ No newline at end of file\n+10\n"
        );
    }
}
