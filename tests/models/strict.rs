//! The provider plugins, against the mocks in `peers/providers`, which refuse what the services do.

use std::fs;

use crate::support::{http::Api, *};

#[derive(Clone, Copy)]
struct Provider {
    name: &'static str,
    plugin: &'static str,
    /// The path of `baseUrl`, and what the plugin adds to it.
    base: &'static str,
    endpoint: &'static str,
    model: &'static str,
}

const fn chat(name: &'static str, base: &'static str, model: &'static str) -> Provider {
    Provider { name, plugin: "llm-openai", base, endpoint: "/chat/completions", model }
}

const OPENAI: Provider = Provider {
    name: "openai",
    plugin: "llm-responses",
    base: "/openai/v1",
    endpoint: "/responses",
    model: "gpt-6-sol",
};
const ANTHROPIC: Provider = Provider {
    name: "anthropic",
    plugin: "llm-anthropic",
    base: "/anthropic",
    endpoint: "/v1/messages",
    model: "claude-opus-5-5",
};
const GEMINI: Provider = chat("gemini", "/gemini/v1beta/openai", "gemini-3.5-flash");
const DEEPSEEK: Provider = chat("deepseek", "/deepseek/v1", "deepseek-flash");
/// This model takes no images.
const GROQ: Provider = chat("groq", "/groq/openai/v1", "openai/gpt-oss-120b");
const MISTRAL: Provider = chat("mistral", "/mistral/v1", "magistral-medium-latest");
const ALL: [Provider; 6] = [OPENAI, ANTHROPIC, GEMINI, DEEPSEEK, GROQ, MISTRAL];

/// How a PNG file starts, in Base64.
const PNG: &str = "iVBORw0KGgo";

struct Mocks {
    api: Api,
    _process: Live,
}

impl Mocks {
    /// None if the official SDKs are not here.
    fn start() -> Option<Self> {
        let mut command = peer("providers/main.py")?;
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        let mut process = Live::start(command);
        Some(Self { api: process.api(), _process: process })
    }

    fn entry(&self, provider: Provider) -> Value {
        let config = json!({
            "baseUrl": format!("http://{}{}", self.api.host, provider.base),
            "model": provider.model,
            "provider": provider.name,
            "apiKeyEnv": "KEY",
        });
        json!({ "id": provider.name, "name": format!("builtin:{}", provider.plugin), "config": config })
    }

    /// A world with `a.txt` and `page.png`, whose conversations start with the first of `providers`.
    fn world(&self, providers: &[Provider]) -> World {
        let world = World::new().env("KEY", &self.api.token).without("llm");
        world.write("a.txt", "The first line.\n");
        world.write("page.png", include_bytes!("../fixtures/squares.png"));
        providers.iter().fold(world, |world, provider| world.insert(self.entry(*provider)))
    }

    /// Makes the next reply call these tools, each given as `[name, arguments]`.
    fn will_call(&self, calls: Value) {
        self.api.post("script", json!([calls])).expect(200);
    }

    /// Every request so far. None of them may have been refused.
    #[track_caller]
    fn accepted(&self) -> Vec<Value> {
        let requests: Vec<Value> =
            serde_json::from_value(self.api.get("requests").expect(200)).unwrap();
        for request in &requests {
            assert_eq!(request["refusal"], Value::Null, "from {}", request["provider"]);
        }
        requests
    }

    #[track_caller]
    fn last_body(&self) -> Value {
        self.accepted().pop().unwrap()["body"].take()
    }

    fn send(&self, provider: Provider, body: &str) -> http::Response {
        let headers = format!("x-api-key: {}\r\nanthropic-version: 2023-06-01\r\n", self.api.token);
        self.api.send(&format!("POST {}{}", provider.base, provider.endpoint), &headers, body)
    }

    #[track_caller]
    fn assert_refuses(&self, provider: Provider, body: &str, reason: &str) {
        let response = self.send(provider, body);
        assert!((400..500).contains(&response.status), "{} took {reason:?}", provider.name);
        assert_has(&response.text(), reason);
    }
}

/// A server with odd schemas, and this many plain tools.
fn odd_tools(plain: usize) -> Value {
    let args = [format!("{ROOT}/tests/peers/odd_tools.py"), plain.to_string()];
    json!({ "id": "odd", "name": "builtin:mcp-client", "config": { "command": "python3", "args": args } })
}

