use cordis_sdk::json;

use super::*;

fn url(base: &str, path: &str) -> String {
    serde_json::from_value::<Config>(json!({ "baseUrl": base, "model": "m" })).unwrap().url(path)
}

#[test]
fn the_part_of_the_path_that_the_base_url_has_is_not_repeated() {
    for end in ["", "/", "/v1", "/v1/", "/v1/messages"] {
        let base = format!("https://a.test{end}");
        assert_eq!(url(&base, "/v1/messages"), "https://a.test/v1/messages", "{base}");
    }
}

#[test]
fn only_whole_segments_of_the_base_url_count_as_part_of_the_path() {
    assert_eq!(url("https://a.test/dev1", "/v1/messages"), "https://a.test/dev1/v1/messages");
    assert_eq!(url("https://a.test/v", "/v1/messages"), "https://a.test/v/v1/messages");
}

#[test]
fn a_query_stays_at_the_end_of_the_url() {
    assert_eq!(
        url("https://a.test/gpt/?api-version=1&from=/chat", "/chat/completions"),
        "https://a.test/gpt/chat/completions?api-version=1&from=/chat"
    );
}

#[test]
fn a_host_that_is_named_like_the_path_is_not_taken_for_it() {
    assert_eq!(url("http://chat", "/chat/completions"), "http://chat/chat/completions");
}
