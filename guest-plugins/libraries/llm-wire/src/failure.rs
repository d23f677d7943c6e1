//! Extracts the message from a server's error, and decides whether a retry could help.

use std::time::UNIX_EPOCH;

use cordis_sdk::{
    Value, clock,
    harness::{Failure, Fault},
    http::Response,
    text,
};

use crate::Config;

/// How many bytes of a server's error message are shown.
const MAX_COMPLAINT: usize = 600;
/// Phrases that mean the request exceeded the context window. No HTTP status is specific to that
/// error, and each server words it differently.
const OVERFLOW: &[&str] = &[
    "context length",
    "context_length",
    "context size",
    "context_size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum model length",
    "maximum prompt length",
    "maximum allowed input length",
    "prompt too long",
    "prompt exceeds max length",
    "input token count",
    "prompt token count",
    "range of input length",
    "reduce the length of the messages",
    "model token limit",
    "request_too_large",
    "too many images",
];
/// The error types, reported inside a stream, that are transient like a 429 or 5xx status.
const PASSING: [&str; 6] =
    ["overloaded", "rate_limit", "server_error", "api_error", "timeout", "unavailable"];

/// The phrases after which a message says how long to wait.
const WAIT_PHRASES: [&str; 3] = ["try again in ", "retry in ", "retry after "];

/// Gemini sends an error inside a list.
fn unwrapped(json: Value) -> Value {
    if let Value::Array(items) = json { items.into_iter().next().unwrap_or_default() } else { json }
}

/// The message of an error body in any of the usual shapes.
fn complaint(body: &str) -> String {
    let json = unwrapped(serde_json::from_str(body).unwrap_or_default());
    let error = &json["error"];
    // OpenRouter puts the upstream provider's own message in `raw`.
    let places =
        [&error["metadata"]["raw"], &error["message"], error, &json["message"], &json["detail"]];
    let message = places.into_iter().find_map(Value::as_str).unwrap_or(body);
    text::start(message.trim(), MAX_COMPLAINT).into()
}

fn classify(status: u16, body: &str) -> Fault {
    let body = body.to_lowercase();
    match status {
        401..=404 => Fault::Final,
        // OpenAI sends this when the account has run out of credit, so a retry cannot help.
        429 if body.contains("insufficient_quota") => Fault::Final,
        // This one request is over a minute's allowance of tokens, so waiting cannot help.
        429 if body.contains("request too large") => Fault::Overflow,
        408 | 409 | 429 => Fault::Transient,
        _ if status == 413 || OVERFLOW.iter().any(|words| body.contains(words)) => Fault::Overflow,
        500.. => Fault::Transient,
        _ => Fault::Final,
    }
}

