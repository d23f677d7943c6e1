//! The chat, MCP, the HTTP API and the page.

mod chat;
mod mcp_client;
mod mcp_server;
mod page;
mod terminal;
mod web;
