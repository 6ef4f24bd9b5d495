//! Checkouts whose git directory lies outside them: linked worktrees, submodules, and parts
//! of a larger checkout.

use std::{fs, path::Path};

use retake_sandbox_core::{
    Error, ErrorKind, ResourceType, Result, SandboxRecord, SandboxRequest, text,
};

/// Whether `.git` is a file or symlink that leads out of `root`, or would in a copy of it.
fn leads_outside(root: &Path) -> bool {
    let link = root.join(".git");
    let target = match fs::read_link(&link) {
        Ok(target) => Some(target),
        Err(_) if link.is_file() => fs::read_to_string(&link)
            .ok()
            .and_then(|text| Some(text.strip_prefix("gitdir:")?.trim().into())),
        Err(_) => None,
    };
    target.is_some_and(|target| target.is_absolute() || target.starts_with(".."))
}

/// Refuses to isolate such a checkout by copying: git in the copy would write to the
/// original's repository, unless the plan captures that.
pub(crate) fn refuse_to_copy(request: &SandboxRequest, original: &Path) -> Result<()> {
    if request.in_place
        || request.captures_outside
        || request.resource.resource_type != ResourceType::GitCheckout
        || !leads_outside(original)
    {
        return Ok(());
    }
    let message = format!(
        "the git directory of {} lies outside it, so a copy would share it",
        text::path(original)
    );
    Err(Error::new(ErrorKind::Unavailable, message).with_hint("Use `--strategy git_worktree`."))
}

/// Lists a repository that lies outside `original` as not covered, for a sandbox that is made all
/// the same.
pub(crate) fn note_not_covered(record: &mut SandboxRecord, original: &Path) {
    if record.captures_outside {
        return;
    }
    if leads_outside(original) {
        let line = "the git directory, which lies outside: commits, refs and the index";
        record.not_covered.push(line.to_owned());
    }
    if original.join(".jj/repo").is_file() {
        let line = "the jj repository, which lies in another workspace: commits and operations";
        record.not_covered.push(line.to_owned());
    }
    let checkout = original.ancestors().find(|directory| directory.join(".git").exists());
    if let Some(checkout) = checkout.filter(|checkout| *checkout != original) {
        record.not_covered.push(format!(
            "the rest of the checkout {}: git works on the real repository",
            text::path(checkout)
        ));
    }
}
