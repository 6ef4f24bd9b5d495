// retake's plugin for opencode.
// `retake hook install opencode` writes this file, and replaces any edits to it.

import { spawnSync } from "node:child_process";

const PROMPT: string = "";
const PRE: string = "";
const POST: string = "";

/** The exit code with which the hook keeps a tool from running. */
const BLOCK: number = 2;
const TIMEOUT_MS: number = 600_000;

type Fields = Record<string, unknown>;
type ToolCall = { tool: string; sessionID: string; callID: string };

function fields(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}

/** Tells retake of opencode's events, in the form that Claude Code has for them. */
class Hook {
  /** For each session of a subagent, the session that started it. */
  private readonly parents = new Map<string, string>();
  /** The tool and its arguments, for each call that has begun and not ended. */
  private readonly running = new Map<string, Fields>();

  constructor(
    private readonly directory: string,
    private readonly show: (message: string) => void,
  ) {}

  started(session: string, parent: unknown): void {
    if (typeof parent === "string") {
      this.parents.set(session, this.parents.get(parent) ?? parent);
    }
  }

  prompt(session: string, text: unknown): void {
    this.run(PROMPT, "UserPromptSubmit", session, { prompt: text });
  }

  before(call: ToolCall, input: unknown): void {
    const args = fields(input);
    const step: Fields = {
      tool_name: call.tool,
      tool_use_id: call.callID,
      tool_input: {
        command: args.command ?? args.patchText,
        file_path: args.filePath ?? args.path,
        workdir: args.workdir,
      },
    };
    const refusal = this.run(PRE, "PreToolUse", call.sessionID, step);
    if (refusal !== undefined && PRE.includes("--require")) {
      throw new Error(refusal);
    }
    this.running.set(call.callID, step);
  }

  after(session: string, callID: string): void {
    const step = this.running.get(callID);
    if (this.running.delete(callID)) {
      this.run(POST, "PostToolUse", session, fields(step));
    }
  }

  stop(session: string): void {
    if (!this.parents.has(session)) {
      this.run(POST, "Stop", session, {});
    }
  }

  /** Returns why the hook failed, if it did. It waits, since opencode does not wait for events. */
  private run(command: string, name: string, session: string, more: Fields): string | undefined {
    const parent = this.parents.get(session);
    const event: Fields = {
      agent: "opencode",
      hook_event_name: name,
      session_id: parent ?? session,
      agent_id: parent === undefined ? undefined : session,
      cwd: this.directory,
      ...more,
    };
    const done = spawnSync("/bin/sh", ["-c", command], {
      cwd: this.directory,
      input: JSON.stringify(event),
      encoding: "utf8",
      timeout: TIMEOUT_MS,
    });
    if (done.status !== 0) {
      const reason = done.stderr || `retake made no checkpoint: ${done.error}`;
      if (done.status !== BLOCK) {
        this.show(reason);
      }
      return reason;
    }
    const message: unknown = fields(JSON.parse(done.stdout)).systemMessage;
    if (typeof message === "string") {
      this.show(message);
    }
    return undefined;
  }
}

type Version1 = {
  directory: string;
  client: { tui: { showToast(request: { body: Fields }): Promise<unknown> } };
};

/** The hooks for opencode 1. */
async function server({ directory, client }: Version1): Promise<Fields> {
  const hook = new Hook(directory, (message: string): void => {
    const body: Fields = { title: "retake", message, variant: "warning" };
    client.tui.showToast({ body }).catch((): void => console.error(message));
  });
  return {
    "chat.message": async (input: { sessionID: string }, output: { parts: Fields[] }): Promise<void> => {
      const typed = output.parts.filter((part: Fields): boolean => part.type === "text" && !part.synthetic);
      hook.prompt(input.sessionID, typed.map((part: Fields): unknown => part.text).join("\n"));
    },
    "tool.execute.before": async (call: ToolCall, output: { args: unknown }): Promise<void> => {
      hook.before(call, output.args);
    },
    "tool.execute.after": async (call: ToolCall): Promise<void> => {
      hook.after(call.sessionID, call.callID);
    },
    event: async ({ event }: { event: { type: string; properties: Fields } }): Promise<void> => {
      const info = fields(event.properties.info);
      const part = fields(event.properties.part);
      if (event.type === "session.created") {
        hook.started(String(info.id), info.parentID);
      } else if (event.type === "session.idle") {
        hook.stop(String(event.properties.sessionID));
      } else if (event.type === "message.part.updated" && fields(part.state).status === "error") {
        // A tool that fails gets no `tool.execute.after`.
        hook.after(String(part.sessionID), String(part.callID));
      }
    },
  };
}

type Step = { tool: string; sessionID: string; id: string; input: unknown };
type Version2 = {
  location: { directory: string };
  tool: { hook(name: string, callback: (step: Step) => void): unknown };
  session: {
    hook(name: string, callback: (event: { sessionID: string; prompt: Fields }) => Promise<void>): unknown;
    get(request: { sessionID: string }): Promise<Fields>;
  };
  event: { subscribe(options: { signal: AbortSignal }): AsyncIterable<{ type: string; data: Fields }> };
};

/** The hooks for opencode 2. Returns what ends them. */
async function setup(context: Version2): Promise<() => void> {
  const hook = new Hook(context.location.directory, (message: string): void => console.error(message));
  await context.session.hook("prompt", async ({ sessionID, prompt }): Promise<void> => {
    hook.started(sessionID, (await context.session.get({ sessionID })).parentID);
    hook.prompt(sessionID, prompt.text);
  });
  await context.tool.hook("execute.before", (step: Step): void => {
    hook.before({ tool: step.tool, sessionID: step.sessionID, callID: step.id }, step.input);
  });
  await context.tool.hook("execute.after", (step: Step): void => hook.after(step.sessionID, step.id));

  const subscription = new AbortController();
  const follow = async (): Promise<void> => {
    for await (const event of context.event.subscribe({ signal: subscription.signal })) {
      if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(event.type)) {
        hook.stop(String(event.data.sessionID));
      }
    }
  };
  follow().catch((error: unknown): void => {
    if (!subscription.signal.aborted) {
      console.error(`retake no longer sees the ends of turns: ${error}`);
    }
  });
  return (): void => subscription.abort();
}

export default { id: "retake", server, setup };
