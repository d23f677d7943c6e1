//! The kernel's laws, over random graphs, edits, failures and schedules. A failure names its seed.

use std::collections::BTreeMap;

use fastrand::Rng;
use tokio::{task::yield_now, time::timeout};

use super::*;

const SEEDS: u64 = 150;
const SERVICES: usize = 5;

/// An entry, as something that can be edited.
#[derive(Clone)]
struct Row {
    id: String,
    imports: Vec<String>,
    optional: Vec<String>,
    exports: String,
    isolate: BTreeMap<String, String>,
    revision: u8,
    config: u8,
    fails: bool,
}

/// Entry `n` provides service `n`, wraps it, or only consumes. It imports no higher service, so
/// there is no cycle and no second provider.
fn row(rng: &mut Rng, n: usize, may_fail: bool) -> Row {
    let (own, role) = (n % SERVICES, n / SERVICES);
    let name = |service: usize| format!("s{service}");
    let mut imports: Vec<String> = (0..own).filter(|_| rng.u8(..3) == 0).map(name).collect();
    let optional = imports.iter().filter(|_| rng.u8(..4) == 0).cloned().collect();
    imports.extend((role == 1).then(|| name(own)));
    Row {
        id: format!("e{n}"),
        imports,
        optional,
        exports: if role < 2 { name(own) } else { String::new() },
        isolate: (0..SERVICES)
            .filter(|_| rng.u8(..12) == 0)
            .map(|service| (name(service), "apart".into()))
            .collect(),
        revision: rng.u8(..3),
        config: rng.u8(..3),
        // A wrapper that is down takes its service down, which is not as if it were absent.
        fails: may_fail && role != 1 && rng.u8(..5) == 0,
    }
}

fn edit(rng: &mut Rng, rows: &mut Vec<Row>, may_fail: bool) {
    let n = rng.usize(..3 * SERVICES);
    let new = row(rng, n, may_fail);
    match (rows.iter().position(|row| row.id == new.id), rng.u8(..6)) {
        (None, _) => rows.insert(rng.usize(..=rows.len()), new),
        (Some(at), 0) => drop(rows.remove(at)),
        (Some(_), 1) => rng.shuffle(rows),
        (Some(at), 2) => rows[at].config = new.config,
        (Some(at), 3) => rows[at].isolate = new.isolate,
        (Some(at), _) => rows[at] = new,
    }
}

