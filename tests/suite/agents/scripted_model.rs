//! A model that makes the tool calls of a script, one a turn, and then says that it is done. It
//! streams Anthropic's Messages API and OpenAI's Responses and Chat Completions APIs.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use serde_json::{Value, json};

use crate::support::text;

pub(crate) struct Call {
    pub(super) tool: &'static str,
    /// An object of arguments, or a string for a tool that takes free text. The argument
    /// `"SESSION"` stands for the command that Codex last said to be still running.
    pub(super) input: Value,
}

pub(super) struct Model<'a> {
    script: &'a [Call],
    /// Gets the number of each call before it is made.
    before_call: &'a (dyn Fn(usize) + Sync),
    listener: TcpListener,
    is_over: AtomicBool,
    /// What the agent has said of each call, by the call's id.
    results: Mutex<BTreeMap<String, String>>,
}

impl<'a> Model<'a> {
    pub(super) fn listen(script: &'a [Call], before_call: &'a (dyn Fn(usize) + Sync)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self {
            script,
            before_call,
            listener,
            is_over: AtomicBool::new(false),
            results: Mutex::default(),
        }
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }

    /// Answers requests while `agent` runs.
    pub(super) fn serve<T: Send>(&self, agent: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            scope.spawn(|| {
                for connection in self.listener.incoming() {
                    if self.is_over.load(Ordering::SeqCst) {
                        return;
                    }
                    // An agent may hang up at any time. If that matters, a result will be missing.
                    scope.spawn(|| self.answer(connection.unwrap()).ok());
                }
            });
            let outcome = scope.spawn(agent).join();
            self.is_over.store(true, Ordering::SeqCst);
            TcpStream::connect(self.address()).unwrap();
            outcome.unwrap()
        })
    }

    /// What the agent has said of the calls, in their order.
    pub(super) fn into_results(self) -> Vec<String> {
        self.results.into_inner().unwrap().into_values().collect()
    }

    fn answer(&self, mut connection: TcpStream) -> io::Result<()> {
        let request = Request::read(&connection)?;
        let events = match request.path.as_str() {
            "/v1/messages" => messages_events(self.next_turn(&request.body)),
            "/v1/responses" => responses_events(self.next_turn(&request.body)),
            "/v1/chat/completions" => chat_events(self.next_turn(&request.body)),
            _ => {
                return connection
                    .write_all(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n");
            }
        };
        let mut response =
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
                .to_owned();
        for event in events {
            response += &match event["type"].as_str() {
                Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
                None => format!("data: {event}\n\ndata: [DONE]\n\n"),
            };
        }
        connection.write_all(response.as_bytes())
    }

    fn next_turn(&self, request: &Value) -> Turn {
        let mut results = self.results.lock().unwrap();
        for block in items(&request["messages"]).flat_map(|message| items(&message["content"])) {
            if block["type"] == "tool_result" {
                results.insert(text(&block["tool_use_id"]), result_text(&block["content"]));
            }
        }
        for item in items(&request["input"]).filter(|item| !item["output"].is_null()) {
            results.insert(text(&item["call_id"]), result_text(&item["output"]));
        }
        for message in items(&request["messages"]).filter(|message| message["role"] == "tool") {
            results.insert(text(&message["tool_call_id"]), result_text(&message["content"]));
        }
        // A request with no tools is for something on the side, such as a title.
        let has_tools = items(&request["tools"]).next().is_some();
        let call = if has_tools { self.script.get(results.len()) } else { None };
        let call = call.map(|Call { tool, input }| {
            (self.before_call)(results.len());
            let mut input = input.clone();
            if input["session_id"] == "SESSION" {
                let last = results.values().last().unwrap();
                let number = last.split("session ID ").nth(1).unwrap().lines().next().unwrap();
                input["session_id"] = number.parse::<u64>().unwrap().into();
            }
            Call { tool, input }
        });
        Turn { id: format!("turn_{:03}", results.len()), call }
    }
}

struct Turn {
    id: String,
    /// `None` ends the conversation.
    call: Option<Call>,
}

fn messages_events(Turn { id, call }: Turn) -> Vec<Value> {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let (block, delta, stop_reason) = match call {
        Some(call) => (
            json!({"type": "tool_use", "id": id, "name": call.tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call.input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "Done."}),
            "end_turn",
        ),
    };
    let message = json!({
        "id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn responses_events(Turn { id, call }: Turn) -> Vec<Value> {
    let item = match call {
        Some(Call { tool, input: Value::String(input) }) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": tool, "input": input})
        }
        Some(Call { tool, input }) => {
            json!({"type": "function_call", "call_id": id, "name": tool, "arguments": input.to_string()})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]})
        }
    };
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id}}),
    ]
}

fn chat_events(Turn { id, call }: Turn) -> Vec<Value> {
    let choice = match call {
        Some(Call { tool, input }) => {
            let function = json!({"name": tool, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            json!({"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"})
        }
        None => {
            json!({"index": 0, "delta": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"})
        }
    };
    vec![json!({"id": id, "model": "scripted", "created": 1, "choices": [choice]})]
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A result is a string, or a list of blocks.
fn result_text(result: &Value) -> String {
    match result.as_str() {
        Some(text) => text.to_owned(),
        None => items(result).filter_map(|block| block["text"].as_str()).collect(),
    }
}

struct Request {
    /// Without the query.
    path: String,
    body: Value,
}

impl Request {
    fn read(connection: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(connection);
        let mut first_line = String::new();
        reader.read_line(&mut first_line)?;
        let path = first_line.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
        let mut length = 0;
        for header in reader.by_ref().lines() {
            let header = header?.to_lowercase();
            if header.is_empty() {
                break;
            }
            if let Some(value) = header.strip_prefix("content-length:") {
                length = value.trim().parse().unwrap();
            }
        }
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        let body = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body)? };
        Ok(Self { path, body })
    }
}
