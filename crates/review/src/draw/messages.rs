//! What the view tells the user: dialogs, the line of status, and the keys.

use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::Line,
    widgets::{Block, Clear, Paragraph},
};
use retake_sandbox_core::text;

use super::diff::wrap;
use crate::view::{Dialog, Goal, View};

pub(super) fn draw_dialog(frame: &mut Frame, view: &mut View, area: Rect) {
    let quit = ["Quit, and forget the marks? They have not been written.".to_owned()];
    let lines = match &view.dialog {
        Some(
            Dialog::Text(lines) | Dialog::Confirm { lines, .. } | Dialog::Conflict { lines, .. },
        ) => lines.as_slice(),
        Some(Dialog::Quit) => &quit,
        Some(Dialog::Search(_)) | None => return,
    };
    let width = usize::from(area.width).saturating_sub(2);
    let rows: Vec<Line> =
        lines.iter().flat_map(|line| wrap(&[line.into()], "", width, 20)).collect();
    let height = (rows.len() as u16).saturating_add(2).min(area.height);
    let hidden = (rows.len() as u16).saturating_sub(height.saturating_sub(2));
    view.dialog_top = view.dialog_top.min(hidden);
    let more = if view.dialog_top < hidden { " Down shows more " } else { "" };
    let area = Rect { y: area.bottom() - height, height, ..area };
    frame.render_widget(Clear, area);
    let block = Block::bordered().title_bottom(more);
    frame.render_widget(Paragraph::new(rows).scroll((view.dialog_top, 0)).block(block), area);
}

pub(super) fn status(view: &View) -> String {
    if !view.message.is_empty() || view.dialog.is_some() {
        return view.message.clone();
    }
    let note = view.files.iter().flatten().find_map(|files| files.diff.notes().first());
    match note {
        Some(note) => text::escape(note),
        None if view.marks.is_empty() => String::new(),
        None if view.options.offers_apply => {
            "Nothing is written yet. `a` applies all that is kept.".to_owned()
        }
        None => "Nothing is written yet. `w` takes back all that is dropped.".to_owned(),
    }
}

pub(super) fn key_line(view: &View) -> Line<'static> {
    let write = if view.options.offers_apply { ("a", "apply") } else { ("w", "write") };
    let keys: &[(&str, &str)] = match &view.dialog {
        None if !view.can_write() => {
            &[("Tab", "pane"), ("]", "hunk"), ("/", "search"), ("?", "help"), ("q", "quit")]
        }
        None => &[
            ("Space", "keep/drop"),
            ("Tab", "pane"),
            ("]", "hunk"),
            ("u", "undo"),
            ("/", "search"),
            write,
            ("?", "help"),
            ("q", "quit"),
        ],
        Some(Dialog::Search(_)) => {
            &[("Enter", "search, then n for the next match"), ("Esc", "cancel")]
        }
        Some(Dialog::Text(_)) => &[("Esc", "close")],
        Some(Dialog::Confirm { goal: Goal::Apply, .. }) => &[("y", "yes, apply"), ("n", "no")],
        Some(Dialog::Confirm { .. } | Dialog::Quit) => &[("y", "yes"), ("n", "no")],
        Some(Dialog::Conflict { .. }) => &[
            ("o", "keep the other work there"),
            ("s", "take it back there too"),
            ("Esc", "cancel"),
        ],
    };
    let spans = keys
        .iter()
        .flat_map(|(key, action)| [key.to_string().bold().cyan(), format!(" {action}  ").into()]);
    Line::from(Vec::from_iter(spans))
}
