//! Switching what is under the cursor between kept and dropped.
//!
//! To keep one file of a dropped step, the step's mark becomes a mark on each of its other files.
//! The same goes for one hunk of a dropped file.

use std::collections::BTreeSet;

use crate::{
    files::{self, Place},
    marks::Fate,
    timeline::Item,
    view::{Done, Pane, View},
};

/// Why nothing was marked, as a sentence.
type Refusal = String;

impl View<'_> {
    pub(crate) async fn toggle(&mut self) {
        if self.focus != Pane::Timeline {
            self.load_all().await;
        }
        let before = self.marks.clone();
        match self.require_markable().and_then(|()| match self.focus {
            Pane::Timeline => self.toggle_item(),
            Pane::Files => self.toggle_file(),
            Pane::Diff => self.toggle_part(),
        }) {
            Ok(()) => self.done.push(Done::Marked(before)),
            Err(refusal) => {
                self.marks = before;
                self.message = refusal;
            }
        }
    }

    fn require_markable(&self) -> Result<(), Refusal> {
        let item = self.item();
        if !self.can_write() {
            return Err(format!(
                "The plan is {}, so it can only be read.",
                self.selected.info.status
            ));
        }
        if self.timeline.is_taken_back(item) {
            return Err("That has been taken back already.".to_owned());
        }
        if matches!(item, Item::Step(_))
            && self.timeline.steps(item).iter().any(|step| step.follows_gap)
        {
            return Err(
                "The state before that was dropped. Mark its files under `All changes`.".to_owned()
            );
        }
        self.timeline.spans(item).map_err(|error| format!("{}.", error.describe()))?;
        let file = self
            .entry()
            .filter(|_| self.focus != Pane::Timeline)
            .map(|entry| Place::of(&entry.change));
        match self.marks.marked_around(&self.timeline, item, file.as_ref()) {
            Some(around) => Err(format!(
                "That is dropped with {}. Change it there.",
                self.timeline.title(&around)
            )),
            None => Ok(()),
        }
    }

    fn toggle_item(&mut self) -> Result<(), Refusal> {
        let item = self.item().clone();
        let is_whole = self.marks.is_whole(&self.timeline, &item);
        self.marks.set_whole(&self.timeline, &item, !is_whole);
        Ok(())
    }

    /// Turns a mark on all of the item into a mark on each of its files.
    fn divide_item(&mut self) {
        let item = self.item().clone();
        if self.marks.is_whole(&self.timeline, &item) {
            let places = self
                .entries()
                .iter()
                .flat_map(|entry| files::places_of(&self.selected.info, entry))
                .collect();
            self.marks.set_whole(&self.timeline, &item, false);
            self.marks.of(&item).places = places;
        }
    }

    fn toggle_file(&mut self) -> Result<(), Refusal> {
        let entry = self.entry().ok_or("There is no file to mark.")?;
        let (item, file) = (self.item().clone(), Place::of(&entry.change));
        let places = files::places_of(&self.selected.info, entry);
        if places[0] != file {
            let unit = files::name(&self.selected.info, &places[0].resource, &places[0].path);
            self.message = format!("That goes only with the rest of {unit}.");
        }
        let was_dropped = self.marks.fate_of_file(&self.timeline, &item, &file) == Fate::Drop;
        self.divide_item();
        let marks = self.marks.of(&item);
        if was_dropped {
            for above in places.iter().flat_map(Place::ancestors).chain(file.ancestors()) {
                marks.places.remove(&above);
            }
        } else {
            marks
                .parts
                .retain(|marked, _| !marked.ancestors().any(|above| places.contains(&above)));
            marks.places.extend(places);
        }
        Ok(())
    }

    fn toggle_part(&mut self) -> Result<(), Refusal> {
        let (Some(entry), Some(content)) = (self.entry(), &self.content) else {
            return self.toggle_file();
        };
        // Above the first part there is only a remark on the whole.
        let part = content
            .part_at(self.line_cursor.at)
            .or(content.parts.first().filter(|it| self.line_cursor.at < it.lines.start));
        let Some(id) = part.and_then(|part| part.id.clone()) else { return self.toggle_file() };
        let (item, file) = (self.item().clone(), Place::of(&entry.change));
        let all: BTreeSet<String> =
            content.parts.iter().filter_map(|part| part.id.clone()).collect();

        if self.marks.fate_of_file(&self.timeline, &item, &file) == Fate::Drop {
            if !content.is_complete {
                return Err(
                    "Not all of its rows are listed. Keep the table, then drop single rows."
                        .to_owned(),
                );
            }
            self.divide_item();
            if !self.marks.of(&item).places.remove(&file) {
                return Err("That is dropped with what is around it. Keep that first.".to_owned());
            }
            self.marks.of(&item).parts.insert(file.clone(), all);
        }
        let parts = &mut self.marks.of(&item).parts;
        let ids = parts.entry(file.clone()).or_default();
        if !ids.remove(&id) {
            ids.insert(id);
        }
        if ids.is_empty() {
            parts.remove(&file);
        }
        Ok(())
    }
}
