//! The `todo_write` tool. The list is logged as `todo/write`, for front ends to show.

use cordis_sdk::{
    NoConfig, Result,
    harness::{self, record},
    tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

cordis_sdk::plugin!(apply, {
    "description": "Lets the model keep a to-do list",
    "grants": { "use": ["cordis:harness/sessions"] },
    "limits": { "calls": 4096 },
});

#[derive(Serialize, Deserialize, JsonSchema)]
struct List {
    todos: Vec<Item>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Item {
    content: String,
    status: Status,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("todo_write", "Replace your to-do list, for a task of many steps.", write).await.map(drop)
}

async fn write(list: List) -> Result<String> {
    if let Some(session) = harness::conversation() {
        record(&session, "todo/write", &list).await?;
    }
    let line = |Item { content, status }: &Item| match status {
        Status::Pending => format!("[ ] {content}\n"),
        Status::InProgress => format!("[>] {content}\n"),
        Status::Completed => format!("[x] {content}\n"),
    };
    Ok(if list.todos.is_empty() {
        "The list is empty.".into()
    } else {
        list.todos.iter().map(line).collect()
    })
}
