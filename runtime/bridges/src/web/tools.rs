//! Listing and calling tools, with no conversation.

use axum::{Json, extract::Path};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use utoipa::{IntoParams, ToSchema};

use super::{
    Reply, State,
    extract::{Body, Options},
};
use crate::{harness, local_server::Problem};

#[derive(Serialize, ToSchema)]
pub struct Tool {
    name: String,
    description: String,
    /// The JSON Schema of its arguments.
    parameters: Value,
}

/// List the tools
#[utoipa::path(get, path = "/api/tools", responses((status = 200, body = Vec<Tool>)))]
pub async fn offered(web: State) -> Reply<Json<Vec<Tool>>> {
    let describe = |harness::Tool { name, description, parameters, .. }| Tool {
        name,
        description,
        parameters: parameters.parse().unwrap_or_default(),
    };
    Ok(Json(web.client.tools().await?.into_iter().map(describe).collect()))
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Consent {
    No,
    Yes,
    Ask,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Calling {
    /// What becomes of a call that needs approval. With `ask` it waits in `/api/asks`. `yes` does
    /// not cover a call that has a warning. The default is `no`, or `yes` under `--yes`.
    #[param(inline)]
    approval: Option<Consent>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    content: String,
    /// Whether the call failed or was denied.
    is_error: bool,
}

/// Call a tool, through the same policies as a model's call
///
/// The body is its arguments. The call is cancelled if the client goes away.
#[utoipa::path(post, path = "/api/tools/{name}", params(("name" = String, Path), Calling), request_body = Object,
    responses((status = 200, body = ToolResult), (status = "4XX", body = Problem)))]
pub async fn call(
    web: State,
    Path(name): Path<String>,
    Options(Calling { approval }): Options<Calling>,
    Body(arguments): Body<Box<RawValue>>,
) -> Reply<Json<ToolResult>> {
    let yes = approval
        .filter(|approval| *approval != Consent::Ask)
        .map(|approval| approval == Consent::Yes);
    let request = web.client.call_tool(name, arguments.get().into(), yes)?;
    let harness::ToolResult { content, is_error } = if approval == Some(Consent::Ask) {
        web.client.attend(request).await?
    } else {
        request
            .unattended("denied: this call needs approval. Add ?approval=yes or ?approval=ask")
            .await?
    };
    Ok(Json(ToolResult { content, is_error }))
}
