//! What `init` proposes, as values and as the text of a `retake.toml`.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use retake::{CheckpointOptions, PlanId, PlanInfo, Result};
use retake_sandbox_core::{IoContext, text};
use retake_wire as wire;

use crate::{
    agents::Agent, context::ProjectContext, in_place_plan::FoundOrMade, patterns::Patterns,
    replies::EncodedText,
};

/// A config for one project.
pub struct Proposal {
    /// The project's `retake.toml`.
    pub path: PathBuf,
    /// Whether that exists. The proposal then has only what is to be added to it.
    pub exists: bool,
    /// The resources.
    pub resources: Vec<ProposedResource>,
    /// Why writes outside the resources cannot be captured on this machine, if they cannot.
    pub capture_problem: Option<String>,
    /// The agents that are in use, and that lack today's hook.
    pub agents: Vec<Agent>,
    /// Sentences on what was found and cannot be covered.
    pub notes: Vec<String>,
}

/// One `[[resource]]` table.
#[derive(Default)]
pub struct ProposedResource {
    /// What it is, as a sentence.
    pub comment: String,
    /// Its `location`, which has no password.
    pub location: String,
    /// Its `password_env`.
    pub password_env: Option<String>,
    /// Why it cannot be used as things are. It is then written as a comment.
    pub problem: Option<String>,
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn comment(sentence: &str) -> String {
    format!("# {}\n", text::escape(sentence))
}

impl Proposal {
    /// The text to write, or to add.
    pub fn text(&self) -> String {
        let mut parts = Vec::new();
        if !self.exists {
            parts.push(comment(
                "What retake saves and restores in this project. `retake status` shows the result.",
            ));
            let mut sandbox = "[sandbox]\n".to_owned();
            sandbox += &comment(
                "Under `retake run`, writes outside the project wait for your review too.",
            );
            if let Some(problem) = &self.capture_problem {
                sandbox += &comment(&format!("It is off, since {problem}."));
                sandbox += "# ";
            }
            sandbox += "outside = \"capture\"\n";
            sandbox += &comment("Paths to leave out of checkpoints, in gitignore syntax.");
            sandbox += "# exclude = [\"*.log\"]\n";
            parts.push(sandbox);
            parts.push(format!(
                "[hooks]\n{}prompts = true\n",
                comment("Whether the history keeps your prompts. Secrets in them are masked.")
            ));
        }
        parts.extend(self.resources.iter().map(ProposedResource::text));
        parts.join("\n")
    }

    /// The JSON reply. `plan` is the project's, unless this was a dry run.
    pub fn reply(&self, plan: Option<&PlanId>) -> wire::Initialised {
        let config = EncodedText::new(&self.path);
        let resource = |it: &ProposedResource| wire::ProposedResource {
            location: it.location.clone(),
            problem: it.problem.clone(),
        };
        wire::Initialised {
            config: config.text,
            config_base64: config.base64,
            text: self.text(),
            resources: self.resources.iter().map(resource).collect(),
            agents: self.agents.iter().map(|agent| agent.word().to_owned()).collect(),
            notes: self.notes.clone(),
            dry_run: plan.is_none(),
            plan_id: plan.map(ToString::to_string),
        }
    }

    /// Writes it, and has the project's plan cover what it lists. This installs no hook.
    pub async fn adopt(&self, context: &ProjectContext) -> Result<PlanInfo> {
        self.write()?;
        let FoundOrMade { selected, is_new } =
            context.find_or_make_plan(Patterns::default(), CheckpointOptions::default()).await?;
        context.follow_config(&selected, Patterns::default()).await?;
        if !is_new && !self.text().is_empty() {
            selected.plan.checkpoints().create_checkpoint(CheckpointOptions::default()).await?;
        }
        selected.plan.info().await
    }

    /// Makes the file, or adds to its end.
    fn write(&self) -> Result<()> {
        let text = self.text();
        if text.is_empty() {
            return Ok(());
        }
        let write = || {
            let former = if self.exists { fs::read(&self.path)? } else { Vec::new() };
            if former.starts_with(&[0xff, 0xfe]) || former.starts_with(&[0xfe, 0xff]) {
                return Err(std::io::Error::other("it is in UTF-16; save it as UTF-8"));
            }
            let gap = if former.is_empty() {
                ""
            } else if former.ends_with(b"\n") {
                "\n"
            } else {
                "\n\n"
            };
            let mut file =
                File::options().append(true).create_new(!self.exists).open(&self.path)?;
            file.write_all(format!("{gap}{text}").as_bytes())?;
            file.sync_all()
        };
        write().context("write", &self.path)
    }
}

impl ProposedResource {
    fn text(&self) -> String {
        let mut lines =
            vec!["[[resource]]".to_owned(), format!("location = {}", quoted(&self.location))];
        lines.extend(
            self.password_env.as_ref().map(|name| format!("password_env = {}", quoted(name))),
        );
        let mut text = comment(&self.comment);
        match &self.problem {
            Some(problem) => {
                text += &comment(&format!("It is off, since {problem}."));
                text.extend(lines.iter().map(|line| comment(line)));
            }
            None => text.extend(lines.iter().map(|line| format!("{line}\n"))),
        }
        text
    }
}
