use serde_json::{Value, json};

use super::*;

/// Takes in one event, as a stored line.
fn try_add(log: &mut Log, kind: &str, data: Value) -> Result<(), String> {
    let line = json!({ "seq": log.next_seq, "type": kind, "time": 0, "data": data }).to_string();
    let (_, change) = log.read_line(&line).map_err(|error| error.message().to_owned())?;
    log.apply(change);
    Ok(())
}

fn add(log: &mut Log, kind: &str, data: Value) {
    try_add(log, kind, data).unwrap();
}

fn header(model: &str) -> Value {
    json!({ "model": model, "system": "", "tools": [] })
}

fn result(id: &str, content: &str) -> Value {
    json!({ "id": id, "name": "read", "content": content, "isError": false })
}

/// A log whose first step has made its request.
fn asked() -> Log {
    let mut log = Log::default();
    add(&mut log, "turn/start", json!({ "turn": 1 }));
    add(&mut log, "step/start", json!({ "turn": 1, "step": 1 }));
    add(&mut log, "user/message", json!({ "content": "go" }));
    add(&mut log, "request/header", header("m"));
    add(&mut log, "request/start", json!({}));
    log
}

/// The same log, once the model has answered with a call for each of `ids`.
fn calling(ids: &[&str]) -> Log {
    let calls: Vec<_> =
        ids.iter().map(|id| json!({ "id": id, "name": "read", "arguments": "{}" })).collect();
    let mut log = asked();
    add(&mut log, "assistant/message", json!({ "content": "reading", "toolCalls": calls }));
    log
}

fn texts(request: history::EncodedRequest) -> Vec<Value> {
    request.messages.iter().map(|message| json!(message)["content"].clone()).collect()
}

/// Closes the open turn, and returns the events that it took.
fn close(log: &mut Log, reason: EndReason, error: Option<&str>) -> Vec<(&'static str, Value)> {
    let next = || {
        let (kind, data) = log.next_to_close(reason, error)?.unwrap();
        add(log, kind, json!(data));
        Some((kind, json!(data)))
    };
    std::iter::from_fn(next).take(10).collect()
}

#[test]
fn a_mark_divides_the_earlier_messages_from_the_new_ones() {
    let mut log = calling(&["a"]);
    let mark = log.history.mark();
    assert_eq!(log.history.since(mark).unwrap().messages.len(), 0);

    add(&mut log, "tool/result", result("a", "text"));
    add(&mut log, "user/message", json!({ "content": "more" }));
    assert_eq!(texts(log.history.until(mark).unwrap()), ["go", "reading"]);
    assert_eq!(texts(log.history.since(mark).unwrap()), ["text", "more"]);
    assert_eq!(json!(log.history.since(mark).unwrap().header), header("m"));
}

#[test]
fn a_new_header_a_prune_and_a_summary_each_end_a_mark() {
    let prune = json!({ "count": 3, "over": 3, "content": "gone" });
    let summary = json!({ "count": 1, "content": "brief" });
    for (kind, data, expected) in [
        ("request/header", header("other"), ["go", "reading", "text"]),
        ("compaction/prune", prune, ["go", "reading", "gone"]),
        ("compaction/summary", summary, ["brief", "reading", "text"]),
    ] {
        let mut log = calling(&["a"]);
        add(&mut log, "tool/result", result("a", "text"));
        let mark = log.history.mark();
        add(&mut log, kind, data);
        assert!(log.history.since(mark).is_none(), "{kind}");
        assert!(log.history.until(mark).is_none(), "{kind}");
        assert_eq!(texts(log.history.until(log.history.mark()).unwrap()), expected);

        let whole = log.history.whole();
        let bytes = whole.messages.iter().chain(&whole.header).map(|json| json.get().len() as u64);
        assert_eq!(log.size().bytes, bytes.sum::<u64>(), "{kind}");
    }
}

#[test]
fn a_prune_that_replaces_nothing_keeps_a_mark() {
    let mut log = calling(&["a", "b"]);
    add(&mut log, "tool/result", result("a", "text"));
    add(&mut log, "tool/result", result("b", "long, but recent"));
    let mark = log.history.mark();
    add(&mut log, "compaction/prune", json!({ "count": 3, "over": 4, "content": "gone" }));
    let expected = ["go", "reading", "text", "long, but recent"];
    assert_eq!(texts(log.history.until(mark).unwrap()), expected);
}

#[test]
fn a_prune_spares_the_results_of_the_tools_that_it_excepts() {
    for (except, expected) in [("read", "text"), ("other", "gone")] {
        let mut log = calling(&["a"]);
        add(&mut log, "tool/result", result("a", "text"));
        let prune = json!({ "count": 3, "over": 3, "content": "gone", "except": [except] });
        add(&mut log, "compaction/prune", prune);
        assert_eq!(texts(log.history.whole())[2], expected);
    }
}

