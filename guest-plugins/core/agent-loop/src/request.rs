//! Sends one step's request to the model, and retries after an error as long as a listener says to.

use cordis_sdk::{
    Error, Result, events,
    harness::{
        AgentRequest, Header, Model, Reply, RequestError, Tool, ToolSchema, llm, prompt, sessions,
        tools,
    },
    lifecycle,
};
use serde_json::value::RawValue;

use crate::{go_on, offer, stream};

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
        // Build the request from the log, so that the model sees nothing that has not been
        // recorded.
        let request =
            sessions::request(session.into(), serde_json::to_string(&header)?, None).await?;
        let error = match stream::chat(session, request).await? {
            Ok(reply) => return Ok((reply, tools)),
            Err(error) => error,
        };
        let (session, provider) = (session.into(), header.provider);
        earlier = RequestError { session, turn, provider, earlier, error }.recover().await?;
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
