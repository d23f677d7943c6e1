use cordis_sdk::{Value, json};

use super::*;

/// An outline with a header of 1000 bytes and messages of 100. Each `r` in `roles` is a result.
fn outline(roles: &str) -> Outline {
    let items = roles.chars().map(|role| Item {
        bytes: 100,
        text: String::new(),
        result: (role == 'r').then(|| ("read".into(), 50)),
    });
    let (header, summarised) = Default::default();
    Outline { header, header_bytes: 1000, items: items.collect(), summarised }
}

fn history(messages: &[&Value]) -> String {
    json!({ "header": null, "messages": messages }).to_string()
}

#[test]
fn no_cut_falls_between_a_call_and_its_results() {
    assert_eq!(outline("uarrar").cuts(), [(0, 1000), (1, 1100), (4, 1400), (6, 1600)]);
}

#[test]
fn as_many_recent_messages_are_spared_as_fit() {
    let cuts = [600, 599, 500, 499].map(|bytes| outline("uarrar").before_last(bytes));
    assert_eq!(cuts, [0, 1, 1, 4]);
}

#[test]
fn the_last_message_and_its_results_are_spared_even_if_they_do_not_fit() {
    assert_eq!(["uarr", "uau", "u", ""].map(|roles| outline(roles).before_last(0)), [1, 2, 0, 0]);
}

#[test]
fn a_message_is_measured_as_json_and_a_result_by_its_text() {
    let call = json!({ "role": "assistant", "content": "reading" });
    let result =
        json!({ "role": "tool", "id": "a", "name": "read", "content": "é\n", "isError": false });
    let history = history(&[&call, &result]);
    let outline = Outline::parse(&history).unwrap();
    assert_eq!(outline.bytes(2), history.len());
    assert_eq!(outline.bytes(1) - outline.bytes(0), call.to_string().len());
    assert_eq!(outline.results(1, &[]).count(), 0);
    assert_eq!(outline.results(2, &[]).collect::<Vec<_>>(), [3]);
    assert_eq!(outline.results(2, &["read".into()]).count(), 0);
}

#[test]
fn an_image_adds_its_weight_to_its_message_and_its_result() {
    let image = json!({
        "type": "image", "sha256": "00", "mediaType": "image/png", "width": 500, "height": 500,
    });
    let attached = json!({ "role": "user", "blocks": [image] });
    let result =
        json!({ "role": "tool", "id": "a", "name": "read", "blocks": [image], "isError": false });
    let history = history(&[&attached, &result]);
    let outline = Outline::parse(&history).unwrap();
    assert_eq!(outline.bytes(2), history.len() + 2000);
    assert_eq!(outline.results(2, &[]).collect::<Vec<_>>(), [1000]);
}

#[test]
fn only_a_first_message_from_compaction_counts_as_a_summary() {
    let by = |source| json!({ "role": "user", "content": "text", "source": source });
    let (summary, other) = (by("compaction"), by("skills"));
    assert!(Outline::parse(&history(&[&summary, &other])).unwrap().summarised);
    assert!(!Outline::parse(&history(&[&other, &summary])).unwrap().summarised);
}
