//! `plan resolve`: getting an answer to each conflict of an update.

use std::path::{Path, PathBuf};

use retake::{Conflict, Error, ErrorKind, Prefer, ResourcePath, ThreeWay, UpdateOptions};
use retake_project::{SelectedPlan, invalid_input, replies};
use retake_sandbox_core::{Answer, text};

use super::{
    action::Action,
    edit::{Draft, Program},
    rewrite::changes_and_notes,
};
use crate::{
    app::App,
    args::{Paths, Resolve},
    failure::{Failure, Result},
    output::{style, summary::with_resource},
};

/// How one conflict is settled.
#[derive(Clone, Copy)]
enum Way {
    Take(Prefer),
    Edit(Program),
}

pub(super) async fn resolve(app: &App<'_>, selected: &SelectedPlan, args: Resolve) -> Result {
    let mut scope = None;
    let way = match args.prefer {
        Some(side) => Some(Way::Take(side.into())),
        None if args.edit => Some(Way::Edit(Program::Editor)),
        None if args.tool => Some(Way::Edit(Program::MergeTool)),
        None => None,
    };
    let other = if args.from.is_some() { "parent" } else { "original" };
    let resolver = Resolver { app, selected, way, other };
    let mut options = UpdateOptions::default();
    options.from = args.from;
    options.disconnect = args.disconnect;
    let mut seen: Vec<Conflict> = Vec::new();
    // The first attempt has no answers. Each later one may show conflicts that others hid.
    let outcome = loop {
        let error = match selected.plan.update(options.clone()).await {
            Err(error) if error.kind() == ErrorKind::Conflict => error,
            outcome => break outcome?,
        };
        let mut open = error.conflicts().to_vec();
        let paths = match &scope {
            Some(paths) => paths,
            None => scope.insert(find_conflicts(app, selected, &args.paths.paths, &open)?),
        };
        open.retain(|conflict| is_among(paths, conflict) && !seen.contains(conflict));
        if open.is_empty() {
            return Err(still_open(error, &options.answers).into());
        }
        if way.is_none() && !app.ui.can_ask() {
            let hint = "There is no terminal to ask on. Pass `--prefer sandbox`, `--prefer original`, \
                        `--edit` or `--tool`, and name some conflicts after `--` if you like.";
            return Err(error.with_hint(hint).into());
        }
        for conflict in open {
            seen.push(conflict.clone());
            match resolver.answer(&conflict) {
                Ok(Some(answer)) => options.answers.push((conflict, answer)),
                Ok(None) => {}
                Err(failure) => return keep_answers(selected, options, failure).await,
            }
        }
    };
    let reply = replies::outcome(&selected.plan.info().await?, &outcome, false);
    app.ui.result(&reply, || {
        let mut lines = changes_and_notes(selected, &outcome);
        lines.push(Action::Update(options).conclusion(selected, &outcome));
        lines.join("\n")
    })
}

/// Where the `typed` paths lead. One that has no conflict there is taken as errors print conflicts,
/// which is how it reads when it was copied from one.
fn find_conflicts(
    app: &App,
    selected: &SelectedPlan,
    typed: &[PathBuf],
    conflicts: &[Conflict],
) -> Result<Vec<ResourcePath>> {
    let mut found = Vec::new();
    for path in typed {
        let has_conflict =
            |paths: &Vec<ResourcePath>| conflicts.iter().any(|it| is_among(paths, it));
        let from_here = app.paths(selected, &Paths { paths: vec![path.clone()] });
        if let Some(paths) = from_here.ok().filter(has_conflict) {
            found.extend(paths);
            continue;
        }
        let printed: Vec<_> = conflicts.iter().filter_map(|it| as_printed(path, it)).collect();
        if printed.is_empty() {
            let hint = "`retake plan update --dry-run` lists the conflicts.";
            return Err(invalid_input(format!("{} has no conflict", text::path(path)), hint).into());
        }
        found.extend(printed);
    }
    Ok(found)
}

/// What `path` means, if it is the start of the path of `conflict`, with its resource or without.
fn as_printed(path: &Path, conflict: &Conflict) -> Option<ResourcePath> {
    let mut readings = [path].into_iter().chain(path.strip_prefix(&conflict.resource));
    let inside = readings.find(|it| conflict.path.starts_with(it))?;
    Some(ResourcePath::new(&conflict.resource, inside))
}

