//! Each way in, and inputs at two sizes that are ten times apart.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
    time::Instant,
};

use runtime::Val;

use crate::{
    agent::{reads, run},
    model::{self, Turn},
    report::{Figure, alone, median, timed},
    support::{
        server::{calls, delta, finish, stream},
        *,
    },
};

/// One row for `work` at a tenth of its `size`, and at all of it.
fn at_two_sizes<const N: usize>(
    works: [&str; N],
    size: usize,
    measure: impl Fn(usize) -> [Figure; N],
) {
    let (small, large) = (measure(size / 10), measure(size));
    (0..N).for_each(|at| alone(works[at], format!("{}, {}", small[at], large[at])));
}

fn each(times: usize, mut work: impl FnMut()) -> Figure {
    median((0..times).map(|_| timed(&mut work))).into()
}

/// Returns a function that makes one request of `runtime mcp`.
fn mcp(world: &World) -> impl FnMut(&str, Value) -> String + use<> {
    #[expect(clippy::zombie_processes, reason = "it ends with its input, and we soon after")]
    let mut server = world
        .command(&["mcp", "cordis.yml"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut ask = move |method: &str, params: Value| {
        let request = format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
        );
        server.stdin.as_ref().unwrap().write_all(request.as_bytes()).unwrap();
        lines.next().unwrap()
    };
    ask(
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } }),
    );
    ask
}

pub fn ways_in() {
    let (world, read) = (World::new(), json!({ "file_path": "note0.txt" }));
    reads(&world, 1);
    world.init();
    let check = |result: &str| assert_has(result, "Line 9 of note 0");
    let mut command = world.command(&["tool", "call", "read", &read.to_string()]);
    alone(
        "`read` by `runtime tool call`, as a whole command",
        each(21, || check(str::from_utf8(&command.output().unwrap().stdout).unwrap())),
    );
    let mut ask = mcp(&world);
    alone(
        "`read` by MCP on standard input",
        each(1000, || check(&ask("tools/call", json!({ "name": "read", "arguments": read })))),
    );
    let (_live, api) = world.serve(&["web"]);
    alone(
        "`read` by HTTP, on a new connection",
        each(1000, || check(&api.post("tools/read", read.clone()).text())),
    );
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let runtime = tokio.block_on(world.embed());
    let call = [("id", "1".into()), ("name", "read".into()), ("arguments", read.to_string())];
    let call = vec![
        Val::Record(call.map(|(key, text)| (key.into(), Val::String(text))).into()),
        Val::Option(None),
    ];
    let embedded = || {
        check(&format!(
            "{:?}",
            tokio.block_on(runtime.call("cordis:harness/tools", "execute", call.clone()))
        ))
    };
    alone("`read` by the library", each(1000, embedded));

    for (language, name) in [("js", "a script"), ("python", "a Python guest")] {
        let Some(project) = Project::new(language) else { continue };
        let (world, plugin) = (World::with_own_cache(), project.build(&[]));
        world.run(&["check"]).ok();
        let mut command =
            world.command(&["tool", "call", "--plugin", &plugin, "greet", r#"{"name": "Ada"}"#]);
        let mut greet = || assert_eq!(command.output().unwrap().stdout, b"Hello, Ada!\n");
        let (first, later) = (each(1, &mut greet), each(9, greet));
        let (_live, api) = world.serve(&["web", "--plugin", &plugin]);
        let served = each(1000, || {
            assert_has(&api.post("tools/greet", json!({ "name": "Ada" })).text(), "Hello, Ada!")
        });
        alone(
            &format!("A tool in {name}: the first command, a later one, and by HTTP"),
            format!("{first}, {later}, {served}"),
        );
    }
}

pub fn sizes() {
    let roomy = |url: &str| json!({ "id": "llm", "name": "builtin:llm-openai", "config": { "baseUrl": url, "model": "mock", "contextWindow": 100_000_000 } });
    at_two_sizes(
        ["A step with a history of 0.4 MB, 4 MB", "Its peak memory"],
        4_000_000,
        |bytes| {
            let mut world = World::new();
            let replies = reads(&world, 100 + bytes / 20_000);
            (0..bytes / 20_000).for_each(|n| {
                world.write(
                    &format!("note{n}.txt"),
                    format!("{}\n", "a \"word\" ".repeat(16)).repeat(110),
                )
            });
            let turn = Turn::run(|url| (world.add_row(roomy(url)), run(&world, url)).1, replies);
            assert!(turn.last.body.len() > bytes);
            [median(turn.steps[bytes / 20_000..].iter().copied()).into(), turn.peak]
        },
    );

    at_two_sizes(
        ["A start with 50, 500 more tools", "A step with them", "Their list by MCP"],
        500,
        |count| {
            let mut world = World::new();
            world.init();
            world.write("many.js", format!("export function apply(ctx) {{ for (let n = 0; n < {count}; n++) ctx.tools.register({{ name: `t${{n}}`,
            description: 'Does a thing. '.repeat(8), parameters: {{ type: 'object', properties: {{ text: {{ type: 'string' }} }} }}, execute: () => n }}) }}"));
            world.add_row(json!({ "insert": [{ "name": world.path("many.js") }] }));
            world.run(&["check"]).ok();
            let (turn, mut ask) =
                (Turn::run(|url| run(&world, url), reads(&world, 100)), mcp(&world));
            assert_eq!(
                turn.last.tools().iter().filter(|name| name[1..].parse::<u32>().is_ok()).count(),
                count
            );
            [
                turn.first.into(),
                turn.step(),
                each(21, || assert_has(&ask("tools/list", json!({})), &format!("t{}", count - 1))),
            ]
        },
    );

    at_two_sizes(
        ["A reply of 10,000, 100,000 chunks, by `runtime run`", "The same, to a client by HTTP"],
        100_000,
        |count| {
            let chunks: Vec<Value> = (0..count)
                .map(|_| delta(json!({ "content": "word " })))
                .chain([finish("stop")])
                .collect();
            let (reply, world) = (stream(&chunks), World::new());
            let url = model::serve(move |_| reply.clone());
            let by_command = each(3, || {
                assert_eq!(
                    run(&world, &url).output().unwrap().stdout.trim_ascii().len(),
                    count * 5 - 1
                )
            });
            let (_live, api) = world.serve(&["web", "--base-url", &url, "--model", "mock"]);
            let by_http = || {
                let path = api.conversation();
                api.post(&format!("{path}/messages"), json!({ "text": "go" })).expect(202);
                let events = api.get(&format!("{path}/events")).until("assistant/message");
                assert_eq!(
                    events.last().unwrap()["data"]["content"].as_str().unwrap().len(),
                    count * 5
                );
            };
            [by_command, each(3, by_http)]
        },
    );

    at_two_sizes(
        ["A command that prints 100 MB, 1 GB", "Its peak memory"],
        1_000_000_000,
        |bytes| {
            let (world, command) = (World::new(), format!("yes | head -c {bytes}; echo the end"));
            let turn = Turn::run(
                |url| run(&world, url),
                vec![calls(&[("bash", json!({ "command": command }))])],
            );
            assert_has(&turn.last.last(), "the end");
            [turn.step(), turn.peak]
        },
    );
}

