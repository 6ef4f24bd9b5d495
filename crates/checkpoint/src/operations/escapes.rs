//! Telling the user how a command may get past its sandboxes, and when an original has changed.

use std::{os::unix::fs::PermissionsExt, path::Path};

use retake_sandbox_core::{Result, SavedState, Side, text};
use retake_store::Store;
use retake_tree_store::{LinkOut, links_leading_out};

use crate::{catalog::PlanRecord, session::Session};

/// How many paths are named. The rest are counted.
const NAMED_PATHS: usize = 5;

/// A line of `not_covered` for each link that leads from the directory `root`, whose sandbox has
/// `state`, to somewhere that is in none of the plan's resources.
pub(super) fn describe_links(
    store: &Store,
    plan: &PlanRecord,
    root: &Path,
    state: &SavedState,
) -> Result<Vec<String>> {
    let is_covered = |target: &Path| {
        let mut roots =
            plan.sandboxes.iter().filter_map(|it| it.record.resource.location.as_path());
        roots.any(|root| target.starts_with(root))
    };
    // Every virtual environment has links to its interpreter, and nobody writes through those.
    let holds_no_work = |target: &Path| {
        let is_program = |found: &std::fs::Metadata| found.permissions().mode() & 0o111 != 0;
        target
            .metadata()
            .is_ok_and(|found| !found.is_dir() && (!found.is_file() || is_program(&found)))
    };
    let mut links = links_leading_out(store, state, root)?;
    // Each strategy says what becomes of the checkout's own repository.
    links.retain(|link| {
        link.path != Path::new(".git") && !is_covered(&link.target) && !holds_no_work(&link.target)
    });
    let describe = |LinkOut { path, target, is_git_pointer }: &LinkOut| {
        let kind = if *is_git_pointer { "git pointer" } else { "symlink" };
        format!("{}, which the {kind} {} leads to", text::path(target), text::path(path))
    };
    let mut lines: Vec<String> = links.iter().take(NAMED_PATHS).map(describe).collect();
    if links.len() > NAMED_PATHS {
        lines.push(format!("what {} more symlinks lead to", links.len() - NAMED_PATHS));
    }
    Ok(lines)
}

impl Session {
    /// A sentence for each isolated directory or database whose original differs from the base.
    pub(crate) async fn changed_originals(self) -> Result<Vec<String>> {
        if self.members.is_empty() {
            return Ok(Vec::new());
        }
        let mut sentences = Vec::new();
        for (member, base) in self.members.iter().zip(self.merge_base().await?) {
            let resource = &member.record.resource;
            // A container that runs changes all the time.
            let is_at_rest =
                resource.resource_type.is_directory() || member.sandbox.capabilities().sql;
            if member.record.in_place
                || !is_at_rest
                || self.context.require_visible(resource).is_err()
            {
                continue;
            }
            let compared = async {
                member.sandbox.diff(&base, &member.sandbox.save(Side::Original).await?, &[]).await
            };
            let what = match compared.await {
                Ok(diff) => {
                    let work = diff.changes.iter().filter(|change| !change.derived);
                    let mut paths: Vec<String> =
                        work.map(|change| text::path(&change.path)).collect();
                    if paths.is_empty() {
                        continue;
                    }
                    if paths.len() > NAMED_PATHS {
                        let more = paths.drain(NAMED_PATHS..).count();
                        paths.push(format!("and {more} more"));
                    }
                    format!("changed while the command ran ({})", paths.join(", "))
                }
                Err(error) => format!("can no longer be read ({})", error.describe()),
            };
            sentences.push(format!(
                "The original {} {what}. No discard takes that back: \
                 `retake plan export {} base DIR` writes out its earlier state.",
                resource.location, self.plan.id
            ));
        }
        Ok(sentences)
    }
}
