//! One step's request, sent again for as long as a listener asks for that.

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

/// Returns the reply, and the tools that there were to call.
pub async fn ask(session: &str, turn: u32) -> Result<(Reply, Vec<Tool>)> {
    let mut earlier = Vec::new();
    loop {
        // Tools and sections may still be arriving.
        lifecycle::settled().await;
        let model =
            llm::models().await?.into_iter().next().ok_or(Error::failed("there is no model"))?;
        let tools = offer::fitting(tools::schemas().await?, &model).await?;
        let request =
            AgentRequest { session: session.into(), turn, header: header(model, &tools).await? };
        let AgentRequest { header, .. } = events::waterfall(request).await?;
        go_on()?;
        // The request is read back from the log, so nothing can be in it that is not on disk.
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