fn is_among(paths: &[ResourcePath], conflict: &Conflict) -> bool {
    paths.is_empty()
        || paths
            .iter()
            .any(|it| it.resource == conflict.resource && conflict.path.starts_with(&it.path))
}

/// The error for the conflicts that are left once all `answers` are given.
fn still_open(error: Error, answers: &[(Conflict, Answer)]) -> Error {
    if answers.is_empty() {
        return error;
    }
    let is_answered = |conflict| answers.iter().any(|(answered, _)| answered == conflict);
    let advice = if error.conflicts().iter().any(is_answered) {
        "Where a whole database is at stake, give all its conflicts to one side. What no side \
         settles, such as a broken key, must be changed in the sandbox."
    } else {
        "The update is made once these have answers too."
    };
    error.with_hint(format!("The answers so far are kept. {advice}"))
}

/// Hands in the answers that were given before `failure`, so that none has to be given again.
async fn keep_answers(selected: &SelectedPlan, options: UpdateOptions, failure: Failure) -> Result {
    if !options.answers.is_empty()
        && let Err(error) = selected.plan.update(options).await
        && error.kind() != ErrorKind::Conflict
    {
        return Err(error.into());
    }
    Err(failure)
}

struct Resolver<'a> {
    app: &'a App<'a>,
    selected: &'a SelectedPlan,
    /// Absent if the user is asked each time.
    way: Option<Way>,
    /// What the side is called whose changes come in.
    other: &'static str,
}

impl Resolver<'_> {
    /// `None` leaves the conflict open.
    fn answer(&self, conflict: &Conflict) -> Result<Option<Answer>> {
        let labels = ThreeWay { base: "base", present: "sandbox", incoming: self.other };
        let mut draft = None;
        loop {
            let way = match self.way {
                Some(way) => Some(way),
                None => self.ask(conflict)?,
            };
            let (program, texts) = match (way, &conflict.texts) {
                (Some(Way::Take(side)), _) => return Ok(Some(Answer::Take(side))),
                (Some(Way::Edit(program)), Some(texts)) => (program, texts),
                _ => return Ok(None),
            };
            let open = match draft.take() {
                Some(open) => open,
                None => Draft::new(conflict, texts, labels)?,
            };
            match open.edit(program, self.app) {
                Ok(edited) => return Ok(Some(Answer::Text(edited))),
                Err(error) if self.way.is_some() => return Err(open.keep_if_edited(error).into()),
                Err(error) => self.app.ui.note(&format!("{}. {}", error.describe(), error.hint())),
            }
            draft = Some(open);
        }
    }

    fn ask(&self, conflict: &Conflict) -> Result<Option<Way>> {
        let Self { app, other, .. } = self;
        let name =
            text::path(with_resource(&self.selected.info, &conflict.resource, &conflict.path));
        app.ui.tell(&format!("{}: {}", style::strong(name), text::escape(&conflict.reason)));
        if let Some(sides) = conflict.sides.as_ref().filter(|_| conflict.texts.is_none()) {
            app.ui.tell(&format!("  {:9} {}", "sandbox", text::escape(&sides.present)));
            app.ui.tell(&format!("  {other:9} {}", text::escape(&sides.incoming)));
        }
        let can_edit = conflict.texts.is_some();
        let editing = if can_edit { " [e]dit, use the [m]erge tool," } else { "" };
        let theirs = if *other == "parent" { "[p]arent's" } else { "[o]riginal's" };
        let question = format!("Take the [s]andbox's, the {theirs},{editing} or [l]eave it?");
        loop {
            let Some(reply) = app.ui.ask(&question) else {
                return Err(invalid_input("the input ended", "Run it again to go on.").into());
            };
            return Ok(match reply.as_str() {
                "s" | "sandbox" => Some(Way::Take(Prefer::Sandbox)),
                "o" | "original" | "p" | "parent" => Some(Way::Take(Prefer::Original)),
                "e" | "edit" if can_edit => Some(Way::Edit(Program::Editor)),
                "m" | "merge" if can_edit => Some(Way::Edit(Program::MergeTool)),
                "l" | "leave" => None,
                _ => continue,
            });
        }
    }
}
