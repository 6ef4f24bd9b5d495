//! What filesystems do to files, whichever strategy is used.

mod attributes;
mod exfat;
mod flags;
mod hints;
mod other_owners;
mod outside_links;
mod uncovered;

use libtest_mimic::Trial;

use crate::support::Output;

pub(crate) fn tests() -> Vec<Trial> {
    [
        attributes::tests(),
        exfat::tests(),
        flags::tests(),
        hints::tests(),
        other_owners::tests(),
        outside_links::tests(),
        uncovered::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What `output` gives between backticks, to be pasted, with `word` in it.
#[track_caller]
fn pasteable(output: &Output, word: &str) -> String {
    let quoted = output.stderr.split('`').skip(1).step_by(2).find(|quoted| quoted.contains(word));
    quoted.unwrap_or_else(|| panic!("no `{word}` in\n{output}")).to_owned()
}
