//! `retake mcp`: the protocol. Only this file knows rmcp.

mod catalog;
mod exec;
mod head_and_tail;
mod limits;
mod scope;
mod tools;

use std::{process::ExitCode, sync::Arc};

use catalog::{Effect, ToolDefinition};
use retake::{Error, ErrorKind};
use retake_project::{NoticeLog, replies};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
        ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
};
use scope::Scope;
use serde_json::{Value, json};

use crate::{app::open_context, args::Mcp, failure::Result, output::Ui, signals};

pub(crate) async fn serve(ui: &Ui, rehash: bool, args: Mcp) -> Result {
    let notices = NoticeLog::default();
    let context = open_context(&ui.logging_to(&notices), rehash).await?;
    let scope = Arc::new(Scope::new(context, args, notices).await?);
    let failed =
        |cause: String| Error::new(ErrorKind::Io, "the MCP connection failed").with_source(cause);
    match Server(Arc::clone(&scope)).serve(rmcp::transport::stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        service => {
            let service = service.map_err(|cause| failed(cause.to_string()))?;
            let token = service.cancellation_token();
            let scope = Arc::clone(&scope);
            tokio::spawn(async move {
                // The calls stop by themselves, and their replies are still sent.
                signals::stop_is_asked().await;
                drop(scope.calls_under_way.write().await);
                token.cancel();
            });
            service.waiting().await.map_err(|cause| failed(cause.to_string()))?;
        }
    }
    // Calls that are under way have been cancelled, and still have commands to end and save.
    drop(scope.calls_under_way.write().await);
    Ok(ExitCode::SUCCESS)
}

struct Server(Arc<Scope>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("retake", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.0.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let object =
            |schema: schemars::Schema| Arc::new(schema.as_object().cloned().unwrap_or_default());
        let tool = |ToolDefinition { name, description, effect, input, output }| {
            let hints = ToolAnnotations::new()
                .read_only(effect == Effect::Reads)
                .destructive(matches!(effect, Effect::Replaces | Effect::Runs))
                .open_world(effect == Effect::Runs);
            Tool::new(name, description, object(input))
                .with_raw_output_schema(object(output))
                .with_annotations(hints)
        };
        Ok(ListToolsResult::with_all_items(
            catalog::definitions(&self.0).into_iter().map(tool).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _under_way = self.0.calls_under_way.read().await;
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let cancelled = async {
            tokio::select! {
                () = context.ct.cancelled() => {}
                () = signals::stop_is_asked() => {}
            }
        };
        let call = catalog::call(&self.0, &request.name, arguments, cancelled);
        let outcome = if request.name == "exec" {
            // Its command is killed, and what that has done must still be saved.
            signals::outlasting_a_signal(Box::pin(call)).await
        } else {
            signals::outlasting_a_signal(signals::cancellable(call)).await
        };
        let result = match outcome {
            None => {
                return Err(ErrorData::invalid_params(
                    format!("there is no tool `{}`", request.name),
                    None,
                ));
            }
            Some(Ok(value)) => CallToolResult::structured(limits::fit(value)),
            Some(Err(error)) => {
                let reply = limits::fit(json!(replies::failure(&error, None)));
                // Clients check structured content against the tool's output schema, even that of
                // an error, and some then drop the message.
                CallToolResult::error(vec![ContentBlock::text(reply.to_string())])
            }
        };
        Ok(result.into())
    }
}
