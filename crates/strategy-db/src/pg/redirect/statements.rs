//! Turning statements about the original database into statements about the sandbox.

use super::{
    created,
    database_names::{self, Mention, Usage},
    route::{Route, clipped},
};
use crate::{pg::query::literal, sql::quote};

pub(super) struct Statements<'a> {
    pub(super) routes: &'a [Route],
    /// Whether retake itself is the client.
    pub(super) is_retake: bool,
}

impl Statements<'_> {
    /// What the server gets in the place of `sql`, if that must change.
    pub(super) fn rewrite(&self, sql: &[u8]) -> Option<Vec<u8>> {
        let mentions = database_names::find(sql);
        self.replace_names(sql, &mentions).unwrap_or_else(|reason| Some(failing_statement(&reason)))
    }

    /// Fails with the reason why `sql` must not run.
    fn replace_names(&self, sql: &[u8], mentions: &[Mention]) -> Result<Option<Vec<u8>>, String> {
        let mut rewritten = Vec::new();
        let mut copied = 0;
        let mut previous = "";
        for mention in mentions {
            let name = mention.name.as_deref().ok_or(
                "cannot tell which database this statement names, \
                 so write the name in UTF-8 and without escapes",
            )?;
            let route = self.route_that_hides(name);
            if self.is_retake {
                // It would take the sandbox for the original. Its own databases need no note.
                if let Some(route) = route {
                    return Err(route.why_hidden());
                }
                continue;
            }
            match mention.usage {
                Usage::Created => self.note_created(name)?,
                Usage::NewName => self.check_rename(previous, name)?,
                Usage::LookedUp | Usage::Other => {}
            }
            previous = name;
            if let Some(route) = route {
                let replacement = match mention.usage {
                    Usage::LookedUp => format!("'{}'", route.sandbox),
                    _ => quote(&route.sandbox),
                };
                let between = sql.get(copied..mention.range.start);
                rewritten.extend_from_slice(between.ok_or("cannot understand this statement")?);
                rewritten.extend_from_slice(replacement.as_bytes());
                copied = mention.range.end;
            }
        }
        if rewritten.is_empty() {
            return Ok(None);
        }
        rewritten.extend_from_slice(&sql[copied..]);
        Ok(Some(rewritten))
    }

    fn route_that_hides(&self, name: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.hides(name.as_bytes()))
    }

    fn is_isolated_sandbox(&self, name: &str) -> bool {
        let is_its =
            |route: &Route| !route.record.in_place && route.leads_to_sandbox(name.as_bytes());
        self.routes.iter().any(is_its)
    }

    fn check_rename(&self, old: &str, new: &str) -> Result<(), String> {
        let is_created = |route: &Route| created::is_noted(&route.record, old.as_bytes());
        if self.is_isolated_sandbox(old) || self.routes.iter().any(is_created) {
            return self.note_created(new);
        }
        if self.is_isolated_sandbox(new) {
            return Err(format!(
                "the database {old} cannot become the sandbox of {new}, \
                 since no command of the plan has created it and closing the plan would drop it"
            ));
        }
        Ok(())
    }

    fn note_created(&self, name: &str) -> Result<(), String> {
        let name = String::from_utf8_lossy(clipped(name.as_bytes()));
        let is_sandbox = self.routes.iter().any(|route| route.leads_to_sandbox(name.as_bytes()));
        match self.routes.first() {
            Some(route) if !is_sandbox => created::note(&route.record, &name).map_err(|error| {
                format!("cannot note that the database {name} is created: {}", error.describe())
            }),
            _ => Ok(()),
        }
    }
}

/// The server's own error keeps the answers in their order, and ends a transaction as any other.
fn failing_statement(reason: &str) -> Vec<u8> {
    let message = literal(&format!("retake: {reason}"));
    let block = format!(
        "BEGIN RAISE EXCEPTION USING ERRCODE = 'feature_not_supported', MESSAGE = {message}; END"
    );
    format!("DO {}", literal(&block)).into_bytes()
}
