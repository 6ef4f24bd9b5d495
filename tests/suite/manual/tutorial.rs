//! The tutorial runs from top to bottom in one project, with the real Claude Code.

use std::fs;

use super::{blocks, is_updating, root, shape, transcript_of};
use crate::{
    agents::Agent,
    support::{WITHOUT_AGENTS, World, require_program},
};

/// What the scripted model does for the tutorial's prompt.
const SALE: [&str; 2] = [
    "sqlite3 shop.db 'UPDATE product SET price = price / 2'",
    "sed -i 's/the shop/our sale/' shop.py",
];

pub(super) fn it_runs_as_written() {
    require_program("sqlite3");
    let mut world = World::with("mkdir ~/shop");
    world.require("confinement");
    world.project = world.root.join("shop");
    let path = root().join("docs/tutorial.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut updated = page.clone();
    for (language, body) in blocks(&page) {
        if language == "console" {
            let found = transcript_of(&world, &body);
            assert!(
                is_updating() || shape(&found) == shape(&body),
                "the transcript is now:\n{found}"
            );
            if shape(&found) != shape(&body) {
                updated = updated.replacen(&body, &found, 1);
            }
        } else if body.contains("\nclaude -p ") {
            let script = body.replace("\nclaude -p ", "\nPROGRAM --permission-mode default -p ");
            Agent::Claude.run_as(&world, &script, &SALE.map(|line| Agent::Claude.shell(line)));
        } else {
            // The command under test stands for the installed one, and the folder is there already.
            let script = body.replace("cargo install --locked --path crates/cli\n", "");
            world.sh(&format!("{WITHOUT_AGENTS}\n{}", script.replace("mkdir ~/shop\n", "")));
        }
    }
    if updated != page {
        fs::write(path, updated).unwrap();
    }
    assert_eq!(world.sh("sqlite3 shop.db 'SELECT cents FROM product' | xargs"), "350 425 200");
}
