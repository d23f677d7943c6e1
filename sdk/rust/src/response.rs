//! Conveniences on an HTTP response.

use crate::{Result, http::Response};

impl Response {
    /// The first header with this lower-case name.
    pub fn header(&self, name: &str) -> Option<String> {
        self.headers().into_iter().find(|(found, _)| found == name).map(|(_, value)| value)
    }

    /// Reads the body until its end, or until more than `enough` bytes have come.
    pub async fn bytes(&self, enough: usize) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while body.len() <= enough
            && let Some(chunk) = self.chunk().await?
        {
            body.extend(chunk);
        }
        Ok(body)
    }
}
