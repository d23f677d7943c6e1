//! The binary with the shipped config, beside DeepSeek Harness and ripgrep.

use std::{
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::{
    model::Turn,
    peers,
    report::{Figure, alone, beside, median, timed, under},
    support::{
        server::{Server, calls, delta, send, stream, wait_for_hangup},
        *,
    },
};

const HARNESS: &str = "DeepSeek Harness";

pub fn run(world: &World, url: &str) -> Command {
    world.command(&[
        "run",
        "--yes",
        "--max-steps",
        "10000",
        "--base-url",
        url,
        "--model",
        "mock",
        "go",
    ])
}

/// Writes `count` files of about 400 bytes, and returns a reply that reads each.
pub fn reads(world: &World, count: usize) -> Vec<String> {
    let read = |n| {
        let (name, line) = (format!("note{n}.txt"), |at| {
            format!("Line {at} of note {n}, with \"a quote\" in it.\n")
        });
        world.write(&name, (0..10).map(line).collect::<String>());
        calls(&[("read", json!({ "file_path": name }))]).replace(r#""c0""#, &format!(r#""c{n}""#))
    };
    (0..count).map(read).collect()
}

/// Ours and the peer's, in turns, so that both meet the same noise.
fn both(steps: usize, runs: usize) -> [Vec<Turn>; 2] {
    let (world, mut turns) = (World::new(), [Vec::new(), Vec::new()]);
    let replies = reads(&world, steps);
    // It sets its home up at its first start.
    Turn::run(|url| peers::harness(&world, url), Vec::new());
    for _ in 0..runs {
        turns[0].push(Turn::run(|url| run(&world, url), replies.clone()));
        turns[1].push(Turn::run(|url| peers::harness(&world, url), replies.clone()));
    }
    turns
        .iter()
        .flatten()
        .for_each(|turn| assert_eq!(turn.last.body.matches("Line 9 of note").count(), steps));
    turns
}

fn compare(work: &str, [ours, theirs]: &[Vec<Turn>; 2], figure: fn(&Turn) -> Figure, target: f64) {
    beside(
        work,
        median(ours.iter().map(figure)),
        &[(HARNESS, median(theirs.iter().map(figure)))],
        target,
    );
}

pub fn start() {
    let turns = both(1, 9);
    compare("Start to first request, warm cache", &turns, |turn| turn.first.into(), 30.);
    let cold = |world| Turn::run(|url| run(&world, url), Vec::new()).first;
    under(
        "The same, empty cache",
        median((0..3).map(|_| World::with_own_cache()).map(cold)),
        Figure::Seconds(3.),
    );
    compare("Peak memory, one step", &turns, |turn| turn.peak, 4.);
}

pub fn steps() {
    let turns = both(200, 3);
    compare("A step that reads a small file, median of 200", &turns, Turn::step, 10.);
    compare("Peak memory, 200 steps", &turns, |turn| turn.peak, 6.);
    let world = World::new();
    let file = fs::File::create(world.path("synced")).unwrap();
    let sync = |_| {
        timed(|| {
            std::io::Write::write_all(&mut &file, &[b'x'; 500])
                .and_then(|()| file.sync_data())
                .unwrap()
        })
    };
    alone("The two syncs in such a step, alone", Figure::from(median((0..400).map(sync)) * 2));
}

pub fn save() {
    let script = |n: usize| {
        format!(
            "export const apply = (ctx) => ctx.tools.register({{ name: 'v', description: '', execute: () => '{n}' }})"
        )
    };
    let world = World::new();
    world.init();
    world.write("v.js", script(0));
    let (_live, api) = world.serve(&["web", "cordis.yml", "--plugin", "v.js"]);
    let mut changes = api.get("changes");
    let mut applied = |message: &str| {
        let is_it = |save: &Value| save["applied"] == true && save["message"] == message;
        changes.find(|event| is_it(&event.data["save"])).unwrap();
    };
    // They take turns, as an event may repeat the last save's message.
    let save = |n: usize| {
        thread::sleep(Duration::from_millis(50));
        let script = timed(|| (world.write("v.js", script(n)), applied("reloaded v")).1);
        assert_eq!(api.post("tools/v", json!({})).expect(200)["content"], n.to_string());
        let (from, to) = match n {
            1 => ("builtin:prompt\n", "builtin:prompt\n  config:\n    persona: x\n"),
            _ => ("    persona: ", "    persona: x"),
        };
        (script, timed(|| (world.edit("cordis.yml", from, to), applied("reloaded prompt")).1))
    };
    let (scripts, configs): (Vec<_>, Vec<_>) = (1..=15).map(save).unzip();
    under("Save of a script, to live", median(scripts), Figure::Seconds(0.1));
    under(
        "Save of `cordis.yml` that changes the persona, to live",
        median(configs),
        Figure::Seconds(0.1),
    );
}

pub fn grep() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    for n in 0..20_000 {
        let mut line = |_| {
            (0..random.usize(10..70)).map(|_| random.lowercase()).chain(['\n']).collect::<String>()
        };
        let text: String = (0..100).map(&mut line).collect();
        world.write(
            &format!("d{}/e{}/f{n}.rs", n % 20, n % 500),
            text + if n % 200 == 0 { "fn needle_7()\n" } else { "" },
        );
    }
    let time = |command: &mut Command| {
        timed(|| {
            assert_eq!(
                String::from_utf8(command.output().unwrap().stdout)
                    .unwrap()
                    .matches("fn needle_7")
                    .count(),
                100
            )
        })
    };
    let mut ours = world.command(&["tool", "call", "grep", r#"{"pattern": "needle_\\d+"}"#]);
    let mut theirs = Command::new(peers::installed("node/bin/rg"));
    theirs.args(["--line-number", r"needle_\d+", "."]).current_dir(world.path("."));
    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..9).map(|_| (time(&mut ours), time(&mut theirs))).unzip();
    beside(
        "`grep` in 20,000 files, as a whole command",
        median(ours),
        &[("ripgrep", median(theirs).into())],
        0.5,
    );
}

/// What it does when it is left alone, and how soon it stops when it is told to.
pub fn rest() {
    let model = Server::start(|_, _, out| {
        (send(out, &stream(&[delta(json!({ "content": "so far" }))])), wait_for_hangup(out)).1
    });
    let world = World::new().asking(&model);
    let (live, api) = world.serve(&["web"]);
    api.get("health").expect(200);
    let used = || {
        let threads = fs::read_dir(format!("/proc/{}/task", live.id())).unwrap().flatten();
        let ran = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .unwrap()
                .split(' ')
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        };
        Duration::from_nanos(threads.map(ran).sum())
    };
    // Its spare threads and timers have gone by then.
    thread::sleep(Duration::from_secs(12));
    let before = used();
    thread::sleep(Duration::from_secs(5));
    under("CPU of an idle server in 5 s", used() - before, Figure::Seconds(0.001));

    let mut chat = world.on_terminal(&["serve"]);
    let cancel = |_| {
        chat.expect("you> ").type_in("go\r").expect("so far");
        let began = Instant::now();
        chat.signal(Signal::INT);
        chat.expect("cancelled");
        began.elapsed()
    };
    under(
        "Ctrl-C, to the turn closed on disk, worst of 20",
        (0..20).map(cancel).max().unwrap(),
        Figure::Seconds(0.1),
    );
    assert_eq!(world.logged("turn/end", "reason"), ["cancelled"; 20]);
}
