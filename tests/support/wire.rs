//! What a request to an OpenAI-compatible server says.

use serde_json::{Value, json};

use super::server::Request;

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Request {
    /// Without the system prompt.
    pub fn messages(&self) -> Vec<Value> {
        list(&self.json()["messages"])
            .filter(|message| message["role"] != "system")
            .cloned()
            .collect()
    }

    pub fn contents(&self) -> Vec<String> {
        self.messages().iter().map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    pub fn last(&self) -> String {
        self.contents().pop().unwrap()
    }

    pub fn system(&self) -> String {
        self.json()["messages"][0]["content"].as_str().unwrap().into()
    }

    pub fn tools(&self) -> Vec<String> {
        list(&self.json()["tools"])
            .map(|tool| tool["function"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// Checks what providers check: each call is followed by its result, and by nothing else first.
    #[track_caller]
    pub fn assert_paired(&self) {
        let mut open = Vec::new();
        for message in self.messages() {
            let expected = (!open.is_empty()).then(|| open.remove(0));
            assert_eq!(message.get("tool_call_id"), expected.as_ref(), "{}", self.body);
            open.extend(list(&message["tool_calls"]).map(|call| call["id"].clone()));
        }
        assert!(open.is_empty(), "{}", self.body);
    }

    /// All that the model sees of it, in the form of [`essence`].
    pub fn essence(&self) -> Value {
        let call = |call: &Value| {
            json!([call["id"], call["function"]["name"], call["function"]["arguments"]])
        };
        let message = |m: &Value| {
            let calls: Value = list(&m["tool_calls"]).map(call).collect();
            json!([m["role"], m["content"], m["reasoning_content"], calls, m["tool_call_id"]])
        };
        let sent = self.json();
        let tools: Value = list(&sent["tools"]).map(|tool| tool["function"].clone()).collect();
        json!([
            sent["model"],
            self.system(),
            tools,
            self.messages().iter().map(message).collect::<Value>()
        ])
    }
}

/// All that a model would see of a request in the log's own format.
pub fn essence(request: &Value) -> Value {
    let call = |call: &Value| json!([call["id"], call["name"], call["arguments"]]);
    let message = |m: &Value| {
        let calls: Value = list(&m["toolCalls"]).map(call).collect();
        json!([m["role"], m["content"], m["reasoning"], calls, m["id"]])
    };
    let header = &request["header"];
    json!([
        header["model"],
        header["system"],
        header["tools"],
        list(&request["messages"]).map(message).collect::<Value>()
    ])
}
