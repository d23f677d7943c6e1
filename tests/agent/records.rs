//! What the log records about a tool call beside its result.

use crate::support::{server::*, *};

fn results(world: &World) -> Vec<Value> {
    world.log().into_iter().filter(|event| event["type"] == "tool/result").collect()
}

fn time(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn a_quick_call_beside_a_slow_one_has_its_own_end() {
    if !has_scripts() {
        return;
    }
    let model =
        Server::model(vec![calls(&[("slow", json!({})), ("quick", json!({}))]), says("ok")]);
    let world = World::new().asking(&model).insert(json!({ "name": "work/t.js" }));
    // The slow tool ends well after the quick one, however busy the machine is.
    world.write(
        "t.js",
        "export function apply(ctx) {
           let done; const quick = new Promise((resolve) => (done = resolve))
           const pause = () => new Promise((resolve) => setTimeout(resolve, 500))
           ctx.tools.register({ name: 'slow', description: 'd', safe: true, execute: () => quick.then(pause) })
           ctx.tools.register({ name: 'quick', description: 'd', safe: true, execute: () => done() })
         }",
    );
    world.results();
    let [slow, quick] = &results(&world)[..] else { panic!("expected two results") };
    assert!(time(&slow["data"]["endedAt"]) >= time(&slow["data"]["startedAt"]) + 500, "{slow}");
    assert!(time(&quick["data"]["endedAt"]) < time(&slow["data"]["endedAt"]), "{quick} {slow}");
    assert!(time(&quick["time"]) >= time(&slow["data"]["endedAt"]), "{quick} {slow}");
}

#[test]
fn a_call_starts_only_after_its_approval() {
    let world = World::new();
    let mut chat = world.start(&["serve"]);
    chat.say("go").expect("Allow bash");
    std::thread::sleep(std::time::Duration::from_millis(20));
    chat.say("y").end().ok();
    let decided =
        world.log().into_iter().find(|event| event["type"] == "approval/decision").unwrap();
    assert!(time(&results(&world)[0]["data"]["startedAt"]) >= time(&decided["time"]));
}

#[test]
fn a_denied_call_names_the_entry_that_denied_it() {
    if !has_scripts() {
        return;
    }
    let bash = |command| ("bash", json!({ "command": command }));
    let script = |id| json!({ "id": id, "name": format!("work/{id}.js"), "grants": { "guard": ["tools/pre-execute"] } });
    let rules = json!({ "deny": [{ "tool": "bash", "arguments": { "command": "git push*" } }] });
    let world = World::new()
        .calling(&[
            bash("git push"),
            bash("throw"),
            bash("echo unasked"),
            ("glob", json!({ "pattern": "late" })),
            ("nope", json!({})),
        ])
        .insert(script("outer"))
        .insert(json!({ "id": "mine", "name": "builtin:rules", "config": rules }))
        .insert(script("inner"));
    let policy = |body| {
        format!(
            "export const apply = (ctx) => {{ ctx.on('tools/pre-execute', async ({{ call }}, next) => {{ {body} }}) }}"
        )
    };
    world.write("outer.js", policy("const answer = await next(); return answer.reason ? { ...answer, reason: 'reworded' } : answer"));
    world.write(
        "inner.js",
        policy(
            "if (call.arguments.command === 'throw') throw new Error('oops')
             const answer = await next()
             return call.name === 'glob' ? { decision: 'deny', reason: 'after all' } : answer",
        ),
    );
    world.run(&["run", "go"]).ok();
    assert_eq!(
        world.logged("tool/result", "deniedBy"),
        ["mine", "inner", "approval", "inner", "null"]
    );
    assert_eq!(world.logged("tool/result", "startedAt"), ["null"; 5]);
}
