//! Plugins that are one file of JavaScript.

use crate::support::{server::*, *};

/// A world with `source` mounted as `s`. None if this build has no engine.
fn script(source: &str, grants: Value) -> Option<World> {
    let world = World::new().insert(json!({ "name": "work/s.js", "grants": grants }));
    world.write("s.js", source);
    has_scripts().then_some(world)
}

/// A script whose tool `t` has this body.
fn tool(body: &str, grants: Value) -> Option<World> {
    script(
        &format!(
            "export function apply(ctx) {{\n  ctx.tools.register({{ name: 't', async execute(args) {{\n{body}\n  }} }})\n}}"
        ),
        grants,
    )
}

fn outcome(world: &World) -> Value {
    world.call("t", json!({})).ok().stdout.parse().unwrap()
}

#[test]
fn a_script_works_however_it_was_saved_and_exported() {
    let register = "ctx.tools.register({ name: 't', execute: () => `a\nb` })";
    for source in [
        format!("export function apply(ctx) {{ {register} }}"),
        format!("\u{feff}#!/usr/bin/env node\nexport const apply = async (ctx) => {{ await 0; {register} }}\n").replace('\n', "\r\n"),
        format!("export default {{ inject: ['tools'], apply(ctx) {{ {register} }} }}"),
        format!("await 0\nexport default function (ctx) {{ {register} }}"),
    ] {
        let Some(world) = script(&source, json!({})) else { return };
        assert_eq!(world.call("t", json!({})).ok().stdout, "a\nb\n");
    }
}

#[test]
fn errors_carry_the_file_and_the_line() {
    let Some(world) = tool("null.x", json!({})) else { return };
    world
        .call("t", json!({}))
        .fails_with(&["TypeError: cannot read property 'x' of null", "at execute (s.js:3:"]);
    for (source, why) in [
        (&b"\nlet x = ;"[..], "SyntaxError: unexpected token in expression: ';'\n    at s.js:2:"),
        (b"\n\nthrow new Error('early')", "Error: early\n    at <anonymous> (s.js:3:"),
        (b"export const other = 1", "it exports no `apply`"),
        (b"import fs from 'node:fs'", "s.js cannot import `node:fs`"),
        (
            b"export const inject = ['tool']; export function apply() {}",
            "there is no service `tool`",
        ),
        (b"await new Promise(() => {})", "it waits for something at its top level"),
        (b"// caf\xe9", "it is not UTF-8"),
        (
            b"export const inject = ['prompt']; export function apply() {}",
            "use: [cordis:harness/prompt]",
        ),
    ] {
        world.write("s.js", source);
        world.run(&["check"]).fails_with(&[why]);
    }
    for (body, why) in [
        ("throw new Error('late')", "Error: late\n    at apply (s.js:2:"),
        ("ctx.tools.register({ name: 'no spaces', execute() {} })", "a tool's name must be"),
        ("ctx.on('session/event', () => {})", "listen: [session/event]"),
        ("ctx.prompt.section({ name: 'a', text: 'b' })", "use: [cordis:harness/prompt]"),
        (
            "setTimeout(() => { throw 'lost' }); Promise.reject(new Error('unheard'))",
            "uncaught Error: unheard",
        ),
    ] {
        world.write("s.js", format!("export function apply(ctx) {{\n{body}\n}}"));
        assert_has(&world.run(&["graph"]).stderr, why);
    }
}

#[test]
fn a_script_waits_only_for_the_services_that_it_names() {
    let Some(world) = script("export function apply() { console.log('up') }", json!({})) else {
        return;
    };
    let world = world.without("tools").without("prompt").without("cli");
    assert_has(&world.run(&["graph"]).ok().stderr, "[s] up");
    for (name, service) in
        [("tools", "cordis:harness/tool-registry"), ("my:own/thing", "my:own/thing")]
    {
        world.write(
            "s.js",
            format!("export const inject = ['{name}']; export function apply() {{}}"),
        );
        assert_has(
            &world.run(&["graph"]).ok().stderr,
            &format!("[s] is pending: no entry provides `{service}`"),
        );
    }
}

