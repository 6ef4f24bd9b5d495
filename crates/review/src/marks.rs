//! What the user has marked to be taken back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use retake::{ResourcePath, Result, Reversal};
use retake_project::history::History;

use crate::{
    files::Place,
    timeline::{Item, Timeline},
};

/// What is to become of an item, a file or a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Keep,
    /// Some of it is kept.
    Part,
    Drop,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Marks(HashMap<Item, ItemMarks>);

/// The marks that were made while one item was shown.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ItemMarks {
    /// A turn never has this: its steps do.
    is_whole: bool,
    pub(crate) places: BTreeSet<Place>,
    /// The ids of hunks or rows, by their file or table.
    pub(crate) parts: BTreeMap<Place, BTreeSet<String>>,
}

impl ItemMarks {
    fn has(&self, place: &Place) -> bool {
        !self.places.is_empty() && place.ancestors().any(|above| self.places.contains(&above))
    }
}

impl Marks {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.values().all(|marks| *marks == ItemMarks::default())
    }

    pub(crate) fn get(&self, item: &Item) -> Option<&ItemMarks> {
        self.0.get(item).filter(|marks| **marks != ItemMarks::default())
    }

    pub(crate) fn of(&mut self, item: &Item) -> &mut ItemMarks {
        self.0.entry(item.clone()).or_default()
    }

    /// The items that hold the mark when all of `item` is marked.
    fn holders(timeline: &Timeline, item: &Item) -> Vec<Item> {
        match item {
            Item::Turn(_) => {
                timeline.steps(item).iter().map(|step| Item::Step(step.id.clone())).collect()
            }
            _ => vec![item.clone()],
        }
    }

    pub(crate) fn is_whole(&self, timeline: &Timeline, item: &Item) -> bool {
        let holders = Self::holders(timeline, item);
        !holders.is_empty()
            && holders.iter().all(|holder| self.0.get(holder).is_some_and(|it| it.is_whole))
    }

    /// Marks all of `item`, or none of it.
    pub(crate) fn set_whole(&mut self, timeline: &Timeline, item: &Item, is_whole: bool) {
        self.0.remove(item);
        for holder in Self::holders(timeline, item) {
            self.0.insert(holder, ItemMarks { is_whole, ..ItemMarks::default() });
        }
    }

    pub(crate) fn fate_of_item(&self, timeline: &Timeline, item: &Item) -> Fate {
        let is_marked = |item: &Item| self.get(item).is_some();
        if self.is_whole(timeline, &Item::All) || self.is_whole(timeline, item) {
            Fate::Drop
        } else if is_marked(item)
            || Self::holders(timeline, item).iter().any(is_marked)
            || (*item == Item::All && !self.is_empty())
        {
            Fate::Part
        } else {
            Fate::Keep
        }
    }

    /// The item around `item` in which `place` is marked, if there is one.
    pub(crate) fn marked_around(
        &self,
        timeline: &Timeline,
        item: &Item,
        place: Option<&Place>,
    ) -> Option<Item> {
        let covers =
            |marks: &ItemMarks| marks.is_whole || place.is_some_and(|place| marks.has(place));
        timeline.around(item).into_iter().find(|around| self.0.get(around).is_some_and(covers))
    }

    pub(crate) fn fate_of_file(&self, timeline: &Timeline, item: &Item, file: &Place) -> Fate {
        let own = self.0.get(item);
        if self.is_whole(timeline, item)
            || own.is_some_and(|marks| marks.has(file))
            || self.marked_around(timeline, item, Some(file)).is_some()
        {
            Fate::Drop
        } else if own.is_some_and(|marks| marks.parts.contains_key(file)) {
            Fate::Part
        } else {
            Fate::Keep
        }
    }

    pub(crate) fn fate_of_part(
        &self,
        timeline: &Timeline,
        item: &Item,
        file: &Place,
        id: Option<&String>,
    ) -> Fate {
        match self.fate_of_file(timeline, item, file) {
            Fate::Part if id.is_some_and(|id| self.0[item].parts[file].contains(id)) => Fate::Drop,
            Fate::Part => Fate::Keep,
            whole => whole,
        }
    }

    /// What a revert must take back for all of the marks.
    pub(crate) fn reversals(&self, timeline: &Timeline) -> Result<Vec<Reversal>> {
        if self.is_whole(timeline, &Item::All) {
            return Ok(vec![Reversal::of(timeline.spans(&Item::All)?)]);
        }
        let path = |place: &Place| ResourcePath::new(&place.resource, &place.path);
        let mut steps: Vec<_> = timeline
            .history
            .line()
            .filter(|step| self.is_whole(timeline, &Item::Step(step.id.clone())))
            .collect();
        steps.reverse();
        let mut reversals = Vec::new();
        if !steps.is_empty() {
            reversals.push(Reversal::of(History::spans(steps)));
        }
        for item in &timeline.items {
            let Some(marks) = self.get(item) else { continue };
            if !marks.places.is_empty() {
                let reversal = reversals.push_mut(Reversal::of(timeline.spans(item)?));
                reversal.paths = marks.places.iter().map(path).collect();
            }
            if !marks.parts.is_empty() {
                let reversal = reversals.push_mut(Reversal::of(timeline.spans(item)?));
                reversal.paths = marks.parts.keys().map(path).collect();
                reversal.parts = marks.parts.values().flatten().cloned().collect();
            }
        }
        Ok(reversals)
    }
}
