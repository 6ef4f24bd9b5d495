//! Small pieces of text that several commands print.

use std::time::SystemTime;

use retake_project::SelectedPlan;
use retake_sandbox_core::text;

use super::style;

pub(crate) fn note(sentence: &str) -> String {
    format!("{} {}", style::hint("Note:"), text::escape(sentence))
}

/// The command line that does `verb` to a plan. For the current plan, that is the short form.
pub(crate) fn command_for(selected: &SelectedPlan, verb: &str) -> String {
    if selected.is_current {
        format!("retake {verb}")
    } else {
        format!("retake plan {verb} {}", selected.info.id)
    }
}

/// Such as `1 row` or `2 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A time in the user's zone.
pub(crate) fn local_time(time: SystemTime) -> String {
    match jiff::ZonedDateTime::try_from(time) {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        Err(_) => "unknown time".to_owned(),
    }
}

/// Lines up rows of plain text in columns.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_as_wide_as_their_longest_cell_in_characters() {
        let rows = [["id", "name"], ["ééé", ""]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows), "id   name\nééé");
    }
}
