//! Listing and calling tools, with no conversation.

use cordis_kernel::Result;

use super::{Ask, Client, Progress, Request};
use crate::harness::{Tool, ToolCall, ToolResult, tools};

impl Client {
    /// The tools, once no plugin is starting or stopping.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        let call = self.scope.begin()?;
        self.scope.settled().await;
        tools::schemas(&call).now().await
    }

    /// Calls a tool through the same policies as a model's call. `yes` takes the place of the
    /// client's own setting for this call.
    pub fn call_tool(
        &self,
        name: String,
        arguments: String,
        yes: Option<bool>,
    ) -> Result<Request<ToolResult>> {
        let wanted = ToolCall { id: "call".into(), name, arguments };
        self.requests.begin(None, yes.unwrap_or(self.yes), async |call| {
            tools::execute(&call, wanted, None).await
        })
    }
}

impl Request<ToolResult> {
    /// Runs the call for a user who cannot be asked. If it fails because it needed an approval, the
    /// result's text is `denial`.
    pub async fn unattended(mut self, denial: &str) -> Result<ToolResult> {
        let mut needed_approval = false;
        let mut result = loop {
            match self.next().await {
                Progress::Asked(asked) => needed_approval |= matches!(asked.ask, Ask::Approval(_)),
                Progress::Ended(result) => break result?,
            }
        };
        if needed_approval && result.is_error {
            result.content = denial.into();
        }
        Ok(result)
    }
}
