//! What happens on a real terminal, which tmux provides.

use libtest_mimic::Trial;

use crate::support::{World, require_program, wait_until, word};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        what_changes_while_a_question_is_open_is_not_written,
        run_asks_and_shows_the_diff,
        undo_shows_its_changes_and_takes_no_for_an_answer
    ]
}

/// An interactive shell in the project.
pub(crate) struct Terminal<'a> {
    world: &'a World,
    socket: String,
}

impl<'a> Terminal<'a> {
    pub(crate) fn open(world: &'a World) -> Self {
        Self::of_size(world, 150, 60)
    }

    pub(crate) fn of_size(world: &'a World, columns: u16, lines: u16) -> Self {
        require_program("tmux");
        require_program("bash");
        let terminal = Self { world, socket: world.sh("mktemp -u $ROOT/tmux-XXXX") };
        let shell = "env PATH=\"$PATH\" PS1='ready> ' bash --norc";
        terminal.tmux(&format!("-f /dev/null new-session -d -x {columns} -y {lines} {shell}"));
        terminal.expect("ready>");
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.world.sh(&format!("SHELL=/bin/sh tmux -u -S {} {arguments}", self.socket))
    }

    pub(crate) fn enter(&self, line: &str) {
        self.tmux(&format!("send-keys -l '{}'", line.replace('\'', r"'\''")));
        self.press("Enter");
    }

    /// `keys` are tmux's names for them, with spaces between.
    pub(crate) fn press(&self, keys: &str) {
        self.tmux(&format!("send-keys {}", Vec::from_iter(keys.split(' ').map(word)).join(" ")));
    }

    #[cfg(feature = "review")]
    pub(crate) fn resize(&self, columns: u16, lines: u16) {
        self.tmux(&format!("resize-window -x {columns} -y {lines}"));
    }

    pub(crate) fn screen(&self) -> String {
        self.tmux("capture-pane -p")
    }

    #[cfg(feature = "review")]
    pub(crate) fn screen_with_styles(&self) -> String {
        self.tmux("capture-pane -p -e")
    }

    pub(crate) fn expect(&self, text: &str) {
        wait_until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            #[allow(clippy::print_stderr)]
            {
                eprintln!(
                    "{}",
                    self.world.run(&format!("tmux -S {} capture-pane -p", self.socket))
                );
            }
        }
        self.world.run(&format!("tmux -S {} kill-server", self.socket));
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
