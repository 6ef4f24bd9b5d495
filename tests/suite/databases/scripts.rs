//! Scripts for `plan sql` that fail, or are refused, on both engines.

use super::{
    Case, Engine, Mode, Subject, Testbed, cases,
    conformance::{BASE, ITEMS, SHOP},
};

pub(super) fn cases() -> Vec<Case> {
    cases![|subject| subject.mode == Mode::Isolated && subject.engine != Engine::PostgresSuperuser =>
        a_script_says_how_far_it_got,
    ]
}

fn a_script_says_how_far_it_got(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.sql("BEGIN; DELETE FROM item").exits(2).says("left a transaction open");
    assert_eq!(testbed.inside(ITEMS), BASE);
    testbed
        .sql("DELETE FROM item WHERE id > 1; SELECT missing")
        .exits(1)
        .says("statement 2 failed, and what was committed before it stands");
    assert_eq!(testbed.inside(ITEMS), "1|a");
    if subject.is_sqlite() {
        let endless = "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT zeroblob(9000000) FROM n";
        testbed.sql(endless).exits(1).says("Add a LIMIT");
        testbed
            .run(r"printf 'SELECT 1\0; DELETE FROM item' | retake plan sql p -")
            .exits(2)
            .says("NUL");
    } else {
        testbed.sql("COPY item TO STDOUT").exits(1).says("COPY has no stream");
    }
}
