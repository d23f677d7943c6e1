use serde_json::{Value, json};

use crate::{Block, Content, Image, Invocation, Opaque, Reply, UserMessage};

fn thought(text: &str) -> Block {
    let signed = Some(Opaque { from: "m".into(), data: json!([text]) });
    Block::Reasoning { text: text.into(), signed }
}

fn text(text: &str) -> Block {
    Block::Text { text: text.into() }
}

fn image() -> Block {
    Block::Image(Image { sha256: "ab".into(), media_type: "image/png".into(), width: 2, height: 1 })
}

fn call() -> Block {
    Block::ToolCall(Invocation {
        id: "1".into(),
        name: "t".into(),
        arguments: "{}".into(),
        signed: None,
    })
}

fn reply(blocks: Vec<Block>) -> Reply {
    Reply { content: Content(blocks), ..Reply::default() }
}

fn read<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_reply_in_the_usual_order_has_only_the_plain_fields() {
    let expected = json!({
        "content": "b",
        "reasoning": "a",
        "toolCalls": [{ "id": "1", "name": "t", "arguments": "{}" }],
        "opaque": { "from": "m", "data": ["a"] },
    });
    assert_eq!(json!(reply(vec![thought("a"), text("b"), call()])), expected);
}

#[test]
fn every_order_of_up_to_four_blocks_comes_back_as_it_went() {
    let kinds = [thought("a"), text("b"), image(), call()];
    for number in 0..5usize.pow(4) {
        let digits = (0..4).map(|place| number / 5usize.pow(place) % 5);
        let sent = reply(digits.filter_map(|digit| kinds.get(digit).cloned()).collect());
        assert_eq!(read::<Reply>(json!(sent)), sent);
    }
}

#[test]
fn a_reader_that_drops_the_blocks_keeps_every_signature() {
    let mut json = json!(reply(vec![thought("a"), text("b"), thought("c"), call()]));
    json.as_object_mut().unwrap().remove("blocks").unwrap();
    let signed: Vec<Value> =
        read::<Reply>(json).content.signed().map(|own| own.data.clone()).collect();
    assert_eq!(signed, [json!(["a", "c"])]);
}

#[test]
fn text_that_a_plugin_has_changed_replaces_that_of_the_blocks() {
    let mut json = json!(UserMessage::user(Content(vec![image(), text("secret")])));
    json["content"] = "masked".into();
    assert_eq!(read::<UserMessage>(json).content.0, [text("masked"), image()]);

    let mut json = json!(reply(vec![text("secret"), call(), text("!")]));
    json["content"] = "masked".into();
    assert_eq!(read::<Reply>(json).content.0, [text("masked"), call()]);
}

#[test]
fn a_message_needs_its_text_or_its_blocks() {
    let blocks = json!({ "blocks": [{ "type": "text", "text": "a" }] });
    assert_eq!(read::<UserMessage>(blocks.clone()).content.text(), "a");
    assert_eq!(read::<Reply>(blocks).content.text(), "a");
    assert!(serde_json::from_value::<UserMessage>(json!({ "source": "s" })).is_err());
}
