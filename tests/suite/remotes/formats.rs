//! Remotes that earlier releases wrote. Each must be pulled, whole, by every later one.

use libtest_mimic::Trial;

use super::world_with;

pub(super) fn tests() -> Vec<Trial> {
    tests![remotes_of_format_1_are_pulled_and_pushed_to]
}

fn remotes_of_format_1_are_pulled_and_pushed_to() {
    for (remote, password) in [("encrypted", "fixture"), ("plain", "")] {
        let world = world_with("");
        let archive = include_bytes!("../../fixtures/remote-1.tar.gz");
        std::fs::write(world.root.join("remote.tar.gz"), archive).unwrap();
        let found = world.sh(&format!(
            "cd $ROOT; tar xf remote.tar.gz; mv {remote} remote; export RETAKE_REMOTE_PASSWORD={password}
             {{ retake remote verify; retake plan pull work --at there; retake plan apply work; }} >&2
             cd there; cat text twin; readlink link; stat -c '%a %h' text; stat -c %s holes
             seq 100000 | sed s/.*/line/ | cmp - chunked; sqlite3 app.db 'SELECT * FROM item'
             retake plan cat work first text; retake plan push work >&2; retake remote gc >&2; retake remote verify >&2"
        ));
        assert_eq!(found, "second\nsecond\ntext\n640 2\n3000000\nsecond\nfirst");
    }
}
