//! The full-screen view of a plan: turns and steps, their files and tables, and the diff of each.
//!
//! The user marks what to take back, and nothing is written until they say so. All marks then become
//! one revert. The view uses only what `retake` and `retake-project` offer to any front end.

// The modules form layers. Each group uses only the groups above it.

mod files;
mod highlight;
mod terminal;
mod timeline;

mod content;
mod marks;

mod view;

mod draw;
mod marking;
mod search;
mod writing;

mod keys;

use retake::{Checkpoint, Outcome, Result};
use retake_project::SelectedPlan;

use crate::{
    terminal::{Input, Screen},
    view::View,
};

/// How the view is opened.
pub struct Options {
    /// Whether it may use colours.
    pub has_colour: bool,
    /// Whether the user can end it by choosing to apply the plan.
    pub offers_apply: bool,
    /// Whether a write may end other programs' connections that are in the way.
    pub disconnect: bool,
    /// The view closes once this says so, as after a signal.
    pub should_stop: fn() -> bool,
}

/// What came of a review.
pub struct Reviewed {
    /// What was taken back, and not brought back again. Oldest first.
    pub reverts: Vec<Outcome>,
    /// Whether the user has chosen to apply the plan. The caller does that.
    pub applies: bool,
    /// The newest state that the user has seen. An apply should write no other.
    pub last_seen: Checkpoint,
}

/// Shows the view on standard error until the user leaves it. That and standard input must be a terminal.
pub async fn review(selected: &SelectedPlan, options: Options) -> Result<Reviewed> {
    let should_stop = options.should_stop;
    let mut view = View::open(selected, options).await?;
    let mut screen = Screen::open()?;
    while view.ending.is_none() && !should_stop() {
        screen.draw(|frame| draw::draw(frame, &mut view))?;
        // Reading waits while keys come in, so that moving through a list stays quick.
        if !terminal::has_input()? && view.load_next().await {
            continue;
        }
        while !should_stop() {
            match terminal::next_input()? {
                Some(Input::Key(key)) => keys::handle(&mut view, key, &mut screen).await?,
                Some(Input::Resize) => {}
                None => continue,
            }
            break;
        }
    }
    Ok(view.into_reviewed())
}
