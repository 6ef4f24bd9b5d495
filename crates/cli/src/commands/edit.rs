//! Handing a file that is in conflict to the user's editor, or to git's merge tool.
//!
//! They work on a copy in a temporary directory, so no marker is ever in a sandbox.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use retake::{Conflict, Error, ErrorKind, Result, ThreeWay, require_no_markers, with_markers};
use retake_sandbox_core::{ConflictTexts, IoContext, text};
use tempfile::TempDir;

use crate::app::App;

#[derive(Clone, Copy)]
pub(super) enum Program {
    Editor,
    MergeTool,
}

/// The copy, which starts with markers around each conflict.
pub(super) struct Draft<'a> {
    conflict: &'a Conflict,
    texts: &'a ConflictTexts,
    directory: TempDir,
    /// It has the name of the real one, by which editors choose their mode.
    file: PathBuf,
    marked: Vec<u8>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        conflict: &'a Conflict,
        texts: &'a ConflictTexts,
        labels: ThreeWay<&str>,
    ) -> Result<Self> {
        let directory =
            TempDir::with_prefix("retake-").context("make a directory in", env::temp_dir())?;
        let file = directory.path().join(conflict.path.file_name().unwrap_or(OsStr::new("file")));
        let marked = with_markers(versions(texts), labels);
        fs::write(&file, &marked).context("write", &file)?;
        Ok(Self { conflict, texts, directory, file, marked })
    }

    /// Runs `program` on it, and returns what it has then.
    pub(super) fn edit(&self, program: Program, app: &App) -> Result<Vec<u8>> {
        let (name, mut command) = match program {
            Program::Editor => ("the editor", self.editor()),
            Program::MergeTool => ("git's merge tool", self.merge_tool(&app.context.cwd)?),
        };
        if app.ui.json {
            // Standard output is kept for the reply.
            command.stdout(io::stderr());
        }
        app.ui.clear_progress();
        let status = command.status().context("run", command.get_program())?;
        if !status.success() {
            let message =
                format!("{name} failed on {} ({status})", text::path(&self.conflict.path));
            return Err(Error::new(ErrorKind::Io, message).with_hint(
                "$VISUAL or $EDITOR names the editor, and `git config merge.tool` the merge tool.",
            ));
        }
        let edited = fs::read(&self.file).context("read", &self.file)?;
        require_no_markers(self.conflict, &edited)?;
        Ok(edited)
    }

    /// Leaves the copy on disk if it has any of the user's work, and has `error` say so.
    pub(super) fn keep_if_edited(self, error: Error) -> Error {
        if !fs::read(&self.file).is_ok_and(|found| found != self.marked) {
            return error;
        }
        let hint = format!("{} Your edit is in {}.", error.hint(), text::path(&self.file));
        let _kept = self.directory.keep();
        error.with_hint(hint)
    }

    /// As git does it, the variable is a shell command that the file's name is added to.
    fn editor(&self) -> Command {
        let named =
            ["VISUAL", "EDITOR"].into_iter().filter_map(env::var_os).find(|it| !it.is_empty());
        let mut script = named.unwrap_or("vi".into());
        script.push(r#" "$1""#);
        let mut command = Command::new("sh");
        command.arg("-c").arg(script).arg("sh").arg(&self.file);
        command
    }

    /// `git mergetool` works only on an index that has the conflict, so it gets a repository.
    fn merge_tool(&self, project: &Path) -> Result<Command> {
        let name = self.file.file_name().unwrap_or_default();
        output_of(self.git().args(["init", "--quiet", "--template="]))?;
        let scratch = self.directory.path().join(".git/input");
        let mut entries = Vec::new();
        let ThreeWay { base, present, incoming } = versions(self.texts);
        for (stage, content) in [(1, base), (2, present), (3, incoming)] {
            fs::write(&scratch, content).context("write", &scratch)?;
            let id =
                output_of(self.git().args(["hash-object", "-w", "--no-filters"]).arg(&scratch))?;
            let stage = format!(" {stage}\t");
            entries.extend(
                [b"100644 ", id.trim_ascii(), stage.as_bytes(), name.as_bytes(), b"\0"].concat(),
            );
        }
        fs::write(&scratch, entries).context("write", &scratch)?;
        let input = fs::File::open(&scratch).context("read", &scratch)?;
        output_of(self.git().args(["update-index", "-z", "--index-info"]).stdin(input))?;

        let mut command = self.git();
        for setting in merge_settings(project)? {
            command.arg("-c").arg(setting);
        }
        command.args(["mergetool", "--no-prompt"]);
        Ok(command)
    }

    fn git(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(self.directory.path());
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
            command.env_remove(variable);
        }
        command
    }
}

fn versions(texts: &ConflictTexts) -> ThreeWay<&[u8]> {
    ThreeWay { base: &texts.base, present: &texts.present, incoming: &texts.incoming }
}

/// The settings for merge tools that git has in `project`, each as `KEY=VALUE`.
fn merge_settings(project: &Path) -> Result<Vec<OsString>> {
    let listing =
        output_of(Command::new("git").current_dir(project).args(["config", "--list", "-z"]))?;
    let settings = listing.split(|byte| *byte == 0).filter(|it| it.starts_with(b"merge"));
    let as_option = |setting: &[u8]| {
        let parts: Vec<&[u8]> = setting.splitn(2, |byte| *byte == b'\n').collect();
        OsStr::from_bytes(&parts.join(&b'=')).to_owned()
    };
    Ok(settings.map(as_option).collect())
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stdout(Stdio::piped()).output().context("run", "git")?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Error::new(ErrorKind::Io, "git cannot set up its merge tool")
        .with_source(String::from_utf8_lossy(&output.stderr).trim().to_owned())
        .with_hint("Use `--edit`, or take a side."))
}
