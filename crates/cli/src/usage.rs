//! What is printed when the arguments ask for help, or are wrong.

use std::{env, ffi::OsString, process::ExitCode};

use clap::{
    CommandFactory,
    error::{ContextKind, ErrorKind},
};
use retake_project::invalid_input;
use retake_wire as wire;

use crate::{
    args::Cli,
    output::Ui,
    report::{self, FAILED, USAGE},
};

/// Prints help, the version, or what is wrong with the arguments. Returns the code to exit with.
pub(crate) fn report(error: &clap::Error) -> ExitCode {
    let json = env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    let ui = Ui::new(json);
    let rendered = error.render().to_string();
    let (message, advice) = match rendered.strip_prefix("error: ") {
        Some(problem) => problem.split_once("\n\n").unwrap_or((problem, "")),
        None if json && error.use_stderr() => ("a command is missing", "See `retake --help`."),
        None => return print_help(&ui, error, rendered),
    };
    let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
    let hint = hint_for_plan_verb(error).unwrap_or_else(|| hint_from_advice(advice));
    let code = report::failure(&ui, invalid_input(message, hint).into(), false);

    // To an agent, the code for wrong arguments means that its tool must not run.
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if is_hook_that_must_not_block(&arguments) { FAILED.into() } else { code }
}

fn print_help(ui: &Ui, help: &clap::Error, text: String) -> ExitCode {
    let printed = if ui.json { ui.print_json(&wire::Help { text }) } else { help.print() };
    match printed {
        Err(error) => report::failure(ui, error.into(), false),
        Ok(()) if help.use_stderr() => USAGE.into(),
        Ok(()) => ExitCode::SUCCESS,
    }
}

/// The lines that clap puts after its error, as sentences on one line.
fn hint_from_advice(advice: &str) -> String {
    let mut sentences = Vec::new();
    for line in advice.lines().map(str::trim) {
        if let Some(tip) = line.strip_prefix("tip: ") {
            // Its other tips are about passing text as a value, which is seldom what was meant.
            if tip.contains("similar") {
                sentences.push(format!("{}{}.", tip[..1].to_uppercase(), &tip[1..]));
            }
        } else if line.starts_with("Usage:") {
            sentences.push(format!("{line}."));
        } else if !line.is_empty() {
            sentences.push(line.to_owned());
        }
    }
    sentences.join(" ")
}

/// The hint for a verb of `retake plan` that was given without `plan`.
fn hint_for_plan_verb(error: &clap::Error) -> Option<String> {
    if error.kind() != ErrorKind::InvalidSubcommand {
        return None;
    }
    let verb = error.get(ContextKind::InvalidSubcommand)?.to_string();
    Cli::command().find_subcommand("plan")?.find_subcommand(&verb)?;
    Some(format!("Did you mean `retake plan {verb}`? `retake plan list` shows the plans."))
}

fn is_hook_that_must_not_block(arguments: &[OsString]) -> bool {
    let [command, point, ..] = arguments else { return false };
    command == "hook"
        && (point == "pre" || point == "post")
        && !arguments.iter().any(|argument| argument == "--require")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_clap_s_tips_only_a_similar_word_is_kept() {
        let advice = "  tip: a similar argument exists: '--yes'\n  tip: to pass '-x', use '-- -x'\n\n\
                      Usage: retake undo\n\nFor more information, try '--help'.\n";
        assert_eq!(
            hint_from_advice(advice),
            "A similar argument exists: '--yes'. Usage: retake undo. For more information, try '--help'."
        );
    }

    #[test]
    fn wrong_arguments_block_a_step_only_under_require() {
        let must_not_block = |line: &str| {
            is_hook_that_must_not_block(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
        };
        assert!(must_not_block("hook pre --new-flag"));
        assert!(!must_not_block("hook pre --new-flag --require"));
        assert!(!must_not_block("hook install"));
    }
}