#[derive(Clone)]
struct Run {
    kernel: Kernel,
    /// The lives that have started and have not been undone.
    lives: Arc<Mutex<Vec<Scope>>>,
    broken: Arc<Mutex<Vec<String>>>,
    rng: Arc<Mutex<Rng>>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (kernel, lives, broken) = Default::default();
        Self { kernel, lives, broken, rng: Arc::new(Rng::with_seed(seed).into()) }
    }

    /// Lets other tasks run for a random while.
    async fn dawdle(&self) {
        let turns = self.rng.lock().u8(..4).pow(2);
        for _ in 0..turns {
            yield_now().await;
        }
    }

    async fn live(self, scope: Scope, fails: bool) -> Result<()> {
        self.dawdle().await;
        let (run, ending) = (self.clone(), scope.clone());
        scope.effect("life", move || run.end(&ending))?;
        self.begin(&scope);
        scope.on(
            "news",
            &callback(&scope, async |_, _, _| Ok("null".into())),
            ListenOptions::default(),
        )?;
        self.dawdle().await;
        let run = self.clone();
        let slow = move |_, _, _| {
            let run = run.clone();
            async move {
                run.dawdle().await;
                Ok("null".into())
            }
        };
        scope.defer("cleanup", callback(&scope, slow))?;
        // One of the three configs is never taken in place.
        scope.on_config(callback(&scope, async |_, config, _| {
            if &*config == "0" { Err(Error::Cancelled) } else { Ok(config) }
        }))?;
        if fails { Err(Error::Failed("on purpose".into())) } else { Ok(()) }
    }

    fn begin(&self, scope: &Scope) {
        let mut lives = self.lives.lock();
        if lives.iter().any(|other| other.id() == scope.id()) {
            self.broken.lock().push(format!("{} has two lives at once", scope.id()));
        }
        if !scope.providers().iter().flatten().all(|provider| lives.contains(provider)) {
            self.broken.lock().push(format!("{} began outside a provider's life", scope.id()));
        }
        lives.push(scope.clone());
    }

    fn end(&self, scope: &Scope) {
        let mut lives = self.lives.lock();
        lives.retain(|other| other != scope);
        if lives.iter().any(|other| other.providers().contains(&Some(scope.clone()))) {
            self.broken.lock().push(format!("{} ended before a consumer", scope.id()));
        }
    }

    async fn apply(&self, rows: &[Row]) {
        let spec = |row: &Row| {
            let (run, fails) = (self.clone(), row.fails);
            let mut spec = World::default().spec(&row.id, &row.imports.join(" "), &row.exports);
            spec.plugin = Arc::new(Closure(move |scope| run.clone().live(scope, fails).boxed()));
            let identity = format!("{:?}", (row.revision, fails, &row.imports, &row.optional));
            spec.revision = <sha2::Sha256 as sha2::Digest>::digest(identity).into();
            (spec.optional, spec.isolate) = (row.optional.clone(), row.isolate.clone());
            spec.config = row.config.to_string().into();
            Arc::new(spec)
        };
        self.kernel.apply(rows.iter().map(spec).collect(), DRAIN).await.unwrap();
    }

    /// All that can be seen of the running plugins, once the tree has settled.
    async fn outcome(&self) -> Vec<String> {
        timeout(DRAIN, self.kernel.settled()).await.expect("law 4: the tree settles");
        assert_eq!(
            *self.broken.lock(),
            [""; 0],
            "law 3: a consumer lives inside its provider's life"
        );
        let (active, down): (Vec<_>, Vec<_>) =
            self.kernel.graph().into_iter().partition(|n| n.status.state == State::Active);
        assert!(
            down.iter().all(|node| node.effects.is_empty() && node.listeners.is_empty()),
            "law 2: {down:?}"
        );
        let lives = self.lives.lock();
        assert_eq!(lives.len(), active.len(), "law 2: nothing is left of a life that has ended");
        let describe = |node: Node| {
            let scope = lives.iter().find(|scope| *scope.id() == node.status.id).unwrap();
            let bound: Vec<_> =
                scope.providers().iter().map(|provider| provider.as_ref().map(Scope::id)).collect();
            format!(
                "{} {} {bound:?} {:?} {:?}",
                node.status.id,
                scope.config(),
                node.listeners,
                node.effects
            )
        };
        active.into_iter().map(describe).collect()
    }
}

/// Edits a tree without waiting for it, and compares where it ends with a fresh start.
async fn history(seed: u64, with_failures: bool) -> usize {
    let (mut rng, run) = (Rng::with_seed(seed), Run::new(seed));
    let mut rows: Vec<Row> = (0..SERVICES).map(|n| row(&mut rng, n, with_failures)).collect();
    let mut crashes = if with_failures { 1 } else { 0 };
    for _ in 0..30 {
        edit(&mut rng, &mut rows, with_failures);
        run.apply(&rows).await;
        run.dawdle().await;
        let victim = rng
            .choice(run.kernel.statuses())
            .and_then(|s| run.kernel.0.tree.lock().active(&s.id).cloned());
        if let Some(victim) = victim.filter(|_| crashes > 0 && rng.u8(..8) == 0) {
            victim.crash(Error::Failed("on purpose".into()));
            crashes -= 1;
        }
    }
    let (outcome, fresh) = (run.outcome().await, Run::new(!seed));
    rows.retain(|row| !row.fails);
    fresh.apply(&rows).await;
    assert_eq!(outcome, fresh.outcome().await, "seed {seed}");
    run.kernel.shutdown().await;
    assert!(run.outcome().await.is_empty() && !run.kernel.0.bus.is_heard("news"), "seed {seed}");
    outcome.len()
}

async fn histories(with_failures: bool) {
    let mut running = 0;
    for seed in 0..SEEDS {
        running += tokio::spawn(history(seed, with_failures))
            .await
            .unwrap_or_else(|_| panic!("seed {seed}"));
    }
    assert!(running as u64 > 4 * SEEDS, "the trees are mostly pending, and so test little");
}

#[tokio::test]
async fn any_history_settles_to_a_fresh_start_of_its_last_config() {
    histories(false).await;
}

#[tokio::test]
async fn a_plugin_that_failed_or_crashed_leaves_no_trace() {
    histories(true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_laws_hold_across_threads() {
    histories(true).await;
}
