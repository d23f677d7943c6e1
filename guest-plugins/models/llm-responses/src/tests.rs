use cordis_sdk::{
    Value,
    harness::{Chunk, Failure, Fault},
    json,
};
use llm_wire::{Finished, Protocol};

use crate::reply::Output;

fn read(events: &[Value]) -> Result<Finished, Failure> {
    let mut output = Output::default();
    events.iter().try_for_each(|event| output.push(event, &mut Chunk::default()))?;
    output.finish("origin", false)
}

fn message() -> Value {
    json!({ "type": "message", "content": [{ "type": "output_text", "text": "Hello." }] })
}

fn done(item: Value) -> Value {
    json!({ "type": "response.output_item.done", "item": item })
}

fn completed(output: Value) -> Value {
    json!({ "type": "response.completed", "response": { "status": "completed", "output": output } })
}

#[test]
fn items_count_once_wherever_the_server_puts_them() {
    let unstreamed = json!({ "object": "response", "status": "completed", "output": [message()] });
    for events in [
        vec![done(message()), completed(json!([message()]))],
        vec![done(message()), completed(json!([]))],
        vec![completed(json!([message()]))],
        vec![unstreamed],
    ] {
        assert_eq!(read(&events).unwrap().content.text(), "Hello.");
    }
}

#[test]
fn a_reply_that_did_not_complete_is_no_success() {
    assert_eq!(read(&[done(message())]).unwrap_err().code, Fault::Transient);
    for (reason, code) in [
        ("max_output_tokens", Fault::Length),
        ("content_filter", Fault::Final),
        ("unheard_of", Fault::Transient),
    ] {
        let response =
            json!({ "status": "incomplete", "incomplete_details": { "reason": reason } });
        let last = json!({ "type": "response.incomplete", "response": response });
        assert_eq!(read(&[done(message()), last]).unwrap_err().code, code, "{reason}");
    }
}

#[test]
fn a_failed_response_is_classified_by_its_error() {
    for (name, code) in [
        ("server_error", Fault::Transient),
        ("context_length_exceeded", Fault::Overflow),
        ("invalid_prompt", Fault::Final),
    ] {
        let response = json!({ "status": "failed", "error": { "code": name, "message": "No." } });
        let failure =
            read(&[json!({ "type": "response.failed", "response": response })]).unwrap_err();
        assert_eq!(failure.code, code, "{name}");
    }
}

#[test]
fn reasoning_that_is_not_encrypted_is_shown_but_not_kept_to_be_sent_back() {
    let reasoning = json!({ "type": "reasoning", "id": "rs_1", "summary": [{ "text": "Hm." }] });
    let content = read(&[completed(json!([reasoning, message()]))]).unwrap().content;
    assert_eq!((content.reasoning(), content.signed().count()), ("Hm.".into(), 0));
}
