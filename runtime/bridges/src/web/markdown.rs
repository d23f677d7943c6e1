//! Parses Markdown into a flat list of steps, from which the page builds its DOM elements. HTML is
//! never generated or parsed, so HTML in the text cannot run.

use axum::Json;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use super::extract::Body;

/// Deeper elements are left out, and their text is kept.
const MAX_DEPTH: usize = 32;

/// A text, the start of an element, or null for the end of one.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Step {
    Text(String),
    Open {
        tag: &'static str,
        /// Only ever `http`, `https` or `mailto`.
        #[serde(skip_serializing_if = "Option::is_none")]
        href: Option<String>,
        /// The number of a list's first item.
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<u64>,
    },
    Close,
}

fn open(tag: &'static str) -> Step {
    Step::Open { tag, href: None, start: None }
}

fn element(tag: &Tag, in_head: bool) -> Step {
    match tag {
        Tag::Paragraph => open("p"),
        Tag::Heading { level, .. } => open(["h3", "h4", "h5", "h6"][(*level as usize - 1).min(3)]),
        Tag::BlockQuote(_) => open("blockquote"),
        Tag::CodeBlock(_) | Tag::HtmlBlock => open("pre"),
        Tag::List(None) => open("ul"),
        Tag::List(start) => Step::Open { tag: "ol", href: None, start: *start },
        Tag::Item => open("li"),
        Tag::Table(_) => open("table"),
        Tag::TableHead | Tag::TableRow => open("tr"),
        Tag::TableCell => open(if in_head { "th" } else { "td" }),
        Tag::Emphasis => open("em"),
        Tag::Strong => open("strong"),
        Tag::Strikethrough => open("del"),
        // Show an image as a link. Loading it automatically would let the model leak data to the
        // image's host through the URL.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => match Url::parse(dest_url) {
            Ok(url) if matches!(url.scheme(), "http" | "https" | "mailto") => {
                Step::Open { tag: "a", href: Some(url.into()), start: None }
            }
            _ => open("span"),
        },
        _ => open("span"),
    }
}

fn steps(text: &str) -> Vec<Step> {
    let extensions =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut depth, mut in_head) = (Vec::new(), 0, false);
    for event in Parser::new_ext(text, extensions) {
        match event {
            Event::Start(tag) => {
                in_head =
                    matches!(tag, Tag::TableHead) || (in_head && !matches!(tag, Tag::TableRow));
                depth += 1;
                steps.extend((depth <= MAX_DEPTH).then(|| element(&tag, in_head)));
                steps
                    .extend(matches!(tag, Tag::Image { .. }).then(|| Step::Text("image: ".into())));
            }
            Event::End(_) => {
                steps.extend((depth <= MAX_DEPTH).then_some(Step::Close));
                depth -= 1;
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                steps.push(Step::Text(text.into_string()))
            }
            Event::Code(code) => {
                steps.extend([open("code"), Step::Text(code.into_string()), Step::Close])
            }
            Event::SoftBreak | Event::HardBreak => steps.extend([open("br"), Step::Close]),
            Event::Rule => steps.extend([open("hr"), Step::Close]),
            Event::TaskListMarker(is_done) => {
                steps.push(Step::Text(if is_done { "☑ " } else { "☐ " }.into()))
            }
            _ => {}
        }
    }
    steps
}

/// Parse texts as Markdown, for the page
#[utoipa::path(post, path = "/api/markdown", request_body = Vec<String>, responses((status = 200, body = Vec<Vec<Step>>)))]
pub async fn parse(Body(texts): Body<Vec<String>>) -> Json<Vec<Vec<Step>>> {
    Json(texts.iter().map(|text| steps(text)).collect())
}
