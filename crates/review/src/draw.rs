//! Drawing the view. Whatever a colour says, a word or a sign says too.

use std::ops::Range;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Position, Rect},
    style::{Color, Modifier, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Clear, Paragraph},
};
use retake::ChangeKind;
use retake_sandbox_core::text;
use unicode_width::UnicodeWidthChar;

use crate::{
    content::{Content, DiffLine},
    files::{self, Place},
    marks::Fate,
    view::{Cursor, Dialog, Goal, Pane, View},
};

/// The columns before a line of the diff: the cursor, the bar of the chosen hunk, and the sign.
const GUTTER: usize = 3;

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
            fate_word(view.marks.fate_of_item(&view.timeline, item))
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
        let fate = view.marks.fate_of_file(&view.timeline, view.item(), &Place::of(&entry.change));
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

fn draw_diff(frame: &mut Frame, view: &mut View, area: Rect) {
    let title = view
        .entry()
        .map_or("Diff".to_owned(), |entry| files::entry_title(&view.selected.info, entry));
    let area = pane(
        frame,
        view,
        area,
        Pane::Diff,
        keep_end(title, usize::from(area.width).saturating_sub(4)),
    );
    let Some(content) = &view.content else { return };
    let height = usize::from(area.height);
    let mut cursor = view.line_cursor;
    visible(&mut cursor, content.lines.len(), area);
    // A line that is wrapped takes several rows, which may push the cursor out of sight.
    let rows_of = |at| diff_rows(view, content, at, area).len();
    while cursor.top < cursor.at && (cursor.top..=cursor.at).map(rows_of).sum::<usize>() > height {
        cursor.top += 1;
    }
    let rows = (cursor.top..content.lines.len()).flat_map(|at| diff_rows(view, content, at, area));
    frame.render_widget(Paragraph::new(Vec::from_iter(rows.take(height))), area);
    view.line_cursor = cursor;
}

/// The rows on the screen that the line `at` takes.
fn diff_rows(view: &View, content: &Content, at: usize, area: Rect) -> Vec<Line<'static>> {
    let Some(DiffLine { change, spans }) = content.lines.get(at) else { return Vec::new() };
    let part = content.part_at(at);
    let has_focus = view.focus == Pane::Diff;
    let mut spans = spans.clone();
    if let (Some(part), Some(entry)) = (part, view.entry()) {
        let fate = view.marks.fate_of_part(
            &view.timeline,
            view.item(),
            &Place::of(&entry.change),
            part.id.as_ref(),
        );
        if at == part.lines.start && !view.timeline.is_taken_back(view.item()) {
            spans.insert(0, fate_word(fate));
        } else if fate == Fate::Drop {
            spans.iter_mut().for_each(|span| span.style = span.style.dim());
        }
    }
    let is_in_chosen =
        has_focus && part.is_some_and(|part| part.lines.contains(&view.line_cursor.at));
    let sign = match change {
        Some(ChangeKind::Added) => "+".green().bold().reversed(),
        Some(_) => "-".red().bold().reversed(),
        None => " ".into(),
    };
    let width = usize::from(area.width).saturating_sub(GUTTER);
    let mut rows = wrap(&spans, &view.search, width, usize::from(area.height));
    for (number, row) in rows.iter_mut().enumerate() {
        let cursor = if has_focus && at == view.line_cursor.at && number == 0 { ">" } else { " " };
        let bar = if is_in_chosen { "│".cyan() } else { " ".into() };
        row.spans
            .splice(..0, [cursor.bold(), bar, if number == 0 { sign.clone() } else { "↪".dim() }]);
    }
    rows
}

/// `spans` in at most `limit` rows of `width` columns, with each match of `search` standing out.
fn wrap(spans: &[Span], search: &str, width: usize, limit: usize) -> Vec<Line<'static>> {
    let styled =
        spans.iter().flat_map(|span| span.content.chars().map(|character| (character, span.style)));
    let mut characters: Vec<(char, Style)> = styled.take(width * limit).collect();
    let wanted: Vec<char> = search.chars().collect();
    for start in 0..(characters.len() + 1).saturating_sub(wanted.len()) {
        let window = &mut characters[start..start + wanted.len()];
        if window
            .iter()
            .flat_map(|(character, _)| character.to_lowercase())
            .eq(wanted.iter().copied())
        {
            window
                .iter_mut()
                .for_each(|(_, style)| *style = style.add_modifier(Modifier::REVERSED));
        }
    }
    let mut rows = vec![Line::default()];
    let mut used = 0;
    for (character, style) in characters {
        let columns = character.width().unwrap_or(0);
        if used + columns > width {
            rows.push(Line::default());
            used = 0;
        }
        used += columns;
        let last = rows.len() - 1;
        match rows[last].spans.last_mut() {
            Some(span) if span.style == style => span.content.to_mut().push(character),
            _ => rows[last].spans.push(Span::styled(character.to_string(), style)),
        }
    }
    rows
}

fn draw_dialog(frame: &mut Frame, view: &mut View, area: Rect) {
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

fn status(view: &View) -> String {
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

fn key_line(view: &View) -> Line<'static> {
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
