//! What each key does.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use retake::{Prefer, Result};
use retake_sandbox_core::text;

use crate::{
    draw,
    terminal::Screen,
    view::{Dialog, Ending, Goal, Pane, View, sentences},
};

const HELP: &str = "\
Up, Down, j, k   Move. PageUp, PageDown, g and G move further
Tab, Left, Right Go to another pane. Enter goes one pane further in
], [             Go to the next or the previous hunk or row
Space            Drop or keep the turn, step, file, hunk or row
u                Undo the last mark, or the last write
/, n             Search prompts, paths and lines; go to the next match
w                Write: take back all that is dropped, after a question
a                Apply all that is kept, if the plan is to be applied
q                Quit. Marks that are not written are forgotten

Nothing changes until you press w or a, and answer yes.";

/// Only a failure of the terminal is an error. Any other is shown, and the view goes on.
pub(crate) async fn handle(view: &mut View<'_>, key: KeyEvent, screen: &mut Screen) -> Result<()> {
    view.message.clear();
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        if key.code == KeyCode::Char('c') {
            view.ending = Some(Ending::Quit);
        }
        return Ok(());
    }
    let dialog = view.dialog.take();
    // Reading or writing a database can take a while.
    if !matches!(dialog, Some(Dialog::Search(_)))
        && matches!(key.code, KeyCode::Char('w' | 'a' | 'y' | 'o' | 's' | 'u'))
    {
        view.message = "Working…".to_owned();
        screen.draw(|frame| draw::draw(frame, view))?;
        view.message.clear();
    }
    let handled = match dialog {
        Some(dialog) => in_dialog(view, dialog, key.code).await,
        None => in_panes(view, key.code).await,
    };
    if let Err(error) = handled {
        let mut lines = sentences(&error);
        lines.extend(
            error
                .conflicts()
                .iter()
                .map(|it| text::escape(format!("  {}: {}", it.path.display(), it.reason))),
        );
        view.show(Dialog::Text(lines));
    }
    Ok(())
}

async fn in_panes(view: &mut View<'_>, key: KeyCode) -> Result<()> {
    let page = view.page as isize;
    match key {
        KeyCode::Up | KeyCode::Char('k') => view.step(-1).await,
        KeyCode::Down | KeyCode::Char('j') => view.step(1).await,
        KeyCode::PageUp => view.step(-page).await,
        KeyCode::PageDown => view.step(page).await,
        KeyCode::Home | KeyCode::Char('g') => view.step(isize::MIN).await,
        KeyCode::End | KeyCode::Char('G') => view.step(isize::MAX).await,
        KeyCode::Tab if view.focus == Pane::Diff => view.focus = Pane::Timeline,
        KeyCode::BackTab if view.focus == Pane::Timeline => view.focus = Pane::Diff,
        KeyCode::Tab | KeyCode::Right | KeyCode::Enter | KeyCode::Char('l') => {
            view.focus = if view.focus == Pane::Timeline { Pane::Files } else { Pane::Diff };
        }
        KeyCode::BackTab | KeyCode::Left | KeyCode::Esc | KeyCode::Char('h') => {
            view.focus = if view.focus == Pane::Diff { Pane::Files } else { Pane::Timeline };
        }
        KeyCode::Char(']') => view.jump(true).await,
        KeyCode::Char('[') => view.jump(false).await,
        KeyCode::Char(' ') => view.toggle().await,
        KeyCode::Char('u') => view.undo().await?,
        KeyCode::Char('/') => view.show(Dialog::Search(String::new())),
        KeyCode::Char('n') => view.find_next().await?,
        KeyCode::Char('w') if view.can_write() => view.ask(Goal::TakeBack, None).await?,
        KeyCode::Char('a') if view.can_write() && view.options.offers_apply => {
            view.ask(Goal::Apply, None).await?
        }
        KeyCode::Char('?') => view.show(Dialog::Text(HELP.lines().map(str::to_owned).collect())),
        KeyCode::Char('q') if view.marks.is_empty() => view.ending = Some(Ending::Quit),
        KeyCode::Char('q') => view.show(Dialog::Quit),
        _ => {}
    }
    Ok(())
}

/// The dialog is closed, unless this puts it back.
async fn in_dialog(view: &mut View<'_>, dialog: Dialog, key: KeyCode) -> Result<()> {
    match (dialog, key) {
        (Dialog::Search(text), KeyCode::Enter) => {
            view.search = text.to_lowercase();
            view.find_next().await?;
        }
        (Dialog::Search(_), KeyCode::Esc) => view.search.clear(),
        (Dialog::Search(mut text), key) => {
            match key {
                KeyCode::Char(character) if !character.is_control() => text.push(character),
                KeyCode::Backspace => drop(text.pop()),
                _ => {}
            }
            view.show(Dialog::Search(text));
        }
        (dialog, KeyCode::Up | KeyCode::Char('k')) => {
            view.dialog_top = view.dialog_top.saturating_sub(1);
            view.dialog = Some(dialog);
        }
        (dialog, KeyCode::Down | KeyCode::Char('j')) => {
            view.dialog_top = view.dialog_top.saturating_add(1);
            view.dialog = Some(dialog);
        }
        (Dialog::Confirm { goal, prefer, dry_run, .. }, KeyCode::Char('y')) => {
            view.carry_out(goal, prefer, dry_run).await?
        }
        (Dialog::Conflict { goal, .. }, KeyCode::Char('o')) => {
            view.ask(goal, Some(Prefer::Original)).await?
        }
        (Dialog::Conflict { goal, .. }, KeyCode::Char('s')) => {
            view.ask(goal, Some(Prefer::Sandbox)).await?
        }
        (Dialog::Quit, KeyCode::Char('y' | 'q')) => view.ending = Some(Ending::Quit),
        _ => {}
    }
    Ok(())
}
