//! Keeping calls short, and results small enough for a model to read.

use std::time::Duration;

use retake::Patch;
use serde_json::Value;

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
const MAX_RESULT_BYTES: usize = 32 << 10;
/// A tool need not gather more than one item beyond this. That one makes [`fit`] set `truncated`.
pub(super) const MAX_ITEMS: usize = 200;
/// Texts are never cut to less than this.
const MIN_TEXT_BYTES: usize = 256;
/// Until lists are down to this length, they are cut in place of a command's output.
const FEW_ITEMS: usize = 8;

/// How long a command or a statement may run.
pub(super) fn timeout(seconds: Option<u32>) -> Duration {
    Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into())
}

/// The longest list, and the longest text, that a result may have.
#[derive(Clone, Copy)]
struct Limits {
    items: usize,
    bytes: usize,
}

/// Shortens the lists and texts of `result` until it fits, and adds the `truncated` that makes it a
/// [`retake_wire::Bounded`]. If the tool has set that itself, it stays set.
pub(super) fn fit(mut result: Value) -> Value {
    let mut limits = Limits { items: MAX_ITEMS, bytes: MAX_RESULT_BYTES / 2 };
    let mut is_cut = result["truncated"] == true;
    loop {
        is_cut |= cut(&mut result, Role::Other, limits);
        if limits.items == 0 || result.to_string().len() <= MAX_RESULT_BYTES {
            result["truncated"] = is_cut.into();
            return result;
        }
        limits.items = limits.items * 3 / 4;
        limits.bytes = (limits.bytes * 3 / 4).max(MIN_TEXT_BYTES);
    }
}

/// Drops what [`fit`] would, before many large patches are in memory at once.
pub(super) fn shorten(mut patch: Patch) -> Patch {
    if let Patch::Text(hunks) = &mut patch
        && hunks.len() > MAX_RESULT_BYTES
    {
        *hunks = String::from_utf8_lossy(&hunks[..MAX_RESULT_BYTES]).into_owned().into();
    }
    patch
}

/// What a value is, which decides the part of it that is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A command's output keeps its start and its end, and is cut only after the lists.
    Output,
    /// It must still decode.
    Base64,
    /// The columns of a table, or of one row. Rows are cut, and columns only as the last resort.
    Columns,
    /// The newest are kept, and they are last.
    Checkpoints,
    /// The start is kept.
    Other,
}

impl Role {
    fn of_key(key: &str) -> Self {
        match key {
            "stdout" | "stderr" => Self::Output,
            "columns" => Self::Columns,
            "checkpoints" => Self::Checkpoints,
            _ if key.ends_with("base64") => Self::Base64,
            _ => Self::Other,
        }
    }
}

/// Cuts `value`, and all that is in it, down to `limits`. Says whether anything was cut.
fn cut(value: &mut Value, role: Role, limits: Limits) -> bool {
    let mut is_cut = false;
    match value {
        Value::String(text) => is_cut = cut_text(text, role, limits),
        Value::Array(list) => {
            is_cut = cut_list(list, role, limits);
            for item in list {
                // The only lists inside lists are rows.
                let role = if item.is_array() { Role::Columns } else { Role::Other };
                is_cut |= cut(item, role, limits);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                is_cut |= cut(field, Role::of_key(key), limits);
            }
        }
        _ => {}
    }
    is_cut
}

fn cut_text(text: &mut String, role: Role, Limits { items, bytes }: Limits) -> bool {
    if text.len() <= bytes || (role == Role::Output && items > FEW_ITEMS) {
        return false;
    }
    match role {
        Role::Output => {
            let head_end = text.floor_char_boundary(bytes / 2);
            let tail_start = text.floor_char_boundary(text.len() - bytes / 2);
            text.replace_range(head_end..tail_start, "…");
        }
        Role::Base64 => text.truncate(bytes / 4 * 4),
        _ => text.replace_range(text.floor_char_boundary(bytes).., "…"),
    }
    true
}

fn cut_list(list: &mut Vec<Value>, role: Role, Limits { items, .. }: Limits) -> bool {
    if list.len() <= items || (role == Role::Columns && items > 0) {
        return false;
    }
    if role == Role::Checkpoints {
        list.drain(..list.len() - items);
    } else {
        list.truncate(items);
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn numbers(range: std::ops::Range<usize>) -> Value {
        range.collect()
    }

    #[test]
    fn a_small_result_only_gains_the_flag() {
        assert_eq!(fit(json!({"a": [1]})), json!({"a": [1], "truncated": false}));
        assert_eq!(fit(json!({"truncated": true})), json!({"truncated": true}));
    }

    #[test]
    fn lists_keep_their_start_but_checkpoints_their_end_and_rows_their_columns() {
        let long = numbers(0..300);
        let result =
            fit(json!({"changes": long, "checkpoints": long, "columns": long, "rows": [long]}));
        assert_eq!(
            result,
            json!({
                "changes": numbers(0..200), "checkpoints": numbers(100..300),
                "columns": long, "rows": [long], "truncated": true,
            })
        );
    }

    #[test]
    fn each_kind_of_text_keeps_the_part_that_matters() {
        let mut value =
            json!({"stdout": "0123456789", "patch": "01234é6789", "patch_base64": "AAAABBBB"});
        assert!(cut(&mut value, Role::Other, Limits { items: FEW_ITEMS, bytes: 6 }));
        assert_eq!(value, json!({"stdout": "012…789", "patch": "01234…", "patch_base64": "AAAA"}));
    }

    #[test]
    fn lists_are_cut_before_a_command_s_output() {
        let output = "x".repeat(20 << 10);
        let result = fit(json!({"stdout": output, "changes": vec!["y".repeat(200); 200]}));
        assert_eq!(result["stdout"], output);
        assert!(result.to_string().len() <= MAX_RESULT_BYTES + r#","truncated":true"#.len());
    }
}
