//! Which tools there are, and calling one by its name.

use retake::Result;
use retake_project::invalid_input;
use retake_wire::{self as wire, Bounded, Executed};
use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    exec::Exec,
    scope::Scope,
    tools::{Apply, Checkpoint, Diff, Fork, Log, NewPlan, OfPlan, Rollback, Sql},
};

/// What a tool does to a plan. Clients decide by it whether to ask the user first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    Adds,
    Replaces,
    /// It may do anything that a program can.
    Runs,
}

pub(super) struct ToolDefinition {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) effect: Effect,
    pub(super) input: Schema,
    pub(super) output: Schema,
}

fn define<Input: JsonSchema, Output: JsonSchema>(
    name: &'static str,
    effect: Effect,
    description: &'static str,
) -> ToolDefinition {
    // Not every client follows references.
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let input = settings.into_generator().into_root_schema_for::<Input>();
    let output = wire::schema_of::<Bounded<Output>>();
    ToolDefinition { name, description, effect, input, output }
}

pub(super) fn definitions(scope: &Scope) -> Vec<ToolDefinition> {
    use Effect::{Adds, Reads, Replaces, Runs};
    let mut tools = vec![
        define::<NewPlan, wire::Plan>(
            "new_plan",
            Adds,
            "Make a plan: a sandbox of each of the server's resources, as they are now.",
        ),
        define::<Exec, Executed>(
            "exec",
            Runs,
            "Run a command in a plan, with a checkpoint before and after. Returns its output and what it changed.",
        ),
        define::<Sql, wire::Sql>(
            "sql",
            Replaces,
            "Run SQL in the sandbox of a plan's database. It makes no checkpoint.",
        ),
        define::<Checkpoint, wire::Checkpoint>("checkpoint", Adds, "Save the state of a plan."),
        define::<Log, wire::Log>("log", Reads, "List a plan's newest checkpoints."),
        define::<Diff, wire::Diff>(
            "diff",
            Reads,
            "Show what differs between two states of a plan; by default, its start and now.",
        ),
        define::<Rollback, wire::Outcome>(
            "rollback",
            Replaces,
            "Take a plan back to a checkpoint. The present state is saved first.",
        ),
        define::<Fork, wire::Plan>(
            "fork",
            Adds,
            "Make a new plan from a state of another, to try something else.",
        ),
        define::<OfPlan, wire::Outcome>(
            "discard",
            Replaces,
            "Close a plan without applying it. Its last state is saved, and can be forked.",
        ),
        define::<OfPlan, wire::Processes>(
            "ps",
            Reads,
            "List the processes that a plan's commands have left running.",
        ),
        define::<OfPlan, wire::Processes>(
            "kill",
            Replaces,
            "Kill all the processes of a plan, and list them.",
        ),
        define::<OfPlan, wire::Ports>(
            "ports",
            Reads,
            "Show where the user can open the ports that a plan publishes.",
        ),
    ];
    if scope.options.allow_apply {
        tools.push(define::<Apply, wire::Outcome>(
            "apply",
            Replaces,
            "Merge a plan's changes into the originals, all or nothing, and close it.",
        ));
    }
    tools
}

/// `None` if there is no such tool.
pub(super) async fn call(
    scope: &Scope,
    name: &str,
    arguments: Value,
    cancelled: impl Future<Output = ()>,
) -> Option<Result<Value>> {
    Some(match name {
        "new_plan" => run_tool(arguments, |call: NewPlan| call.run(scope)).await,
        "exec" => run_tool(arguments, |call: Exec| call.run(scope, cancelled)).await,
        "sql" => run_tool(arguments, |call: Sql| call.run(scope, cancelled)).await,
        "checkpoint" => run_tool(arguments, |call: Checkpoint| call.run(scope)).await,
        "log" => run_tool(arguments, |call: Log| call.run(scope)).await,
        "diff" => run_tool(arguments, |call: Diff| call.run(scope)).await,
        "rollback" => run_tool(arguments, |call: Rollback| call.run(scope)).await,
        "fork" => run_tool(arguments, |call: Fork| call.run(scope)).await,
        "discard" => run_tool(arguments, |call: OfPlan| call.discard(scope)).await,
        "ps" => run_tool(arguments, |call: OfPlan| call.ps(scope)).await,
        "kill" => run_tool(arguments, |call: OfPlan| call.kill(scope)).await,
        "ports" => run_tool(arguments, |call: OfPlan| call.ports(scope)).await,
        "apply" if scope.options.allow_apply => {
            run_tool(arguments, |call: Apply| call.run(scope)).await
        }
        _ => return None,
    })
}

/// Parses the arguments for `tool`, and turns its reply into JSON.
async fn run_tool<
    Arguments: DeserializeOwned,
    Reply: Serialize,
    F: Future<Output = Result<Reply>>,
>(
    arguments: Value,
    tool: impl FnOnce(Arguments) -> F,
) -> Result<Value> {
    let arguments = serde_json::from_value(arguments).map_err(|cause| {
        invalid_input(format!("wrong arguments: {cause}"), "See the tool's input schema.")
    })?;
    let reply = tool(arguments).await?;
    Ok(json!(reply))
}
