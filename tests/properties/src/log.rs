//! The reader of conversation logs.

use cordis_protocol::EndReason;
use serde_json::{Value, json};
use session_log::{Log, lines};

use crate::Choices;

/// Reads up to the first damaged line, as `fork` does.
fn read(bytes: &[u8]) -> Log {
    let mut log = Log::default();
    for line in lines::split(bytes, true).0.iter().filter(|line| !line.is_empty()) {
        let Ok((_, change)) = log.read_line(line) else { break };
        log.apply(change);
    }
    log
}

fn line(seq: u64, kind: &str, data: &Value) -> String {
    json!({ "seq": seq, "type": kind, "time": 0, "data": data }).to_string()
}

fn event(choices: &mut Choices) -> (&'static str, Value) {
    let (id, count, text) =
        (choices.pick(&["a", "b"]), choices.below(5), choices.text(&["x", "é", "\n", "\""], 9));
    let call = |id| json!({ "id": id, "name": "t", "arguments": "{}" });
    match choices.below(14) {
        0 => ("turn/start", json!({ "turn": 1 })),
        1 => ("step/start", json!({ "turn": 1, "step": count })),
        2 => ("user/message", json!({ "content": text })),
        3 => ("assistant/chunk", json!({ "content": text })),
        4 => ("assistant/message", json!({ "content": text })),
        5 => ("assistant/message", json!({ "content": "", "toolCalls": [call("a"), call("b")] })),
        6 => ("tool/call", call(id)),
        7 | 8 => {
            ("tool/result", json!({ "id": id, "name": "t", "content": text, "isError": false }))
        }
        9 => ("compaction/prune", json!({ "count": count, "over": 2, "content": "" })),
        10 => ("compaction/summary", json!({ "count": count, "content": text })),
        11 => ("session/note", json!({ "key": id, "value": count })),
        12 => ("request/header", json!({ "model": "m", "system": text, "tools": [] })),
        _ => ("plugin/own", json!(text)),
    }
}

/// Any log that was read can be closed, and then gives a request in which each call has its result.
fn assert_resumable(mut log: Log) {
    while let Some(draft) = log.next_to_close(EndReason::Interrupted, None) {
        let (kind, data) = draft.unwrap();
        let (_, change) = log.read_line(&line(log.next_seq, kind, &json!(data))).unwrap();
        log.apply(change);
    }
    let request: Value = serde_json::from_str(&log.history.request(None).unwrap()).unwrap();
    let mut open: Vec<&Value> = Vec::new();
    for message in request["messages"].as_array().unwrap() {
        if message["role"] == "tool" {
            open.remove(open.iter().position(|id| **id == message["id"]).unwrap());
        } else {
            assert!(open.is_empty(), "{request}");
            open.extend(
                message["toolCalls"].as_array().into_iter().flatten().map(|call| &call["id"]),
            );
        }
    }
    assert!(open.is_empty() && !log.in_turn, "{request}");
}

pub fn check(input: &[u8]) {
    assert_resumable(read(input));

    // A log of the events that the live path accepts.
    let (mut choices, mut live, mut stored) = (Choices::new(input), Log::default(), String::new());
    let (cut, damage, end) =
        (choices.below(256), choices.below(256) as u8, choices.pick(&["\n", "\r\n"]));
    for _ in 0..choices.below(40) {
        let (kind, data) = event(&mut choices);
        let text = line(live.next_seq, kind, &data);
        if let Ok((_, change)) = live.read_line(&text) {
            live.apply(change);
            stored.extend([&text, end]);
        }
    }
    let (mut bytes, whole) = (stored.into_bytes(), live.history.request(None).unwrap());
    assert_eq!(
        (read(&bytes).history.request(None).unwrap(), read(&bytes).notes),
        (whole, live.notes)
    );

    // A crash or a bad byte anywhere costs no line before it.
    let at = bytes.len() * cut / 256;
    let lines_before = bytes[..at].iter().filter(|&&byte| byte == b'\n').count() as u64;
    assert!((lines_before..=lines_before + 1).contains(&read(&bytes[..at]).next_seq));
    assert_resumable(read(&bytes[..at]));
    bytes.get_mut(at).into_iter().for_each(|byte| *byte = damage);
    assert!(read(&bytes).next_seq >= lines_before);
    assert_resumable(read(&bytes));
}
