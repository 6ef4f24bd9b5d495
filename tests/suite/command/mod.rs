//! The command line: what it prints, asks and refuses.

mod bad_input;
mod config;
mod confinement;
mod derived;
mod diffs;
mod forks;
mod hints;
mod history;
mod init;
mod no_effect;
mod not_covered;
#[cfg(feature = "sqlite")]
mod original_databases;
mod originals;
mod output;
#[cfg(feature = "sqlite")]
mod refusals;
mod run;
mod sandbox_location;
mod short_forms;
pub(crate) mod terminal;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let groups = [
        no_effect::tests(),
        forks::tests(),
        derived::tests(),
        #[cfg(feature = "sqlite")]
        original_databases::tests(),
        originals::tests(),
        bad_input::tests(),
        config::tests(),
        confinement::tests(),
        hints::tests(),
        history::tests(),
        diffs::tests(),
        init::tests(),
        not_covered::tests(),
        output::tests(),
        #[cfg(feature = "sqlite")]
        refusals::tests(),
        run::tests(),
        sandbox_location::tests(),
        short_forms::tests(),
        terminal::tests(),
    ];
    groups.into_iter().flatten().collect()
}
