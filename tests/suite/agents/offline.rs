//! Running the real Claude Code, Codex and Copilot CLI against a scripted model, in a network that has nothing
//! but the agent and the model.

use std::{fs, path::PathBuf, thread};

use rustix::{
    fs::CWD,
    mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree},
};
use serde_json::json;

use super::scripted_model::{Call, Model};
use crate::support::{
    Output, World, capture, enter_namespaces, require_mounts, require_program, require_tool, word,
};

/// Gives each agent the model, a made-up key and folders in the world, and turns off all that
/// would call their makers.
const SETUP: &str = r#"
mkdir -p $HOME/tmp $HOME/.codex $HOME/.copilot
export TMPDIR=$HOME/tmp CLAUDE_CODE_TMPDIR=$HOME/tmp SHELL=/bin/bash
export ANTHROPIC_BASE_URL=$MODEL_URL ANTHROPIC_API_KEY=made-up MODEL_KEY=made-up
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 DISABLE_TELEMETRY=1
export COPILOT_OFFLINE=true COPILOT_PROVIDER_BASE_URL=$MODEL_URL/v1 COPILOT_MODEL=scripted
printf '{"trustedFolders": ["%s"]}' "$PROJECT" > $HOME/.copilot/config.json
cat > $HOME/.codex/config.toml <<END
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "workspace-write"
sandbox_workspace_write.exclude_slash_tmp = true
sandbox_workspace_write.exclude_tmpdir_env_var = true
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
projects."$PROJECT".trust_level = "trusted"
[model_providers.scripted]
name = "scripted"
base_url = "$MODEL_URL/v1"
wire_api = "responses"
env_key = "MODEL_KEY"
END"#;

const CLAUDE_ARGUMENTS: &str = "-p Go. --output-format stream-json --verbose --permission-mode default \
    --allowedTools Bash,Read,Edit,Write,EnterWorktree,ExitWorktree,mcp__retake";
/// The flag stands for the user's consent in `/hooks`, to hooks that the test has made itself.
const CODEX_ARGUMENTS: &str = "exec --dangerously-bypass-hook-trust Go.";
const COPILOT_ARGUMENTS: &str = "-p Go. --allow-all-tools";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Agent {
    Claude,
    Codex,
    Copilot,
}

pub(crate) struct Conversation {
    /// What the model was told of each of its calls.
    pub(super) results: Vec<String>,
    /// What the user was shown.
    pub(super) output: Output,
}

impl Conversation {
    #[track_caller]
    fn finished(self, calls: &[Call]) -> Self {
        assert_eq!(self.output.code, Some(0), "{}", self.output);
        assert_eq!(self.results.len(), calls.len(), "{}", self.output);
        self
    }
}

impl Agent {
    /// As `hook install` takes it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Copilot => "copilot",
        }
    }

    pub(crate) fn shell(self, command: &str) -> Call {
        match self {
            Self::Claude => Call { tool: "Bash", input: json!({"command": command}) },
            Self::Codex => Call {
                tool: "exec_command",
                input: json!({"cmd": command, "yield_time_ms": 30_000}),
            },
            Self::Copilot => {
                Call { tool: "bash", input: json!({"command": command, "description": "Run it"}) }
            }
        }
    }

    /// Runs the agent in the project until it has made `calls`.
    pub(super) fn run(self, world: &World, calls: &[Call]) -> Conversation {
        self.run_as(world, "AGENT", calls)
    }

    /// The same for a script in which `AGENT` stands for the agent's command, and `PROGRAM` for
    /// that without its arguments.
    pub(crate) fn run_as(self, world: &World, script: &str, calls: &[Call]) -> Conversation {
        self.converse(world, script, calls, |_| {}).finished(calls)
    }

    /// Runs it, and calls `user` with the number of each call while the model thinks of that call.
    pub(super) fn run_beside(self, world: &World, calls: &[Call], user: impl Fn(usize) + Sync) {
        self.converse(world, "AGENT", calls, user).finished(calls);
    }

    /// Runs a script as [`Agent::run_as`] does. The agent may fail, or stop early.
    pub(super) fn converse(
        self,
        world: &World,
        script: &str,
        calls: &[Call],
        user: impl Fn(usize) + Sync,
    ) -> Conversation {
        let user = &user;
        let program = word(self.program().to_str().unwrap());
        require_mounts();
        require_program("busybox");
        let arguments = match self {
            Self::Claude => CLAUDE_ARGUMENTS,
            Self::Codex => CODEX_ARGUMENTS,
            Self::Copilot => COPILOT_ARGUMENTS,
        };
        let script = script
            .replace("AGENT", &format!("PROGRAM {arguments}"))
            .replace("PROGRAM", &format!("timeout 300 {program}"));
        let mut shell = world.command(&format!("{SETUP}\n{script}"));
        let programs = PathBuf::from(world.sh("dirname $(command -v retake)"));
        let needed = [world.root.clone(), programs, require_tool("agents")];
        let converse = move || {
            enter_namespaces();
            replace_tmp(&needed);
            let model = Model::listen(calls, user);
            shell.env("MODEL_URL", format!("http://{}", model.address()));
            let output = model.serve(|| capture(&mut shell, &script));
            Conversation { results: model.into_results(), output }
        };
        thread::scope(|scope| scope.spawn(converse).join().unwrap())
    }

    fn program(self) -> PathBuf {
        let inside = match self {
            Self::Claude => "claude_agent_sdk/_bundled/claude",
            Self::Codex => "codex_cli_bin/bin/codex",
            Self::Copilot => "copilot/bin/copilot",
        };
        let python = fs::read_dir(require_tool("agents").join("lib")).unwrap().next().unwrap();
        python.unwrap().path().join("site-packages").join(inside)
    }
}

/// Covers `/tmp` with an empty one that has only the directories that are `needed`. The agents
/// write there whatever `TMPDIR` says, and Codex's sandbox can leave an empty `.git` behind.
fn replace_tmp(needed: &[PathBuf]) {
    let copy = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let in_tmp = needed.iter().filter(|path| path.starts_with("/tmp"));
    let trees: Vec<_> = in_tmp.map(|path| (path, open_tree(CWD, path, copy).unwrap())).collect();
    mount("tmpfs", "/tmp", "tmpfs", MountFlags::empty(), None).unwrap();
    for (path, tree) in trees {
        fs::create_dir_all(path).unwrap();
        move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).unwrap();
    }
}
