//! The state of the view, and moving through it.

use retake::{Entry, Error, Outcome, PlanStatus, Prefer, Result};
use retake_project::SelectedPlan;
use retake_sandbox_core::text;

use crate::{
    Options, Reviewed,
    content::Content,
    files::Files,
    marks::Marks,
    timeline::{Item, Timeline},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pane {
    Timeline,
    Files,
    Diff,
}

/// The chosen line of a pane, and the first one on the screen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub(crate) at: usize,
    pub(crate) top: usize,
}

/// What a yes to the question leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    TakeBack,
    Apply,
}

/// What lies over the panes, and gets the keys.
pub(crate) enum Dialog {
    /// Any key closes it.
    Text(Vec<String>),
    Search(String),
    /// The dry run is absent if nothing is marked.
    Confirm {
        goal: Goal,
        prefer: Option<Prefer>,
        dry_run: Option<Box<Outcome>>,
        lines: Vec<String>,
    },
    Conflict {
        goal: Goal,
        lines: Vec<String>,
    },
    Quit,
}

/// Something that `u` can undo.
pub(crate) enum Done {
    /// These were the marks before.
    Marked(Marks),
    /// With the marks that it took back.
    Written(Box<Outcome>, Marks),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Quit,
    Apply,
}

pub(crate) struct View<'a> {
    pub(crate) selected: &'a SelectedPlan,
    pub(crate) options: Options,
    pub(crate) timeline: Timeline,
    /// Those of the chosen item, once they are read.
    pub(crate) files: Option<Result<Files>>,
    /// That of the chosen file, once it is read.
    pub(crate) content: Option<Content>,
    pub(crate) marks: Marks,
    pub(crate) done: Vec<Done>,

    pub(crate) focus: Pane,
    pub(crate) item_cursor: Cursor,
    pub(crate) file_cursor: Cursor,
    pub(crate) line_cursor: Cursor,
    /// How many lines the focused pane had when it was last drawn.
    pub(crate) page: usize,
    pub(crate) dialog: Option<Dialog>,
    /// The first line of the dialog that is on the screen.
    pub(crate) dialog_top: u16,
    /// What was last searched for, in lower case.
    pub(crate) search: String,
    /// A sentence about the last key.
    pub(crate) message: String,
    pub(crate) ending: Option<Ending>,
}

async fn read_timeline(selected: &SelectedPlan) -> Result<Timeline> {
    let latest = selected.plan.latest_state().await?;
    Ok(Timeline::new(selected.plan.checkpoints().list(&[]).await?, latest))
}

pub(crate) fn sentences(error: &Error) -> Vec<String> {
    vec![text::escape(format!("Error: {}.", error.describe())), text::escape(error.hint())]
}

impl<'a> View<'a> {
    pub(crate) async fn open(selected: &'a SelectedPlan, options: Options) -> Result<Self> {
        let timeline = read_timeline(selected).await?;
        // What is about to be applied is seen whole. Otherwise the latest work is of most interest.
        let at = usize::from(!options.offers_apply && timeline.items.len() > 1);
        Ok(Self {
            selected,
            options,
            timeline,
            files: None,
            content: None,
            marks: Marks::default(),
            done: Vec::new(),
            focus: Pane::Timeline,
            item_cursor: Cursor { at, top: 0 },
            file_cursor: Cursor::default(),
            line_cursor: Cursor::default(),
            page: 1,
            dialog: None,
            dialog_top: 0,
            search: String::new(),
            message: String::new(),
            ending: None,
        })
    }

    /// Reads the history anew. The marks are of the former one, so they go.
    pub(crate) async fn reload(&mut self) -> Result<()> {
        self.marks = Marks::default();
        self.done.retain(|done| matches!(done, Done::Written(..)));
        let shown = self.item().clone();
        self.timeline = read_timeline(self.selected).await?;
        self.choose_item(self.timeline.items.iter().position(|item| *item == shown).unwrap_or(0));
        Ok(())
    }

    pub(crate) fn into_reviewed(self) -> Reviewed {
        let written = self.done.into_iter().filter_map(|done| match done {
            Done::Written(outcome, _) => Some(*outcome),
            Done::Marked(_) => None,
        });
        Reviewed {
            reverts: written.collect(),
            applies: self.ending == Some(Ending::Apply),
            last_seen: self.timeline.latest,
        }
    }

