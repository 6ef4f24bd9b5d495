//! `diff --tool`: handing both versions of each change to git's diff tool.
//!
//! The tool gets copies in a temporary directory, so nothing that it does reaches the project.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use retake::{
    ChangeKind, Entry, Error, ErrorKind, Patch, PlanDiff, PlanInfo, ResourcePath, Result, Version,
};
use retake_sandbox_core::{IoContext, text};
use tempfile::TempDir;

use crate::{app::App, output::summary, signals::KeyboardIsShared};

/// With `fold`, derived files are left out.
pub(super) async fn open(
    app: &App<'_>,
    plan: &PlanInfo,
    diff: &PlanDiff,
    tool: Option<&str>,
    fold: bool,
) -> Result<()> {
    let directory =
        TempDir::with_prefix("retake-").context("make a directory in", env::temp_dir())?;
    let sides = [directory.path().join("before"), directory.path().join("after")];
    for side in &sides {
        fs::create_dir(side).context("create", side)?;
    }
    for entry in diff.entries().await?.iter().filter(|entry| !(fold && entry.change.derived)) {
        let shown = summary::shown_path(plan, &entry.change);
        if !write_versions(diff, entry, &sides, &shown).await? {
            let detail = entry.change.detail.as_deref().unwrap_or("no change of content");
            app.ui.note(&format!("The tool does not show {} ({detail}).", text::path(&shown)));
        }
    }

    let mut git = Command::new("git");
    git.current_dir(&app.context.cwd).args(["difftool", "--no-prompt", "--no-index"]);
    git.args(tool.map(|tool| format!("--tool={tool}"))).arg("--").args(&sides);
    if app.ui.json {
        // Standard output is kept for the reply.
        git.stdout(io::stderr());
    }
    app.ui.clear_progress();
    let _keyboard = KeyboardIsShared::new();
    let status = git.status().context("run", "git")?;
    // The code 1 says that the two sides differ.
    if matches!(status.code(), Some(0 | 1)) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Io, format!("git's diff tool failed ({status})"))
        .with_hint("`git config diff.tool` names the tool, and `git difftool --tool-help` lists those that git knows."))
}

/// Writes what `entry` was and is, each below its side. Returns whether it has any content to show.
async fn write_versions(
    diff: &PlanDiff,
    entry: &Entry,
    sides: &[PathBuf; 2],
    shown: &Path,
) -> Result<bool> {
    let Entry { change, renamed_from, .. } = entry;
    let [before, after] = sides;
    match diff.parts_of_entry(entry).await?.patch {
        Patch::Text(hunks) if hunks.is_empty() => return Ok(false),
        Patch::Table(lines) => {
            // A table's name may have any character, slashes too.
            let name = format!("{}.txt", text::path(shown).replace('/', ":"));
            for (side, other_sign) in [(before, '+'), (after, '-')] {
                let own = lines.lines().filter(|line| !line.starts_with(other_sign));
                let text: String = own
                    .map(|line| {
                        line.strip_prefix(['+', '-', ' ']).unwrap_or(line).to_owned() + "\n"
                    })
                    .collect();
                fs::write(side.join(&name), text).context("write in", side)?;
            }
            return Ok(!lines.is_empty());
        }
        _ => {}
    }
    let earlier =
        renamed_from.as_ref().or((change.kind != ChangeKind::Added).then_some(&change.path));
    let later = (change.kind != ChangeKind::Deleted).then_some(&change.path);
    for (side, version, path) in
        [(before, Version::Earlier, earlier), (after, Version::Later, later)]
    {
        let Some(path) = path else { continue };
        let copy = side.join(shown.strip_prefix("/").unwrap_or(shown));
        let file =
            fs::create_dir_all(copy.parent().unwrap_or(side)).and_then(|()| File::create(&copy));
        diff.read_file(
            &ResourcePath::new(&change.resource, path),
            version,
            file.context("create", &copy)?,
        )
        .await?;
    }
    Ok(true)
}