fn tool_names(body: &Value) -> Vec<&str> {
    let tools = body["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap()).collect()
}

/// A tool in the provider's format.
fn tool(provider: Provider, name: &str, schema: Value) -> Value {
    match provider.plugin {
        "llm-anthropic" => json!({ "name": name, "input_schema": schema }),
        "llm-responses" => {
            json!({ "type": "function", "name": name, "parameters": schema, "strict": false })
        }
        _ => json!({ "type": "function", "function": { "name": name, "parameters": schema } }),
    }
}

#[test]
fn each_mock_refuses_a_good_request_once_it_is_spoiled() {
    let Some(mocks) = Mocks::start() else { return };
    let good = ALL.map(|provider| {
        mocks.will_call(
            json!([["read", { "file_path": "a.txt" }], ["read", { "file_path": "page.png" }]]),
        );
        mocks.world(&[provider]).run(&["run", "first words"]).ok();
        (provider.name, mocks.last_body())
    });
    let good = |provider: Provider| good.iter().find(|it| it.0 == provider.name).unwrap().1.clone();
    for provider in ALL {
        mocks.send(provider, &good(provider).to_string()).expect(200);
    }

    let replacements = [
        (OPENAI, "Signed+", "Forged+", "could not be verified"),
        (OPENAI, r#""call_id":""#, &format!(r#""call_id":"{:064}"#, 0), "string too long"),
        (OPENAI, "image/png", "image/jpeg", "not a valid image/jpeg"),
        (ANTHROPIC, "first words", "other words", "Invalid `signature`"),
        (ANTHROPIC, "Thought of", "Idea of", "Invalid `signature`"),
        (ANTHROPIC, "file_path", "path", "Invalid `signature`"),
        (ANTHROPIC, "toolu_", "toolu:", "should match pattern"),
        (ANTHROPIC, r#""tool_use_id":""#, r#""tool_use_id":"x"#, "without `tool_result`"),
        (GEMINI, "Signed+", "Forged+", "Corrupted thought signature"),
        (GEMINI, "thought_signature", "signature", "missing a thought_signature"),
        (DEEPSEEK, "reasoning_content", "reasoning", "must be passed back"),
        (DEEPSEEK, "deepseek-flash", "deepseek-v4-pro", "does not take images"),
        (GROQ, r#""reasoning":"#, r#""reasoning_content":"#, "reasoning_content: Extra inputs"),
        (GROQ, r#""tool_call_id":""#, r#""tool_call_id":"x"#, "Unexpected tool call id"),
        (MISTRAL, r#"id":""#, r#"id":"call_"#, "with a length of 9"),
        (MISTRAL, r#""stream":"#, r#""stream_options":{},"stream":"#, "Extra inputs"),
    ];
    for (provider, from, to, reason) in replacements {
        mocks.assert_refuses(provider, &good(provider).to_string().replace(from, to), reason);
    }

    let spoil = |provider, reason, change: &dyn Fn(&mut Value)| {
        let mut body = good(provider);
        change(&mut body);
        mocks.assert_refuses(provider, &body.to_string(), reason);
    };
    spoil(OPENAI, "not persisted", &|body| body["input"][1]["encrypted_content"] = Value::Null);
    spoil(ANTHROPIC, "Invalid `signature`", &|body| body["system"] = "Another prompt".into());
    spoil(ANTHROPIC, "Invalid `signature`", &|body| {
        body["messages"][1]["content"].as_array_mut().unwrap().swap(1, 2);
    });
    spoil(MISTRAL, "Unexpected role 'user' after role 'tool'", &|body| {
        let messages = body["messages"].as_array_mut().unwrap();
        let last_result = messages.iter().rposition(|message| message["role"] == "tool").unwrap();
        messages.insert(last_result + 1, json!({ "role": "user", "content": "more" }));
    });
    spoil(MISTRAL, "up to 8 images", &|body| {
        let image =
            json!({ "type": "image_url", "image_url": format!("data:image/png;base64,{PNG}=") });
        body["messages"][1]["content"] = vec![image; 9].into();
    });
    for provider in [OPENAI, ANTHROPIC, GEMINI, GROQ, MISTRAL] {
        spoil(provider, "surplus: Extra inputs", &|body| body["surplus"] = 1.into());
    }

    let property = |schema| json!({ "type": "object", "properties": { "p": schema } });
    let schemas: [(&[Provider], Value, &str); 6] = [
        (&ALL, json!({}), "must have type 'object'"),
        (&ALL, json!({ "type": "object", "required": null }), "is not of type 'array'"),
        (&[OPENAI, ANTHROPIC], json!({ "type": "object", "anyOf": [{}] }), "at the top level"),
        (&[OPENAI, GEMINI], property(json!({ "type": "array" })), "missing items"),
        (&[GEMINI], property(json!({ "$ref": "#" })), "Cannot find field"),
        (&[GEMINI], property(json!({})), "type must be specified"),
    ];
    for (providers, schema, reason) in schemas {
        for &provider in providers {
            let tools = json!([tool(provider, "odd", schema.clone())]);
            spoil(provider, reason, &|body| body["tools"] = tools.clone());
        }
    }
    for provider in [OPENAI, GROQ] {
        let tools = (0..129).map(|n| tool(provider, &format!("t{n}"), property(json!({}))));
        spoil(provider, "128", &|body| body["tools"] = tools.clone().collect());
    }
}

/// Runs a turn with parallel calls, and returns the request that carried their results.
fn tool_turn(provider: Provider) -> Option<String> {
    let mocks = Mocks::start()?;
    let world = mocks.world(&[provider]).insert(odd_tools(0));
    mocks.will_call(json!([
        ["read", { "file_path": "a.txt" }],
        ["mcp__odd__either", { "id": "é" }],
        ["mcp__odd__tree", { "root": { "children": [{ "name": "leaf" }] } }],
    ]));
    let answer = world.run(&["run", "--yes", "go"]).ok().stdout;
    assert_eq!(answer, format!("Answer of {}.\n", provider.name));
    let results = world.logged("tool/result", "content");
    assert_eq!(results.len(), 3);
    for (result, part) in results.iter().zip(["The first line.", "either got", "leaf"]) {
        assert_has(result, part);
    }

    let requests = mocks.accepted();
    let [first, second] = &requests[..] else { panic!("{} requests", requests.len()) };
    let offered = tool_names(&first["body"]);
    // No schema can make Anthropic accept the arguments of `odd_names`.
    let odd = offered
        .iter()
        .filter(|name| name.starts_with("mcp__odd__") && !name.ends_with("odd_names"));
    assert_eq!(odd.count(), 14);
    assert_eq!(offered.contains(&"mcp__odd__odd_names"), provider.name != ANTHROPIC.name);
    let usages = world.logged("assistant/message", "usage");
    let usage: Value = usages[0].parse().unwrap();
    assert_eq!(
        [&usage["input"], &usage["cached"], &usage["output"]],
        [&first["tokens"], &json!(60), &json!(50)]
    );

    // Where there are too many tools, the shipped ones stay.
    mocks.world(&[provider]).insert(odd_tools(140)).run(&["run", "go"]).ok();
    let crowded = mocks.last_body();
    let kept = tool_names(&crowded);
    assert!(offered.iter().all(|name| name.starts_with("mcp__") || kept.contains(name)));
    Some(second["body"].to_string())
}

#[test]
fn openai_gets_its_encrypted_reasoning_back_and_stores_nothing() {
    let Some(sent) = tool_turn(OPENAI) else { return };
    for part in ["Signed+openai", r#""store":false"#, r#""phase":"commentary""#] {
        assert_has(&sent, part);
    }
}

#[test]
fn anthropic_gets_both_of_its_thinking_blocks_back() {
    let Some(sent) = tool_turn(ANTHROPIC) else { return };
    assert_eq!(sent.matches("Signed+anthropic").count(), 2);
}

#[test]
fn gemini_gets_its_signature_back_on_the_call_that_had_it() {
    let Some(sent) = tool_turn(GEMINI) else { return };
    assert_eq!(sent.matches("Signed+gemini").count(), 1);
}

#[test]
fn deepseek_gets_its_reasoning_back_as_reasoning_content() {
    let Some(sent) = tool_turn(DEEPSEEK) else { return };
    assert_has(&sent, r#""reasoning_content":"Thought of deepseek, number 1.""#);
}

#[test]
fn groq_gets_its_reasoning_back_as_reasoning() {
    let Some(sent) = tool_turn(GROQ) else { return };
    assert_has(&sent, r#""reasoning":"Thought of groq, number 1.""#);
}

#[test]
fn mistral_gets_its_reasoning_back_as_one_thinking_part() {
    let Some(sent) = tool_turn(MISTRAL) else { return };
    assert_has(&sent, r#""type":"thinking""#);
    assert_has(&sent, r#""text":"Thought of mistral, number 1.""#);
}

#[test]
fn past_a_providers_limit_on_images_the_oldest_are_left_out() {
    let Some(mocks) = Mocks::start() else { return };
    let groq = Provider { model: "qwen/qwen3.8-27b", ..GROQ };
    for (provider, expected) in [(groq, [0, 2, 3, 3, 3, 3]), (MISTRAL, [0, 2, 4, 6, 8, 6])] {
        for step in 0..5 {
            let read =
                |path| json!(["read", { "file_path": format!("{}{path}", "./".repeat(step)) }]);
            mocks.will_call(json!([read("page.png"), read("copy.png")]));
        }
        let world = mocks.world(&[provider]);
        fs::copy(world.path("page.png"), world.path("copy.png")).unwrap();
        world.run(&["run", "go"]).ok();
        let requests =
            mocks.accepted().into_iter().filter(|request| request["provider"] == provider.name);
        let sent: Vec<String> = requests.map(|request| request["body"].to_string()).collect();
        assert_eq!(sent.iter().map(|body| body.matches(PNG).count()).collect::<Vec<_>>(), expected);
        assert!(sent[5].find("only the most recent images").unwrap() < sent[5].find(PNG).unwrap());
    }
}

/// Moves the world's conversation to `provider`, for a turn that reads a text, an image and a
/// missing file. Returns the turn's last request.
fn visit(mocks: &Mocks, world: &World, provider: Provider, message: &str) -> String {
    let read = |path| json!(["read", { "file_path": path }]);
    mocks.will_call(json!([read("a.txt"), read("page.png"), read("missing.txt")]));
    let input = format!("/model {}\n{message}\n", provider.name);
    let ended = world.run_with(&["serve", "--continue"], &input).ok();
    let sent = mocks.last_body().to_string();
    assert_has(&ended.stdout, &format!("Answer of {}.", provider.name));
    assert_has(&sent, "The first line.");
    assert_eq!(sent.contains(PNG), provider.name != GROQ.name, "the image, for {}", provider.name);
    // The model's own reasoning in this turn came back, unless a compaction came in between.
    let own = match provider.name {
        "gemini" => "Signed+gemini".into(),
        name => format!("Thought of {name}, number {}.", mocks.accepted().len() - 1),
    };
    let outline = world.outline();
    if !outline.rsplit("tool/result").next().unwrap().contains("compaction/") {
        assert_has(&sent, &own);
    }
    sent
}

#[test]
fn one_conversation_moves_through_all_six_providers_and_back_with_no_refusal() {
    let Some(mocks) = Mocks::start() else { return };
    let mut world = mocks.world(&ALL).insert(odd_tools(0));
    world.write("AGENTS.md", "The first rule.");
    world.run(&["run", "--attach", "page.png", "What is this?"]).ok();
    assert_has(&mocks.last_body().to_string(), PNG);
    for provider in ALL {
        assert_has(&visit(&mocks, &world, provider, "Look."), "The first rule.");
    }

    // This turn stops after its tool results, so that the user's next message follows them.
    mocks.will_call(json!([["read", { "file_path": "a.txt" }]]));
    world.run(&["run", "--continue", "--max-steps", "1", "Stop early."]);
    assert_has(&world.outline(), "tool/result step/end turn/end");

    world.write("AGENTS.md", "The second rule.");
    for provider in ALL.into_iter().rev() {
        assert_has(&visit(&mocks, &world, provider, "Look again."), "The second rule.");
    }

    // Claude's window fills, so a summary replaces what its recent thinking was bound to.
    let mut narrow = mocks.entry(ANTHROPIC);
    narrow["config"]["contextWindow"] = 40_000.into();
    world.add_row(narrow);
    let summaries = |world: &World| world.outline().matches("compaction/summary").count();
    assert_eq!(summaries(&world), 0);
    for _ in 0..8 {
        visit(&mocks, &world, ANTHROPIC, &"Many words. ".repeat(1000));
    }
    assert!(summaries(&world) > 0);
    world.drop_row();
    for provider in ALL {
        assert_lacks(&visit(&mocks, &world, provider, "Go on."), "What is this?");
    }

    // Each provider also writes a summary of what the one before it did, and goes on from there.
    for provider in ALL {
        let before = summaries(&world);
        let input = format!("/model {}\n/compact\n", provider.name);
        world.run_with(&["serve", "--continue"], &input).ok();
        assert_eq!(summaries(&world), before + 1);
        visit(&mocks, &world, provider, "Once more.");
    }

    assert_lacks(&world.outline(), "request/error");
    for request in mocks.accepted() {
        let sent = request["body"].to_string();
        for other in ALL.iter().filter(|other| request["provider"] != other.name) {
            assert!(
                !sent.contains(&format!("Signed+{}", other.name))
                    && !sent.contains(&format!("Thought of {}", other.name)),
                "{} was sent the reasoning of {}",
                request["provider"],
                other.name
            );
        }
    }
}
