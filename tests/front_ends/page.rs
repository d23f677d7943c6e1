//! The page, in a real browser. `peers/browser.js` has the steps, and leaves screenshots in the
//! target folder's `tmp/screenshots`.

use std::process::Command;

use crate::support::{
    server::{Server, calls, delta, finish, says, send, stream, wait_for_hangup},
    *,
};

#[test]
fn the_page_chats_approves_reloads_and_shows_a_save_in_chromium() {
    let Some(mut browser) =
        peer("browser.js").filter(|_| have("chromium", &["--version"]) && has_scripts())
    else {
        return;
    };
    let world = World::new();
    let release = world.path("../release");
    let (awaited, usage) = (
        release.clone(),
        |input: u32, cached: u32| json!({ "choices": [], "usage": { "prompt_tokens": input, "completion_tokens": 30, "prompt_cache_hit_tokens": cached } }),
    );
    let model = Server::start(move |number, request, out| {
        let (said, done) = (|text: &str| delta(json!({ "content": text })), "data: [DONE]\n\n");
        let used = format!(
            "data: {}\n\n{done}",
            usage(700 + 100 * number as u32, 700.min(700 * number as u32))
        );
        let call = |name, arguments| calls(&[(name, arguments)]).replace(done, &used);
        let edit = json!({ "file_path": "greet.sh", "old_string": "echo \"Helo, $1!\"", "new_string": "echo \"Hello, $1!\"" });
        match (number, &*request.last()) {
            (_, "hostile") => send(
                out,
                &says(
                    "<img src=x onerror=alert(1)> [a](javascript:alert(2)) ![b](http://images.example/a.png)\n\n<script>alert(3)</script>",
                ),
            ),
            (_, "forever") => (send(out, &stream(&[said("On and on")])), wait_for_hangup(out)).1,
            (0, _) => send(out, &call("read", json!({ "file_path": "greet.sh" }))),
            (1, _) => send(out, &call("edit", edit)),
            (2, _) => send(out, &call("bash", json!({ "command": "sh greet.sh Ada" }))),
            _ => {
                send(
                    out,
                    &stream(&[
                        delta(json!({ "reasoning_content": "It printed the right text." })),
                        said("The greeting is **fixed**"),
                    ]),
                );
                eventually(|| awaited.exists().then_some(()));
                let rest = said(
                    ", and `greet.sh` runs:\n\n| Input | Output |\n|---|---|\n| Ada | Hello, Ada! |\n",
                );
                send(out, &format!("data: {rest}\n\ndata: {}\n\n{used}", finish("stop")));
            }
        }
    });
    world.init();
    world.write("greet.sh", "#!/bin/sh\necho \"Helo, $1!\"\n");
    world.write("vet.js", "export const apply = (ctx) => ctx.on('agent/request', (it, next) => (it.header.system += ' Be kind.', next(it)))");
    let world = world
        .asking(&model)
        .insert(json!({ "name": "./work/vet.js", "grants": { "guard": ["agent/request"] } }));
    let (_live, api) = world.serve(&["web"]);
    let shots = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    browser.arg(format!("http://{}/?token={}", api.host, api.token)).args([
        world.path("cordis.yml"),
        release,
        shots,
    ]);
    browser.arg(
        String::from_utf8(Command::new("which").arg("chromium").output().unwrap().stdout)
            .unwrap()
            .trim(),
    );
    Live::start(browser).slow().end().ok();
    assert_has(&world.read("greet.sh"), "Hello");
}