pub fn logs() {
    let works = [
        "A log of 10 MB, 100 MB: resumed, to the first request",
        "Its peak memory",
        "Listed",
        "Shown",
        "Forked",
        "Followed from its start by HTTP",
    ];
    at_two_sizes(works, 100_000_000, |bytes| {
        // A real turn, over and over, with a summary after each.
        let (world, mut text) = (World::new(), String::new());
        let replies = reads(&world, 20);
        Turn::run(|url| run(&world, url), replies);
        let (id, mut turn, mut seq) = (world.id(), world.log(), 0..);
        turn.push(json!({ "seq": 0, "type": "compaction/summary", "time": 0, "data": { "count": 42, "content": "So far." } }));
        while text.len() < bytes {
            for event in &mut turn {
                event["seq"] = seq.next().into();
                text += &format!("{event}\n");
            }
            turn.last_mut().unwrap()["data"]["count"] = 43.into();
        }
        let file = &world.logs()[0];
        fs::write(
            file,
            format!("{}\n{text}", fs::read_to_string(file).unwrap().lines().next().unwrap()),
        )
        .unwrap();
        fs::File::open(file).unwrap().sync_all().unwrap();

        let resume = |url: &str| {
            let mut command = run(&world, url);
            command.args(["--resume", &id]);
            command
        };
        let resumed = Turn::run(resume, Vec::new());
        assert_eq!(resumed.last.contents(), ["So far.", "go"]);
        let command = |args: &[&str]| {
            each(1, || {
                assert!(world.command(args).stdout(Stdio::null()).status().unwrap().success())
            })
        };
        let (listed, shown) = (command(&["sessions", "list"]), command(&["sessions", "show", &id]));
        let forked = command(&["sessions", "fork", &id]);
        let ((_live, api), last) = (world.serve(&["web"]), seq.next());
        let began = Instant::now();
        api.get(&format!("conversations/{id}/events")).find(|event| event.id == last).unwrap();
        [resumed.first.into(), resumed.peak, listed, shown, forked, began.elapsed().into()]
    });
}