/// Converts a response with an error status to a failure, with advice on how to fix it.
pub fn refusal(config: &Config, response: &Response, body: &str) -> Failure {
    let (status, retry_after_ms) =
        (response.status(), retry_after(response).or_else(|| wait_in_body(body)));
    let code = match (classify(status, body), response.header("x-should-retry").as_deref()) {
        (Fault::Final, Some("true")) => Fault::Transient,
        (Fault::Transient, Some("false")) => Fault::Final,
        (code, _) => code,
    };
    let advice = match (status, code, &config.api_key_env) {
        (401 | 403, _, Some(variable)) => format!("\nCheck the key in {variable}."),
        (401 | 403, ..) if config.api_key_file.is_some() => "\nRun `runtime setup` to store another key.".into(),
        (400 | 404, ..) if body.contains("/v1/responses") => {
            "\nThis model needs OpenAI's Responses API. Use builtin:llm-responses, or --model openai/NAME.".into()
        }
        (401 | 403, _, None) => {
            "\nName the variable that holds your key in `apiKeyEnv` or --api-key-env.".into()
        }
        (402, ..) | (429, Fault::Final, _) => "\nCheck your balance with the provider.".into(),
        (404, ..) => "\nCheck `model`, and `baseUrl`, which usually ends in /v1.".into(),
        (413, ..) => "\nThe request has too many bytes. Send less, or fewer images.".into(),
        (400, Fault::Final, _) if complaint(body).to_lowercase().contains("image") => {
            "\nTo go on without the conversation's images, use /compact in the chat.".into()
        }
        (_, Fault::Overflow, _) => "\nSet `contextWindow` to the model's, or send less.".into(),
        _ => retry_after_ms
            .map(|wait| format!(" (it asks for a wait of {} s)", wait as f64 / 1000.))
            .unwrap_or_default(),
    };
    let message = format!("{} answered {status}: {}{advice}", config.base_url, complaint(body));
    Failure { code, message, retry_after_ms }
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(response: &Response) -> Option<u64> {
    let number = |name| response.header(name)?.trim().parse::<f64>().ok();
    let date = || {
        let date = httpdate::parse_http_date(&response.header("retry-after")?).ok()?;
        Some(date.duration_since(UNIX_EPOCH).ok()?.as_millis() as f64 - clock::now() as f64)
    };
    let wait = number("retry-after-ms").or_else(|| Some(number("retry-after")? * 1000.));
    wait.or_else(date).map(|milliseconds| milliseconds as u64)
}

/// The wait in milliseconds that an error body asks for: in Gemini's `RetryInfo`, or in words.
fn wait_in_body(body: &str) -> Option<u64> {
    let json = unwrapped(serde_json::from_str(body).unwrap_or_default());
    let mut details = json["error"]["details"].as_array().into_iter().flatten();
    let (stated, lower) =
        (details.find_map(|detail| detail["retryDelay"].as_str()), body.to_lowercase());
    let rest = stated
        .or_else(|| WAIT_PHRASES.iter().find_map(|phrase| Some(lower.split_once(phrase)?.1)))?;
    // The duration is one word, as in `1m2.5s`, or two, as in `20 seconds`.
    let words = rest.split([' ', '"', ',']).map(|word| word.trim_end_matches('.'));
    let parse =
        |count| humantime::parse_duration(&words.clone().take(count).collect::<String>()).ok();
    parse(1).or_else(|| parse(2)).and_then(|wait| wait.as_millis().try_into().ok())
}

/// Parses one stream event. The event may be an error, even though the HTTP status was a success.
pub fn parse(data: &str) -> Result<Value, Failure> {
    let Ok(event) = serde_json::from_str(data).map(unwrapped) else {
        let message = format!("the server sent something that is not JSON: {}", complaint(data));
        return Err(Fault::Final.because(message + "\nCheck `baseUrl`."));
    };
    if !event["error"].is_null() || event["object"] == "error" || event["type"] == "error" {
        return Err(reported(&event));
    }
    Ok(event)
}

/// Converts an error event to a failure. The event either has an `error` field or is itself the
/// error object.
pub fn reported(event: &Value) -> Failure {
    let (body, error) = (event.to_string(), event.get("error").unwrap_or(event));
    let kind = format!("{} {}", error["type"], error["code"]);
    let named = if PASSING.iter().any(|word| kind.contains(word)) { 500 } else { 400 };
    let status = error["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(named);
    let message = format!("the server reported an error: {}", complaint(&body));
    Failure { code: classify(status, &body), message, retry_after_ms: wait_in_body(&body) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_and_the_wording_decide_whether_to_retry() {
        for (status, body, expected) in [
            (400, "unknown field", Fault::Final),
            (400, "This model's maximum Context Length is 8192", Fault::Overflow),
            (403, "your plan does not have this context window", Fault::Final),
            (408, "", Fault::Transient),
            (
                400,
                "The input token count (9) exceeds the maximum number of tokens allowed (8).",
                Fault::Overflow,
            ),
            (400, "Please reduce the length of the messages or completion.", Fault::Overflow),
            (
                400,
                "This model's maximum prompt length is 8 but the request contains 9 tokens.",
                Fault::Overflow,
            ),
            (409, "", Fault::Transient),
            (413, "", Fault::Overflow),
            (
                429,
                "Request too large for gpt on tokens per min (TPM): Limit 8, Requested 9.",
                Fault::Overflow,
            ),
            (429, "this minute's context limit is used up", Fault::Transient),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Fault::Final),
            (500, "the request exceeds the context size", Fault::Overflow),
            (529, "", Fault::Transient),
        ] {
            assert_eq!(classify(status, body), expected, "{status} {body}");
        }
    }

    #[test]
    fn an_error_in_a_stream_is_classified_by_its_code_or_its_type() {
        for (event, expected) in [
            (r#"{"error":{"type":"overloaded_error"}}"#, Fault::Transient),
            (r#"{"error":{"code":"rate_limit_exceeded"}}"#, Fault::Transient),
            (r#"{"error":{"type":"api_error","code":401}}"#, Fault::Final),
            (r#"{"error":{"message":"`timeout` is not a field"}}"#, Fault::Final),
            (r#"{"error":"prompt is too long"}"#, Fault::Overflow),
            (r#"{"object":"error","code":503}"#, Fault::Transient),
            ("<html>", Fault::Final),
        ] {
            assert_eq!(parse(event).unwrap_err().code, expected, "{event}");
        }
        assert_eq!(parse(r#"{"error":null,"id":1}"#).unwrap()["id"], 1);
    }

    #[test]
    fn a_requested_wait_is_read_however_it_is_worded() {
        for (body, expected) in [
            (
                r#"[{"error":{"message":"Please retry in 1.5s.","details":[{},{"retryDelay":"34s"}]}}]"#,
                Some(34_000),
            ),
            (
                r#"{"error":{"message":"Rate limit reached. Please try again in 1m2.5s. Need more?"}}"#,
                Some(62_500),
            ),
            (r#"{"error":{"message":"Please try again in 250ms."}}"#, Some(250)),
            (r#"{"error":{"message":"Please retry after 20 seconds. Or go to"}}"#, Some(20_000)),
            ("Please try again in a moment", None),
        ] {
            assert_eq!(wait_in_body(body), expected, "{body}");
        }
    }

    #[test]
    fn the_message_is_found_in_each_usual_shape_of_body() {
        for body in [
            r#"{"error":{"message":"Provider error","metadata":{"raw":"why"}}}"#,
            r#"{"error":{"message":"why"}}"#,
            r#"[{"error":{"message":"why"}}]"#,
            r#"{"error":"why"}"#,
            r#"{"message":"why"}"#,
            r#"{"detail":"why"}"#,
            " why\n",
        ] {
            assert_eq!(complaint(body), "why", "{body}");
        }
        assert_eq!(complaint(&"é".repeat(MAX_COMPLAINT)), "é".repeat(MAX_COMPLAINT / 2));
    }
}
