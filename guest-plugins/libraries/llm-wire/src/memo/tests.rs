use cordis_sdk::{Value, harness::Message, json};

use super::*;

/// A body that holds the system prompt and the text of each user's message, with spaces between.
struct Words(Vec<String>);

impl Encoder for Words {
    fn new(_: &Config, header: &Header) -> Result<Self> {
        Ok(Self(vec![header.system.clone()]))
    }

    fn push(&mut self, message: &Message, _: &Images) -> Result<()> {
        if let Message::User(message) = message {
            self.0.push(message.content.text());
        }
        Ok(())
    }

    fn body(&self) -> Result<Vec<u8>> {
        Ok(self.0.join(" ").into())
    }

    fn origin(&self) -> String {
        String::new()
    }
}

/// Returns the body and whether it is kept. `request` needs only its `revision` and `base`.
fn send(
    memo: &Memo<Words>,
    conversation: &str,
    mut request: Value,
    texts: &[&str],
) -> Option<(String, bool)> {
    let config = serde_json::from_value(json!({ "baseUrl": "", "model": "default" })).unwrap();
    request["header"] = json!({ "model": "m", "system": "system", "tools": [] });
    request["messages"] =
        texts.iter().map(|text| json!({ "role": "user", "content": text })).collect();
    let json = request.to_string();
    let request = serde_json::from_str(&json).unwrap();
    let encoded =
        memo.encode(&config, Some(conversation.into()), request, &Images::default()).unwrap()?;
    assert_eq!(encoded.model, "m");
    Some((String::from_utf8(encoded.body).unwrap(), encoded.is_kept))
}

fn revisions(memo: &Memo<Words>) -> Vec<String> {
    memo.0.borrow().iter().map(|kept| kept.revision.clone()).collect()
}

#[test]
fn a_delta_gives_the_same_body_as_the_whole_request() {
    let memo = Memo::new();
    send(&memo, "c", json!({ "revision": "1" }), &["a"]);
    send(&memo, "c", json!({ "revision": "2", "base": "1" }), &["b", "c"]);
    let delta = send(&memo, "c", json!({ "revision": "3", "base": "2" }), &["d"]);
    assert_eq!(delta, Some(("system a b c d".into(), true)));
    assert_eq!(delta, send(&memo, "c", json!({ "revision": "4" }), &["a", "b", "c", "d"]));
}

#[test]
fn a_base_that_is_unknown_or_already_extended_gives_nothing() {
    let memo = Memo::new();
    send(&memo, "c", json!({ "revision": "1" }), &["a"]);
    send(&memo, "c", json!({ "revision": "2", "base": "1" }), &["b"]);
    assert_eq!(send(&memo, "c", json!({ "revision": "3", "base": "0" }), &["c"]), None);
    assert_eq!(send(&memo, "c", json!({ "revision": "3", "base": "1" }), &["c"]), None);
    assert_eq!(revisions(&memo), ["2"]);
}

#[test]
fn a_request_with_no_revision_leaves_the_kept_one_alone() {
    let memo = Memo::new();
    send(&memo, "c", json!({ "revision": "1" }), &["a"]);
    assert_eq!(send(&memo, "c", json!({}), &["aside"]), Some(("system aside".into(), false)));
    let next = send(&memo, "c", json!({ "revision": "2", "base": "1" }), &["b"]);
    assert_eq!(next, Some(("system a b".into(), true)));
}

#[test]
fn a_whole_request_replaces_only_that_of_its_own_conversation() {
    let memo = Memo::new();
    for (conversation, revision) in [("a", "a1"), ("b", "b1"), ("a", "a2")] {
        send(&memo, conversation, json!({ "revision": revision }), &[]);
    }
    assert_eq!(revisions(&memo), ["b1", "a2"]);
}

#[test]
fn one_conversation_too_many_evicts_the_least_recently_used() {
    let memo = Memo::new();
    let names: Vec<_> = (0..CONVERSATIONS).map(|number| number.to_string()).collect();
    for name in &names {
        send(&memo, name, json!({ "revision": name }), &[]);
    }
    send(&memo, "0", json!({ "revision": "again", "base": "0" }), &[]);
    send(&memo, "new", json!({ "revision": "new" }), &[]);
    assert_eq!(revisions(&memo), [&names[2..], &["again".into(), "new".into()]].concat());
}

#[test]
fn a_request_over_the_capacity_is_kept_only_while_it_is_the_most_recent() {
    let memo = Memo::new();
    send(&memo, "a", json!({ "revision": "small" }), &[]);
    send(&memo, "b", json!({ "revision": "large" }), &[&"x".repeat(CAPACITY)]);
    assert_eq!(revisions(&memo), ["small", "large"]);
    send(&memo, "c", json!({ "revision": "next" }), &[]);
    assert_eq!(revisions(&memo), ["next"]);
}
