//! Cuts a long result to its start and its end, and lets the model page through the rest.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use cordis_sdk::{
    Offer, Result,
    events::{Listen, priority},
    fail,
    harness::{self, PostExecute},
    random, text,
};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Lets the model page through long results",
    "skippable": true,
    "grants": { "guard": ["tools/post-execute"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});

const TOOL: &str = "read_more";
/// Of all results together. The oldest go first.
const MAX_KEPT: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The most of a result that is shown at once.
    #[serde(default = "forty_kilobytes")]
    #[schemars(range(min = 100, max = u32::MAX))]
    page_bytes: usize,
}

fn forty_kilobytes() -> usize {
    40_000
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The id in the note where the result was cut.
    id: String,
    /// The byte to start at, from 0. The note gives the next one.
    offset: u32,
}

struct Kept {
    id: String,
    /// Only that conversation and its subagents may read it.
    root: Option<String>,
    text: String,
}

async fn apply(Config { page_bytes }: Config) -> Result<()> {
    let kept = Rc::new(RefCell::new(VecDeque::<Kept>::new()));
    let keeper = kept.clone();
    // First, so that it keeps what all the other listeners have made of the result.
    let first = Listen { priority: priority::FIRST, ..Listen::default() };
    first.intercept(async move |result: PostExecute, next| {
        let mut result = next.run(&result).await?;
        if result.call.name != TOOL
            && let Some((head, tail)) = text::ends(&result.content, page_bytes)
        {
            let (id, offset) = (format!("{:08x}", random::bits() as u32), head.len());
            let cut = result.content.len() - offset - tail.len();
            let shown = format!("{head}\n[{cut} bytes left out. {}]\n{tail}", hint(&id, offset));
            let text = std::mem::replace(&mut result.content, shown);
            keep(&mut keeper.borrow_mut(), Kept { id, root: harness::root(), text });
        }
        Ok(result)
    })?;
    let read = async move |Arguments { id, offset }| {
        page(&kept.borrow(), harness::root(), &id, offset as usize, page_bytes)
    };
    let description = format!(
        "Read on in a tool result that was cut.\n\
         A result of over {page_bytes} bytes shows only its start and its end. Each call returns up to \
         that many bytes. The newest {} MiB of such results are kept, until the program ends.",
        MAX_KEPT >> 20
    );
    Offer::SAFE.tool(TOOL, &description, read).await.map(drop)
}

fn hint(id: &str, offset: usize) -> String {
    format!(r#"To read on, call {TOOL} with {{"id":"{id}","offset":{offset}}}"#)
}

fn keep(kept: &mut VecDeque<Kept>, new: Kept) {
    let mut total = new.text.len() + kept.iter().map(|old| old.text.len()).sum::<usize>();
    while total > MAX_KEPT
        && let Some(oldest) = kept.pop_front()
    {
        total -= oldest.text.len();
    }
    kept.push_back(new);
}

fn page(
    kept: &VecDeque<Kept>,
    root: Option<String>,
    id: &str,
    offset: usize,
    bytes: usize,
) -> Result<String> {
    let Some(Kept { text, .. }) = kept.iter().find(|kept| kept.id == id && kept.root == root)
    else {
        fail!("the result `{id}` is no longer kept. Call its tool again");
    };
    if offset >= text.len() {
        fail!("the result has only {} bytes", text.len());
    }
    let start = text.floor_char_boundary(offset);
    let page = text::start(&text[start..], bytes);
    Ok(match text.len() - start - page.len() {
        0 => page.into(),
        left => format!("{page}\n[{left} more bytes. {}]", hint(id, start + page.len())),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(id: &str, text: &str) -> Kept {
        Kept { id: id.into(), root: Some("mine".into()), text: text.into() }
    }

    /// Reads a page of four bytes from a result of eight, in the conversation `root`.
    fn read(root: &str, id: &str, offset: usize) -> Result<String, String> {
        page(&[result("1", "abcéfgh")].into(), Some(root.into()), id, offset, 4)
            .map_err(|error| error.message().into())
    }

    #[test]
    fn a_page_splits_no_character_and_says_where_the_next_one_starts() {
        let hint =
            |offset| format!(r#"To read on, call read_more with {{"id":"1","offset":{offset}}}"#);
        assert_eq!(read("mine", "1", 0), Ok(format!("abc\n[5 more bytes. {}]", hint(3))));
        assert_eq!(read("mine", "1", 4), Ok(format!("éfg\n[1 more bytes. {}]", hint(7))));
        assert_eq!(read("mine", "1", 7), Ok("h".into()));
        assert_eq!(read("mine", "1", 8), Err("the result has only 8 bytes".into()));
    }

    #[test]
    fn the_result_of_another_conversation_is_treated_as_unknown() {
        let gone = |id| Err(format!("the result `{id}` is no longer kept. Call its tool again"));
        assert_eq!(read("mine", "2", 0), gone("2"));
        assert_eq!(read("theirs", "1", 0), gone("1"));
    }

    #[test]
    fn the_oldest_results_make_room_and_the_newest_is_always_kept() {
        let mut kept = VecDeque::new();
        let mut add = |id, bytes| {
            keep(&mut kept, result(id, &"x".repeat(bytes)));
            kept.iter().map(|kept| kept.id.as_str()).collect::<String>()
        };
        add("a", 1);
        assert_eq!(add("b", MAX_KEPT - 1), "ab");
        assert_eq!(add("c", 1), "bc");
        assert_eq!(add("d", MAX_KEPT + 1), "d");
    }
}