#[test]
fn the_four_modes_of_dispatch_work_in_both_directions() {
    let body = "
        const heard = []
        ctx.on('t/told', (payload) => void heard.push(payload))
        ctx.once('t/told', () => void heard.push('once'))
        await ctx.emit('t/told', 1)
        await ctx.parallel('t/told', 2)
        ctx.on('t/asked', () => {})
        const dispose = ctx.on('t/asked', ({ n }) => n * 2)
        ctx.on('t/chain', async (list, next) => [...(await next([...list, 'b'])), 'after'])
        ctx.on('t/chain', (list, next) => (list.push('a'), next()), { prepend: true })
        const doubled = await ctx.serial('t/asked', { n: 4 })
        await dispose()
        return [heard.sort(), doubled, await ctx.serial('t/asked', {}), await ctx.waterfall('t/chain', [], (list) => [...list, 'end'])]";
    let Some(world) = tool(
        body,
        json!({ "listen": ["t/told"], "guard": ["t/asked", "t/chain"], "dispatch": ["t/*"] }),
    ) else {
        return;
    };
    assert_eq!(outcome(&world), json!([[1, 2, "once"], 8, null, ["a", "b", "end", "after"]]));
}

#[test]
fn timers_text_and_urls_behave_as_on_the_web() {
    let body = r#"
        const order = [], sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
        clearTimeout(setTimeout(() => order.push('never'), 1))
        setTimeout((word) => order.push(word), 30, 'late')
        const tick = setInterval(() => order.push('tick') === 2 && clearInterval(tick), 1)
        await Promise.all(Array.from({ length: 200 }, () => sleep(150)))
        const url = new URL('../a b?x=1&y=%C3%A9#top', 'https://ü.example:443/p/q')
        url.searchParams.set('x', 'a&b')
        url.port = 81
        const deep = (n) => (n ? deep(n - 1) + 1 : 0)
        const overflow = await (async () => deep(1e9))().catch((error) => error.name)
        const bytes = new TextEncoder().encode('é\ud800')
        console.warn('seen', { a: [1] }, new Set([2]))
        return [order.sort(), url, url.searchParams.get('y'), URL.canParse('nope'), [...bytes], new TextDecoder().decode(bytes.subarray(0, 2)), '😀'.slice(0, 1), btoa('a'), deep(1000), overflow, Date.now() > 1e12]"#;
    let Some(world) = tool(body, json!({})) else { return };
    let ended = world.call("t", json!({})).ok();
    assert_has(&ended.stderr, r#"warning: [s] seen {"a":[1]} [2]"#);
    let url = "https://xn--tda.example:81/a%20b?x=a%26b&y=%C3%A9#top";
    assert_eq!(
        ended.json_lines()[0],
        json!([
            ["late", "tick", "tick"],
            url,
            "é",
            false,
            [195, 169, 239, 191, 189],
            "é",
            "\u{fffd}",
            "YQ==",
            1000,
            "RangeError",
            true
        ])
    );
}

#[test]
fn each_way_out_needs_its_grant() {
    let site = Server::start(|_, request, socket| {
        send(socket, &response(201, "x-echo: yes\r\n", &request.body))
    });
    let body = format!(
        "const tries = [
           async () => {{
             const response = await fetch('{}', {{ method: 'post', body: JSON.stringify('é') }})
             return [response.status, response.ok, response.headers.get('X-Echo'), await response.json()]
           }},
           async () => (await ctx.fs.writeFile('data/new/a', 'é'), [await ctx.fs.readFile('data/new/a'), await ctx.fs.readdir('data')]),
           async () => ctx.env('SHOWN'),
           async () => ctx.shell.run('echo hi; exit 2'),
         ]
         return Promise.all(tries.map((attempt) => attempt().catch((error) => error.message.split('\\n').pop().trim())))",
        site.url("/")
    );
    let Some(bare) = tool(&body, json!({})) else { return };
    let http = format!("http: [{{ url: \"{}\" }}]", site.url(""));
    assert_eq!(
        outcome(&bare),
        json!([
            http,
            "fs: [{ path: FOLDER, access: write }]",
            "env: [SHOWN]",
            "use: [cordis:harness/shell]"
        ])
    );
    assert!(site.requests().is_empty());

    let grants = json!({ "http": [{ "url": site.url("") }], "fs": [{ "path": "work/data", "access": "write" }], "env": ["SHOWN"], "use": ["cordis:harness/shell"] });
    let granted = tool(&body, grants).unwrap().env("SHOWN", "yes");
    assert_eq!(
        outcome(&granted),
        json!([[201, true, "yes", "é"], ["é", ["new"]], "yes", { "output": "hi\n", "code": 2 }])
    );
}

