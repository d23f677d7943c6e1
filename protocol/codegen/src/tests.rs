use std::{collections::BTreeSet, fs};

use cordis_protocol::LOG_EVENTS;
use serde_json::{Map, Value, json};

use crate::{ROOT, schemas};

fn fits(schemas: Map<String, Value>, name: &str, value: &Value) -> Result<(), String> {
    let schema = json!({ "$ref": format!("#/$defs/{name}"), "$defs": schemas });
    cordis_schema::check(&schema, value).map_err(|violation| violation.to_string())
}

#[test]
fn the_generated_files_are_up_to_date() {
    for (path, text) in crate::files().unwrap() {
        let committed = fs::read_to_string(format!("{ROOT}/{path}")).unwrap_or_default();
        assert!(committed == text, "{path} is out of date. Run `./x generate`");
    }
}

#[test]
fn the_schema_accepts_a_stored_log_with_every_type_of_event() {
    let path = format!("{ROOT}/tests/fixtures/session-v1-every-event.jsonl");
    let mut kinds = BTreeSet::new();
    // The first line is the file's header.
    for line in fs::read_to_string(path).unwrap().lines().skip(1) {
        let event: Value = serde_json::from_str(line).unwrap();
        assert_eq!(fits(schemas::received(), "AnyLogEvent", &event), Ok(()), "{line}");
        if let Some(row) = LOG_EVENTS.iter().find(|row| event["type"] == row.kind) {
            assert_eq!(fits(schemas::received(), "LogEvent", &event), Ok(()), "{line}");
            kinds.insert(row.kind);
        }
    }
    assert_eq!(kinds, LOG_EVENTS.iter().map(|row| row.kind).collect());
}

#[test]
fn the_schema_refuses_data_that_belongs_to_another_type_of_event() {
    let event = json!({ "seq": 0, "type": "user/message", "time": 0, "data": { "turn": 1 } });
    assert!(fits(schemas::received(), "LogEvent", &event).is_err());
}

#[test]
fn a_field_with_a_default_is_always_received_and_need_not_be_returned() {
    let output = json!({ "content": "Done." });
    assert!(fits(schemas::received(), "Output", &output).is_err());
    assert_eq!(fits(schemas::returned(), "Output", &output), Ok(()));
}

#[test]
fn the_schema_of_consent_accepts_each_answer_as_it_is_written() {
    use cordis_protocol::Consent::{Always, No, Yes};
    for consent in [Yes, Always, No] {
        assert_eq!(fits(schemas::returned(), "Consent", &consent.into()), Ok(()));
    }
    assert!(fits(schemas::returned(), "Consent", &json!("yes")).is_err());
}