#[test]
fn an_image_counts_by_its_pixels_and_is_pruned_like_a_long_text() {
    let mut log = calling(&["a"]);
    let before = log.size().bytes;
    let mut shown = result("a", "");
    shown["blocks"] = json!([{
        "type": "image", "sha256": "00", "mediaType": "image/png", "width": 1000, "height": 1000,
    }]);
    add(&mut log, "tool/result", shown);
    assert!((4000..4400).contains(&(log.size().bytes - before)));

    add(&mut log, "compaction/prune", json!({ "count": 3, "over": 3999, "content": "gone" }));
    assert!(log.size().bytes - before < 100);
    assert!(!log.history.request(None).unwrap().contains("image"));
}

#[test]
fn the_times_of_a_result_and_who_denied_it_never_reach_a_request() {
    let mut log = calling(&["a"]);
    let logged = json!({
        "id": "a", "name": "read", "content": "no", "isError": true,
        "startedAt": 1, "endedAt": 2, "deniedBy": "rules",
    });
    add(&mut log, "tool/result", logged);
    let request: Value = serde_json::from_str(&log.history.request(None).unwrap()).unwrap();
    let sent =
        json!({ "role": "tool", "id": "a", "name": "read", "content": "no", "isError": true });
    assert_eq!(request["messages"][2], sent);
}

#[test]
fn odd_data_is_accepted_in_events_that_no_request_depends_on() {
    for odd in [json!(null), json!("done"), json!({ "step": "one", "todos": [{ "status": 1 }] })] {
        let mut log = asked();
        for kind in ["todo/write", "step/end", "mine/own"] {
            add(&mut log, kind, odd.clone());
        }
        assert_eq!((log.next_seq, log.step), (8, None));
        assert_eq!(texts(log.history.whole()), ["go"]);
        assert!(try_add(&mut log, "user/message", odd).is_err());
    }
}

#[test]
fn no_event_may_part_a_call_from_its_result() {
    let mut log = calling(&["a"]);
    let mut refusal = |kind, data| try_add(&mut log, kind, data).unwrap_err();
    assert_eq!(refusal("tool/result", result("b", "")), "no call `b` is waiting for a result");
    assert_eq!(refusal("user/message", json!({ "content": "" })), "the call `a` has had no result");
    let summary = |count| json!({ "count": count, "content": "" });
    assert_eq!(refusal("compaction/summary", summary(2)), "it parts a tool call from its result");
    assert_eq!(refusal("compaction/summary", summary(3)), "it covers 3 messages, and there are 2");
}

#[test]
fn closing_a_turn_says_of_each_open_call_whether_it_may_have_run() {
    let mut log = calling(&["done", "running", "asking", "queued"]);
    for id in ["done", "running", "asking"] {
        add(&mut log, "tool/call", json!({ "id": id, "name": "read", "arguments": "{}" }));
    }
    add(&mut log, "approval/request", json!({ "id": "asking", "name": "read" }));
    add(&mut log, "tool/result", result("done", "text"));

    let failed = |id, fate| {
        let content = format!("The turn ended (cancelled). This call {fate}.");
        ("tool/result", json!({ "id": id, "name": "read", "content": content, "isError": true }))
    };
    let expected = [
        failed("running", "was running, and its outcome is unknown"),
        failed("asking", "was not started"),
        failed("queued", "was not started"),
        ("step/end", json!({ "turn": 1, "step": 1 })),
        ("turn/end", json!({ "turn": 1, "reason": "cancelled" })),
    ];
    assert_eq!(close(&mut log, EndReason::Cancelled, None), expected);
}

#[test]
fn closing_a_turn_keeps_the_text_of_a_failed_request_only_at_the_token_limit() {
    let expected = [
        ("assistant/message", json!({ "content": "Half of", "interrupted": true })),
        ("step/end", json!({ "turn": 1, "step": 1 })),
        ("turn/end", json!({ "turn": 1, "reason": "error", "error": "why" })),
    ];
    for (code, expected) in [("length", &expected[..]), ("transient", &expected[1..])] {
        let mut log = asked();
        add(&mut log, "assistant/chunk", json!({ "content": "Half" }));
        add(&mut log, "assistant/chunk", json!({ "content": " of" }));
        add(&mut log, "request/error", json!({ "code": code, "message": "why" }));
        assert_eq!(close(&mut log, EndReason::Error, Some("why")), expected);
    }
}