#[test]
fn a_call_keeps_its_realm_across_an_await_and_nothing_of_a_cancelled_one_goes_on() {
    let body = "
        if (args.wait) console.log('began')
        await new Promise((resolve) => setTimeout(resolve, args.wait ?? 600))
        console.log('went on after', args.wait)
        return ctx.realms()[0]";
    let Some(world) = tool(body, json!({})) else { return };
    let model = Server::model(vec![
        calls(&[("t", json!({ "wait": 500 }))]),
        calls(&[("t", json!({}))]),
        says("ok"),
    ]);
    let world = world.asking(&model);
    let mut chat = world.on_terminal(&["serve"]);
    chat.expect("you> ")
        .type_in("one\r")
        .expect("[s] began")
        .type_in("\x03")
        .expect("the turn was cancelled");
    let ended = chat
        .expect("you> ")
        .type_in("two\r")
        .expect("assistant> ok")
        .expect("you> ")
        .type_in("\x04")
        .wait()
        .ok();
    assert_eq!(world.logged("tool/result", "content")[1], world.id());
    assert_lacks(&ended.stdout, "went on after 500");
}

#[test]
fn scripts_share_nothing_and_each_has_its_own_limits() {
    let source = "let count = 0
        export function apply(ctx, { name }) {
          ctx.tools.register({ name, execute({ spin, grow }) {
            for (const all = []; grow; ) all.push(new Uint8Array(1 << 20))
            while (spin) {}
            return ++count
          } })
        }";
    let Some(world) = script(source, json!({})) else { return };
    let other = json!({ "id": "other", "name": "work/s.js", "config": { "name": "b" }, "limits": { "cpu": "200ms", "memory": "16MiB" } });
    let calls = [
        ("a", json!({})),
        ("b", json!({})),
        ("b", json!({ "spin": true })),
        ("b", json!({ "grow": true })),
        ("a", json!({})),
        ("b", json!({})),
    ];
    let results =
        world.configure("s", json!({ "name": "a" })).insert(other).calling(&calls).results();
    assert_has(&results[2], "(limits.cpu)");
    assert_has(&results[3], "(limits.memory)");
    assert_eq!([0, 1, 4, 5].map(|at| &results[at]), ["1", "1", "2", "1"]);
}

#[test]
fn the_engine_is_compiled_only_when_a_script_needs_it() {
    let world = World::with_own_cache();
    world.write("empty.yml", "- name: builtin:tools");
    world.run(&["check", "empty.yml"]).ok();
    assert_eq!(
        std::fs::read_dir(world.path("../home/cache"))
            .unwrap()
            .filter(|file| file.as_ref().unwrap().metadata().unwrap().len() > 100_000)
            .count(),
        1
    );
    assert_lacks(&World::new().run(&["check"]).ok().stdout, "builtin:script");
}

#[test]
fn a_script_may_register_and_emit_more_at_once_than_it_may_have_calls_in_flight() {
    if !has_scripts() {
        return;
    }
    let world =
        World::new().insert(json!({ "name": "./work/many.js", "grants": { "dispatch": ["n"] } }));
    world.write("many.js", "export function apply(ctx) {
        for (let n = 0; n < 200; n++) { ctx.tools.register({ name: `t${n}`, execute: () => n }); ctx.emit('n', n) }
    }");
    assert_eq!(world.call("t199", json!({})).ok().stdout, "199\n");
}
