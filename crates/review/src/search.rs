//! Finding text in prompts, steps, paths and changed lines.

use retake::Result;

use crate::{
    content::Content,
    files, terminal,
    timeline::Item,
    view::{Cursor, Pane, View},
};

/// The positions below `length`, starting after `start` and going round.
fn after(start: usize, length: usize) -> impl Iterator<Item = usize> {
    (start + 1..length).chain(0..length.min(start + 1))
}

impl View<'_> {
    /// Goes to the next match. It looks first in the half of the screen that has the focus.
    pub(crate) async fn find_next(&mut self) -> Result<()> {
        if self.search.is_empty() {
            return Ok(());
        }
        let starts_in_timeline = self.focus == Pane::Timeline;
        let is_found = (starts_in_timeline && self.find_item())
            || self.find_in_files().await?
            || (!starts_in_timeline && self.find_item());
        if !is_found {
            self.message =
                format!("No match for `{}` in the list, or in these changes.", self.search);
        }
        Ok(())
    }

    fn matches(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.search)
    }

    fn find_item(&mut self) -> bool {
        let items = &self.timeline.items;
        let is_match = |item: &Item| match item {
            Item::All => false,
            Item::Turn(turn) => {
                self.timeline.history.turns[*turn].prompt.iter().any(|prompt| self.matches(prompt))
            }
            Item::Step(id) => {
                self.matches(&self.timeline.title(item)) || id.as_str().starts_with(&self.search)
            }
        };
        let Some(found) = after(self.item_cursor.at, items.len()).find(|at| is_match(&items[*at]))
        else {
            return false;
        };
        self.choose_item(found);
        self.focus = Pane::Timeline;
        true
    }

    fn find_line(&self, content: &Content, start: usize) -> Option<usize> {
        (start..content.lines.len()).find(|at| self.matches(&content.lines[*at].text()))
    }

    async fn find_in_files(&mut self) -> Result<bool> {
        self.load_all().await;
        let start = self.line_cursor.at + usize::from(self.focus == Pane::Diff);
        let here = self.content.as_ref().and_then(|content| self.find_line(content, start));
        if let Some(line) = here {
            self.go_to_line(line);
            return Ok(true);
        }
        for file in after(self.file_cursor.at, self.entries().len()) {
            if self.matches(&files::entry_title(&self.selected.info, &self.entries()[file])) {
                self.choose_file(file);
                self.focus = Pane::Files;
                return Ok(true);
            }
            if let Some(line) = self.find_line(&self.content_of(file, false).await, 0) {
                self.choose_file(file);
                self.go_to_line(line);
                return Ok(true);
            }
            // A key ends a search through very many files, and one that was typed ahead does not.
            if file % 500 == 499 && terminal::has_input()? {
                self.message = "The search was stopped.".to_owned();
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn go_to_line(&mut self, line: usize) {
        self.line_cursor = Cursor { at: line, top: line.saturating_sub(3) };
        self.focus = Pane::Diff;
    }
}
