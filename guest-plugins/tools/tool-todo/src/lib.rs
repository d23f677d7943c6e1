//! The `todo_write` tool. The list is logged as `todo/write`, for front ends to show.

use cordis_sdk::{
    NoConfig, Result,
    harness::{self, Todo, TodoStatus, Todos, append},
    tool,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model keep a to-do list",
    "grants": { "use": ["cordis:harness/sessions"] },
    "limits": { "calls": 4096 },
});

const DESCRIPTION: &str = "Replace your to-do list, which the user can see.\n\
    Use it for a task of many steps, and update it as you start and finish each one.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The whole list, in order. An item that you leave out is removed.
    todos: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    /// One step, in a few words.
    content: String,
    status: Status,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

async fn apply(_: NoConfig) -> Result<()> {
    tool("todo_write", DESCRIPTION, write).await.map(drop)
}

impl From<Item> for Todo {
    fn from(Item { content, status }: Item) -> Self {
        let status = match status {
            Status::Pending => TodoStatus::Pending,
            Status::InProgress => TodoStatus::InProgress,
            Status::Completed => TodoStatus::Completed,
        };
        Self { content, status }
    }
}

async fn write(Arguments { todos }: Arguments) -> Result<String> {
    let list = Todos { todos: todos.into_iter().map(Todo::from).collect() };
    if let Some(session) = harness::conversation() {
        append(&session, &list).await?;
    }
    let line = |Todo { content, status }: &Todo| match status {
        TodoStatus::Pending => format!("[ ] {content}\n"),
        TodoStatus::InProgress => format!("[>] {content}\n"),
        TodoStatus::Completed => format!("[x] {content}\n"),
    };
    Ok(if list.todos.is_empty() {
        "The list is empty.".into()
    } else {
        list.todos.iter().map(line).collect()
    })
}
