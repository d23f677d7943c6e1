//! Sends one step's request to the model, and retries after an error as long as a listener says to.

use cordis_sdk::{
    Callback, Error, Result, events, fail,
    harness::{
        self, AgentRequest, Header, Model, Reply, RequestError, Tool, ToolSchema, llm, llm_deltas,
        prompt, session_deltas, sessions, tools,
    },
    lifecycle::{self, Binding},
};
use serde_json::value::RawValue;

use crate::{LLM_DELTAS, SESSION_DELTAS, go_on, offer, stream};

/// Returns the model's reply, and the tools that the request offered.
pub async fn ask(session: &str, turn: u32) -> Result<(Reply, Vec<Tool>)> {
    let mut earlier = Vec::new();
    loop {
        // Wait for plugins that are still starting, as they may add tools or prompt sections.
        lifecycle::settled().await;
        let model =
            llm::models().await?.into_iter().next().ok_or(Error::failed("there is no model"))?;
        let tools = offer::fitting(tools::schemas().await?, &model).await?;
        let request =
            AgentRequest { session: session.into(), turn, header: header(model, &tools).await? };
        let AgentRequest { header, .. } = events::waterfall(request).await?;
        go_on()?;
        let reply =
            stream::logged(session, async |on_chunk| send(session, &header, on_chunk).await);
        let error = match harness::parse_reply(&reply.await?)? {
            Ok(reply) => return Ok((reply, tools)),
            Err(error) => error,
        };
        let (session, provider) = (session.into(), header.provider);
        earlier =
            harness::recover(RequestError { session, turn, provider, earlier, error }).await?;
    }
}

/// Logs a request and sends it. The request is built from the log, so that the model sees nothing
/// that has not been recorded. `on_chunk` makes a callback for the text of the reply.
async fn send(session: &str, header: &Header, on_chunk: &dyn Fn() -> Callback) -> Result<String> {
    let header = serde_json::to_string(header)?;
    if [SESSION_DELTAS, LLM_DELTAS].iter().any(|name| lifecycle::provider(name) != Binding::Up) {
        let whole = sessions::request(session.into(), header, None).await?;
        return llm::chat(whole, Some(on_chunk())).await;
    }
    let delta = session_deltas::request(session.into(), header).await?;
    if let Some(reply) = llm_deltas::chat(delta, Some(on_chunk())).await? {
        return Ok(reply);
    }
    match llm_deltas::chat(session_deltas::whole(session.into()).await?, Some(on_chunk())).await? {
        Some(reply) => Ok(reply),
        None => fail!("the model's provider returned null for a whole request"),
    }
}

async fn header(model: Model, tools: &[Tool]) -> Result<Header> {
    let schema = |tool: &Tool| {
        let Tool { name, description, parameters, .. } = tool.clone();
        Ok(ToolSchema { name, description, parameters: RawValue::from_string(parameters)? })
    };
    let tools = tools.iter().map(schema).collect::<Result<_>>()?;
    Ok(Header {
        provider: model.provider,
        model: model.name,
        system: prompt::render().await?,
        tools,
    })
}
