//! What each crate must not know, as far as a dependency shows it.

use Reach::{AtAll, Directly, EvenInTests};

/// The rules for one package under `crates/`.
pub(super) struct Row {
    pub(super) package: &'static str,
    pub(super) rules: &'static [Rule],
}

/// Packages that another must not depend on.
pub(super) struct Rule {
    pub(super) reach: Reach,
    /// Names of packages. A `*` at the end of one stands for any text.
    pub(super) forbidden: &'static [&'static str],
    pub(super) reason: &'static str,
}

/// How far a [`Rule`] goes.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// The package's own manifest must not name them. What it depends on may.
    Directly,
    /// They must not be part of the package's build.
    AtAll,
    /// Nor of the build of its tests.
    EvenInTests,
}

const fn not(reach: Reach, forbidden: &'static [&'static str], reason: &'static str) -> Rule {
    Rule { reach, forbidden, reason }
}

const ANY_RETAKE_CRATE: &[&str] = &["retake", "retake-*"];
const ANY_STRATEGY: &str = "retake-strategy-*";

/// The crates through which a program makes system calls of its own.
const SYSTEM_CALLS: &[&str] = &["landlock", "libc", "nix", "rustix"];

/// Holds for every package but those in [`MAY_MAKE_SYSTEM_CALLS`].
pub(super) const NO_SYSTEM_CALLS: Rule = not(
    Directly,
    SYSTEM_CALLS,
    "only os and confine make system calls, so that a port touches just those two",
);

/// Each package that is exempt from [`NO_SYSTEM_CALLS`], with the crates that it may use.
pub(super) const MAY_MAKE_SYSTEM_CALLS: &[(&str, &[&str])] = &[
    ("retake-os", SYSTEM_CALLS),
    ("retake-confine", SYSTEM_CALLS),
    // For the numbers of errors alone.
    ("retake-sandbox-core", &["libc"]),
];

const STRATEGY_RULES: &[Rule] = &[
    not(EvenInTests, &[ANY_STRATEGY], "a family of strategies can be left out of a build alone"),
    not(AtAll, &["retake"], "the library registers the strategies, which know nothing of plans"),
];

const FRONT_END_RULES: &[Rule] = &[not(
    Directly,
    &["retake-confine", "retake-remote", "retake-store", "retake-tree-store", ANY_STRATEGY],
    "a front end uses nothing that the library keeps private",
)];

pub(super) const ROWS: &[Row] = &[
    Row {
        package: "retake-sandbox-core",
        rules: &[
            not(AtAll, ANY_RETAKE_CRATE, "it has the traits and types that the others build on"),
            not(
                AtAll,
                &[
                    "bollard",
                    "getrandom",
                    "git2",
                    "hyper",
                    "ignore",
                    "landlock",
                    "mio",
                    "nix",
                    "postgres",
                    "rusqlite",
                    "rustix",
                    "socket2",
                    "tempfile",
                    "tokio",
                    "walkdir",
                ],
                "it does no I/O",
            ),
        ],
    },
    Row {
        package: "retake-os",
        rules: &[
            not(AtAll, ANY_RETAKE_CRATE, "it wraps the system, and has none of retake's concepts"),
            not(AtAll, &["tokio"], "its calls block, and some run between fork and exec"),
        ],
    },
    Row {
        package: "retake-store",
        rules: &[
            not(
                AtAll,
                &["retake-tree-store", "globset", "ignore"],
                "it stores objects, and knows nothing of directories on disk",
            ),
            not(AtAll, &[ANY_STRATEGY], "it stores the content of every strategy alike"),
        ],
    },
    Row {
        package: "retake-tree-store",
        rules: &[
            not(Directly, &["fastcdc", "zstd"], "chunks and packs are the store's business"),
            not(AtAll, &[ANY_STRATEGY], "the strategies share it, so it favours none of them"),
        ],
    },
    Row {
        package: "retake-confine",
        rules: &[not(
            AtAll,
            &["retake", "retake-store", "retake-tree-store", ANY_STRATEGY],
            "it sets up what a command sees, and knows nothing of plans or their saved states",
        )],
    },
    Row {
        package: "retake-remote",
        rules: &[not(
            AtAll,
            &["retake", "retake-tree-store", ANY_STRATEGY],
            "it moves the content and the history of every strategy alike",
        )],
    },
    Row { package: "retake-strategy-container", rules: STRATEGY_RULES },
    Row { package: "retake-strategy-db", rules: STRATEGY_RULES },
    Row { package: "retake-strategy-fs", rules: STRATEGY_RULES },
    Row { package: "retake-strategy-git", rules: STRATEGY_RULES },
    Row {
        package: "retake",
        rules: &[not(
            AtAll,
            &["retake-cli", "retake-project", "retake-python", "retake-wire"],
            "the library reads no config file and prints nothing",
        )],
    },
    Row {
        package: "retake-conformance",
        rules: &[not(
            Directly,
            &["retake-*"],
            "it sees only the library's public API, as an outside backend does",
        )],
    },
    Row {
        package: "retake-project",
        rules: &[not(
            AtAll,
            &["anstream", "anstyle", "clap", "indicatif", "pyo3", "ratatui", "rmcp"],
            "every front end shares it, so it knows no terminal, arguments or protocol",
        )],
    },
    Row {
        package: "retake-wire",
        rules: &[
            not(AtAll, ANY_RETAKE_CRATE, "the replies must not change when an internal type does"),
            not(AtAll, &["tokio"], "it is plain data"),
        ],
    },
    Row { package: "retake-cli", rules: FRONT_END_RULES },
    Row { package: "retake-python", rules: FRONT_END_RULES },
    Row { package: "retake-review", rules: FRONT_END_RULES },
];
