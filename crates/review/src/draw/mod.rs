//! Drawing the view. Whatever a colour says, a word or a sign says too.

mod diff;
mod messages;

use std::ops::Range;

use diff::draw_diff;
use messages::{draw_dialog, key_line, status};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Position, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Paragraph},
};

use crate::{
    files::{self, Place},
    marks::{Fate, Marks},
    view::{Cursor, Dialog, Pane, View},
};

pub(crate) fn draw(frame: &mut Frame, view: &mut View) {
    let lists = (frame.area().height / 3).clamp(3, 18);
    let rows = [
        Constraint::Length(lists),
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length(1),
    ];
    let [top, diff, message, keys] = Layout::vertical(rows).areas(frame.area());
    let [timeline, files] =
        Layout::horizontal([Constraint::Percentage(55), Constraint::Fill(1)]).areas(top);
    draw_timeline(frame, view, timeline);
    draw_files(frame, view, files);
    draw_diff(frame, view, diff);
    draw_dialog(frame, view, top.union(diff));

    match &view.dialog {
        Some(Dialog::Search(text)) => {
            let line = Line::from(format!("/{text}"));
            frame.set_cursor_position(Position::new(
                (line.width() as u16).min(message.width),
                message.y,
            ));
            frame.render_widget(line, message);
        }
        _ => frame.render_widget(Line::from(status(view)).yellow(), message),
    }
    frame.render_widget(key_line(view), keys);
    if !view.options.has_colour {
        for cell in &mut frame.buffer_mut().content {
            cell.set_fg(Color::Reset);
        }
    }
}

/// Draws the frame of a pane, and returns the room inside it.
fn pane(frame: &mut Frame, view: &mut View, area: Rect, which: Pane, title: String) -> Rect {
    let has_focus = view.focus == which;
    let title = if has_focus {
        format!("[ {title} ]").bold().cyan()
    } else {
        format!(" {title} ").fg(Color::Reset)
    };
    let borders = if which == Pane::Files { Borders::TOP | Borders::LEFT } else { Borders::TOP };
    let block = Block::new().borders(borders).border_style(Style::new().dark_gray()).title(title);
    let inner = block.inner(area);
    frame.render_widget(block, area);
    if has_focus {
        view.page = usize::from(inner.height).max(1);
    }
    inner
}

/// Scrolls so that the cursor is in sight, and returns the positions that are.
fn visible(cursor: &mut Cursor, length: usize, area: Rect) -> Range<usize> {
    let height = usize::from(area.height).max(1);
    cursor.top = cursor.top.clamp((cursor.at + 1).saturating_sub(height), cursor.at);
    cursor.top..length.min(cursor.top + height)
}

fn fate_word(fate: Fate) -> Span<'static> {
    match fate {
        Fate::Keep => "keep ".green(),
        Fate::Part => "part ".yellow().bold(),
        Fate::Drop => "DROP ".red().bold(),
    }
}

fn list_line(
    word: Span<'static>,
    title: String,
    is_chosen: bool,
    has_focus: bool,
) -> Line<'static> {
    let title = match (is_chosen, has_focus) {
        (true, true) => title.reversed(),
        (true, false) => title.bold(),
        _ => title.into(),
    };
    Line::from(vec![if is_chosen { ">" } else { " " }.into(), word, title])
}

fn draw_timeline(frame: &mut Frame, view: &mut View, area: Rect) {
    let length = view.timeline.items.len();
    let title = format!("Turns and steps {}/{length}", view.item_cursor.at + 1);
    let area = pane(frame, view, area, Pane::Timeline, title);
    let mut lines = Vec::new();
    for at in visible(&mut view.item_cursor, length, area) {
        let item = &view.timeline.items[at];
        let is_gone = view.timeline.is_taken_back(item);
        let word = if is_gone {
            "gone ".dim()
        } else {
            let is_partly_gone = view.written_marks(item).any(|marks| marks.get(item).is_some());
            match view.marks.fate_of_item(&view.timeline, item) {
                Fate::Keep if is_partly_gone => fate_word(Fate::Part),
                fate => fate_word(fate),
            }
        };
        lines.push(list_line(
            word,
            view.timeline.title(item),
            at == view.item_cursor.at,
            view.focus == Pane::Timeline,
        ));
    }
    frame.render_widget(Paragraph::new(lines), area);
}

fn draw_files(frame: &mut Frame, view: &mut View, area: Rect) {
    let length = view.entries().len();
    let title = match view.files {
        Some(_) => format!("Files and tables {}/{length}", length.min(view.file_cursor.at + 1)),
        None => "Files and tables …".to_owned(),
    };
    let area = pane(frame, view, area, Pane::Files, title);
    let is_gone = view.timeline.is_taken_back(view.item());
    let mut lines = Vec::new();
    for at in visible(&mut view.file_cursor, length, area) {
        let entry = &view.entries()[at];
        let fate_in = |marks: &Marks| {
            marks.fate_of_file(&view.timeline, view.item(), &Place::of(&entry.change))
        };
        let written: Vec<Fate> = view.written_marks(view.item()).map(fate_in).collect();
        let is_gone = is_gone || written.contains(&Fate::Drop);
        let fate = match fate_in(&view.marks) {
            Fate::Keep if written.contains(&Fate::Part) => Fate::Part,
            fate => fate,
        };
        let title = keep_end(
            files::entry_title(&view.selected.info, entry),
            usize::from(area.width).saturating_sub(6),
        );
        let word = if is_gone { "gone ".dim() } else { fate_word(fate) };
        lines.push(list_line(word, title, at == view.file_cursor.at, view.focus == Pane::Files));
    }
    frame.render_widget(Paragraph::new(lines), area);
}

/// The title of a file within `width`. Its letter and the end of its path tell the most.
fn keep_end(title: String, width: usize) -> String {
    let length = title.chars().count();
    if length <= width || width < 4 {
        return title;
    }
    title.chars().take(2).chain(['…']).chain(title.chars().skip(length + 3 - width)).collect()
}
