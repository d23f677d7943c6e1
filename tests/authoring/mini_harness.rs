//! `examples/mini-harness/`, a second agent on the same kernel.

use std::path::Path;

use crate::support::{server::*, *};

#[test]
fn the_mini_harness_uses_its_tools_and_answers() {
    let replies = [
        r#"{"tool": "file_search", "args": {"keyword": "waterfall"}}"#,
        "```json\n{\"tool\": \"bash\", \"args\": {\"command\": \"wc -w < notes.md\"}}\n```",
        r#"{"tool": "fetch", "args": {"url": "nowhere"}}"#,
        r#"{"answer": "It is in notes.md."}"#,
        "No JSON at all.",
        r#"{"tool": "nope"}"#,
    ];
    let reply = |text| {
        response(200, "", &json!({ "choices": [{ "message": { "content": text } }] }).to_string())
    };
    let model = Server::model(replies.map(reply).into());
    let built = plugin("mini-agent");
    let world = World::new().env("PLUGINS", Path::new(&built).parent().unwrap().to_str().unwrap());
    let here = world.path(".").display().to_string();
    let world = world.env("MINI_URL", &model.url("/v1")).env("MINI_KEY", "none").env("PWD", &here);
    world.write("notes.md", "a waterfall");
    let config = format!("{ROOT}/examples/mini-harness/cordis.yml");
    let ended = world.run_with(&["serve", &config], "Where?\n\nAnd?\nLoop\nexit\nunread\n").ok();

    assert_eq!(ended.stdout, "It is in notes.md.\nNo JSON at all.\n");
    assert_has(&ended.stderr, r#"[mini-tracer] file_search({"keyword":"waterfall"}) => notes.md"#);
    assert_has(&ended.stderr, "error: the model had no answer after 5 steps");
    assert_has(&model.request(0).system(), "Your tools:\n- bash: ");
    assert_eq!(model.request(2).last(), "Tool result: 2");
    assert_has(&model.request(3).last(), "Tool result: It failed: `nowhere` is not a valid URL");
    assert_eq!((model.request(4).contents(), model.requests().len()), (vec!["And?".into()], 10));
}