    /// The marks that have been written, as far as `item` still shows their work.
    pub(crate) fn written_marks(&self, item: &Item) -> impl Iterator<Item = &Marks> {
        let shows_the_past = *item != Item::All;
        self.done.iter().filter_map(move |done| match done {
            Done::Written(_, marks) if shows_the_past => Some(marks),
            _ => None,
        })
    }

    pub(crate) fn can_write(&self) -> bool {
        self.selected.info.status == PlanStatus::Active
    }

    pub(crate) fn item(&self) -> &Item {
        &self.timeline.items[self.item_cursor.at]
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.files {
            Some(Ok(files)) => &files.entries,
            _ => &[],
        }
    }

    pub(crate) fn entry(&self) -> Option<&Entry> {
        self.entries().get(self.file_cursor.at)
    }

    /// Reads the next thing that the screen still lacks. Returns whether there was one.
    pub(crate) async fn load_next(&mut self) -> bool {
        if self.files.is_none() {
            let files =
                async { Files::load(self.selected, self.timeline.spans(self.item())?).await };
            self.files = Some(files.await);
        } else if self.content.is_none() {
            self.content =
                Some(self.content_of(self.file_cursor.at, self.options.has_colour).await);
        } else {
            return false;
        }
        true
    }

    /// Reads all that is chosen, for a key that acts on it.
    pub(crate) async fn load_all(&mut self) {
        while self.load_next().await {}
    }

    pub(crate) async fn content_of(&self, file: usize, has_colour: bool) -> Content {
        let problem = |error: &Error| Content::of_problem(&sentences(error).join(" "));
        match (&self.files, self.entries().get(file)) {
            (Some(Ok(files)), Some(entry)) => match files.diff.parts_of_entry(entry).await {
                Ok(parts) => Content::of(entry, &parts, has_colour),
                Err(error) => problem(&error),
            },
            (Some(Err(error)), _) => problem(error),
            _ => Content::of_problem("No file or table has changed, apart from any derived files."),
        }
    }

    pub(crate) fn choose_item(&mut self, position: usize) {
        self.item_cursor.at = position;
        self.files = None;
        self.choose_file(0);
    }

    pub(crate) fn choose_file(&mut self, position: usize) {
        self.file_cursor.at = position;
        self.content = None;
        self.line_cursor = Cursor::default();
    }

    /// Moves the cursor of the focused pane by this many lines.
    pub(crate) async fn step(&mut self, lines: isize) {
        let moved = |cursor: Cursor, length: usize| {
            let at = cursor.at.saturating_add_signed(lines).min(length.saturating_sub(1));
            (at != cursor.at).then_some(at)
        };
        match self.focus {
            Pane::Timeline => {
                if let Some(at) = moved(self.item_cursor, self.timeline.items.len()) {
                    self.choose_item(at);
                }
            }
            Pane::Files => {
                if self.files.is_none() {
                    self.load_next().await;
                }
                if let Some(at) = moved(self.file_cursor, self.entries().len()) {
                    self.choose_file(at);
                }
            }
            Pane::Diff => {
                self.load_all().await;
                let length = self.content.as_ref().map_or(0, |content| content.lines.len());
                self.line_cursor.at =
                    moved(self.line_cursor, length).unwrap_or(self.line_cursor.at);
            }
        }
    }

    /// Goes to the next or the previous hunk or row, in another file if this one has no more.
    pub(crate) async fn jump(&mut self, is_forward: bool) {
        self.load_all().await;
        let was_in_diff = std::mem::replace(&mut self.focus, Pane::Diff) == Pane::Diff;
        let at = self.line_cursor.at;
        let mut starts = self.content.iter().flat_map(|it| &it.parts).map(|part| part.lines.start);
        let found = if is_forward {
            starts.find(|start| *start > at || (*start == at && !was_in_diff))
        } else {
            starts.rfind(|start| *start < at)
        };
        if let Some(start) = found {
            self.line_cursor = Cursor { at: start, top: start };
            return;
        }
        let next = self.file_cursor.at.checked_add_signed(if is_forward { 1 } else { -1 });
        let Some(next) = next.filter(|next| *next < self.entries().len()) else { return };
        self.choose_file(next);
        self.load_all().await;
        let mut parts = self.content.iter().flat_map(|it| &it.parts);
        let start = if is_forward { parts.next() } else { parts.next_back() }
            .map_or(0, |part| part.lines.start);
        self.line_cursor = Cursor { at: start, top: if is_forward { 0 } else { start } };
    }

    pub(crate) fn show(&mut self, dialog: Dialog) {
        self.dialog = Some(dialog);
        self.dialog_top = 0;
    }
}
