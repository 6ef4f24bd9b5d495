//! The pane with the diff.

use ratatui::{
    Frame,
    layout::Rect,
    style::{Modifier, Style, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};
use retake::ChangeKind;
use unicode_width::UnicodeWidthChar;

use super::{fate_word, keep_end, pane, visible};
use crate::{
    content::{Content, DiffLine},
    files::{self, Place},
    marks::{Fate, Marks},
    view::{Pane, View},
};

/// The columns before a line of the diff: the cursor, the bar of the chosen hunk, and the sign.
const GUTTER: usize = 3;

pub(super) fn draw_diff(frame: &mut Frame, view: &mut View, area: Rect) {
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
        let place = Place::of(&entry.change);
        let fate_in = |marks: &Marks| {
            marks.fate_of_part(&view.timeline, view.item(), &place, part.id.as_ref())
        };
        let is_gone = view.timeline.is_taken_back(view.item())
            || view.written_marks(view.item()).any(|marks| fate_in(marks) == Fate::Drop);
        let fate = fate_in(&view.marks);
        if at == part.lines.start {
            spans.insert(0, if is_gone { "gone ".dim() } else { fate_word(fate) });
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
pub(super) fn wrap(spans: &[Span], search: &str, width: usize, limit: usize) -> Vec<Line<'static>> {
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
