//! What happens on a real terminal, which tmux provides.

use libtest_mimic::Trial;

use crate::support::{World, require_program, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        what_changes_while_a_question_is_open_is_not_written,
        run_asks_and_shows_the_diff,
        undo_shows_its_changes_and_takes_no_for_an_answer
    ]
}

/// An interactive shell in the project.
pub(crate) struct Terminal<'a>(&'a World);

impl<'a> Terminal<'a> {
    pub(crate) fn open(world: &'a World) -> Self {
        require_program("tmux");
        require_program("bash");
        let terminal = Self(world);
        terminal.tmux(
            "-f /dev/null new-session -d -x 150 -y 60 env PATH=\"$PATH\" PS1='ready> ' bash --norc",
        );
        terminal.expect("ready>");
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.sh(&format!("SHELL=/bin/sh tmux -S $ROOT/tmux {arguments}"))
    }

    pub(crate) fn enter(&self, line: &str) {
        self.tmux(&format!("send-keys -l '{}'", line.replace('\'', r"'\''")));
        self.press("Enter");
    }

    pub(crate) fn press(&self, key: &str) {
        self.tmux(&format!("send-keys {key}"));
    }

    pub(crate) fn expect(&self, text: &str) {
        wait_until(&format!("the screen shows {text:?}"), || {
            self.tmux("capture-pane -p").contains(text)
        });
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.run("tmux -S $ROOT/tmux kill-server");
    }
}

fn run_asks_and_shows_the_diff() {
    let world = World::with(r"printf 'be\033[2Jfore\n' > $ROOT/tricky");
    let terminal = Terminal::open(&world);
    terminal.enter("retake run -- cp $ROOT/tricky f");
    terminal.expect("[a]pply");
    terminal.enter("d");
    terminal.expect(r"+be\u{1b}[2Jfore");
    assert!(!world.project.join("f").exists());
    terminal.enter("a");
    terminal.expect("To take it back");
    assert!(world.project.join("f").exists());
}

fn undo_shows_its_changes_and_takes_no_for_an_answer() {
    let world = World::with("retake checkpoint; touch new");
    let terminal = Terminal::open(&world);
    terminal.enter("retake undo");
    terminal.expect("D new");
    terminal.enter("n");
    terminal.expect("Nothing was changed");
    assert!(world.project.join("new").exists());
    terminal.enter("retake undo --yes");
    terminal.expect("Rolled back");
    assert!(!world.project.join("new").exists());
}

fn what_changes_while_a_question_is_open_is_not_written() {
    for (command, question, yes, place) in [
        ("retake run --name p -- touch seen", "[a]pply", "a", "$(retake plan path p)"),
        (
            "retake run --name p --keep -- touch seen; retake plan apply p",
            "[y/N]",
            "y",
            "$(retake plan path p)",
        ),
        ("retake checkpoint; touch seen; retake undo", "[y/N]", "y", "."),
    ] {
        let world = World::with("");
        let terminal = Terminal::open(&world);
        terminal.enter(command);
        terminal.expect(question);
        world.sh(&format!("touch {place}/unseen"));
        let before = world.tree(".");
        terminal.enter(yes);
        terminal.expect("unseen has changed since it was shown");
        assert_eq!(world.tree("."), before);
    }
}
