//! Something happens to an apply, at one step after another.

use super::{
    Case, Engine, Mode, Subject, Testbed, cases,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::paused_at;

pub(super) fn cases() -> Vec<Case> {
    [
        cases![|subject| subject.mode == Mode::Isolated && subject.engine != Engine::PostgresSuperuser =>
            a_row_that_is_written_meanwhile_is_never_overwritten,
        ],
        cases![|subject| subject.mode == Mode::Transaction => the_status_after_a_kill_is_true],
    ]
    .concat()
}

const WORK: &str = "UPDATE item SET name = 'new' WHERE id < 3";
const WORKED: &str = "1|new\n2|new\n3|c";

fn a_row_that_is_written_meanwhile_is_never_overwritten(subject: Subject) {
    let write = r#"echo "UPDATE item SET name = 'mine' WHERE id = 1;" | PGOPTIONS='-c lock_timeout=50' $SQL "$DB""#;
    let mut codes = Vec::new();
    for step in 1.. {
        let (testbed, mut is_written) = (Testbed::new(subject, SHOP), false);
        testbed.inside(WORK);
        let meddle = |_| is_written = testbed.run(write).code == Some(0);
        let Some(output) = paused_at(&testbed, step, "plan apply p", meddle) else { break };
        let expected = match (is_written, output.code == Some(0)) {
            (true, true) => "1|mine\n2|new\n3|c",
            (true, false) => "1|mine\n2|b\n3|c",
            (false, _) => WORKED,
        };
        assert_eq!(testbed.original(ITEMS), expected, "{output}");
        codes.extend(output.code);
    }
    assert!(codes.contains(&0) && codes.contains(&4), "{codes:?}");
}

fn the_status_after_a_kill_is_true(subject: Subject) {
    for step in 1.. {
        let testbed = Testbed::new(subject, SHOP);
        testbed.inside(WORK);
        let output = testbed.run(&format!("RETAKE_FAULT=kill:{step} exec retake plan apply p"));
        let status = testbed.plan("show", "")["status"].take();
        if status != "applied" {
            testbed.plan("discard", "");
        }
        let expected = if status == "applied" { WORKED } else { BASE };
        assert_eq!(testbed.original(ITEMS), expected, "{status} after {output}");
        if output.code.is_some() {
            return assert_eq!((output.code, status), (Some(0), "applied".into()));
        }
    }
}
