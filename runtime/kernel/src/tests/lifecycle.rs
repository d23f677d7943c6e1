//! Wiring, starting, stopping and effects.

use super::*;

#[tokio::test]
async fn a_consumer_lives_inside_its_providers_life() {
    let w = World::default();
    let consumers = || [w.spec("top", "b", ""), w.spec("mid", "a", "b")];
    w.apply(consumers()).await;
    assert_eq!(w.notes(), "");
    assert_eq!(w.kernel.status("mid").unwrap().reason.unwrap(), "no entry provides `a`");

    w.apply(consumers().into_iter().chain([w.spec("base", "", "a")])).await;
    assert_eq!(w.notes(), "+base +mid +top");
    w.apply([w.spec("base", "", "a")].into_iter().chain(consumers())).await;
    assert_eq!(w.notes(), "", "reordering restarts nothing");
    w.apply(consumers().into_iter().chain([Spec { revision: [1; 32], ..w.spec("base", "", "a") }]))
        .await;
    assert_eq!(w.notes(), "-top -mid -base +base +mid +top");
    w.apply(consumers()).await;
    assert_eq!(w.notes(), "-top -mid -base");
}

#[tokio::test]
async fn a_long_chain_comes_up_and_goes_down() {
    let w = World::default();
    let link = |n: usize| {
        w.spec(
            &n.to_string(),
            &if n == 0 { String::new() } else { (n - 1).to_string() },
            &n.to_string(),
        )
    };
    w.apply((0..5000).rev().map(link)).await;
    w.kernel.shutdown().await;
    let expected =
        (0..5000).map(|n| format!("+{n}")).chain((0..5000).rev().map(|n| format!("-{n}")));
    assert_eq!(w.notes(), expected.collect::<Vec<_>>().join(" "));
}

#[tokio::test]
async fn effects_are_undone_newest_first_and_once() {
    let w = World::default();
    w.apply([w.spec("a", "", "")]).await;
    let scope = w.scope("a");
    let noting = |note: &'static str| {
        let w = w.clone();
        scope.effect(note, move || w.note(note))
    };
    let (_, early) = (noting("first").unwrap(), noting("early").unwrap());
    scope
        .defer("fails", callback(&scope, async |_, _, _| Err(Error::Failed("no".into()))))
        .unwrap();
    noting("last").unwrap();
    early.dispose(&w.call("a")).await;
    w.apply([]).await;
    assert_eq!(w.notes(), "+a early last first -a");
    assert!(matches!(noting("late"), Err(Error::Unavailable(_))));
}

#[tokio::test]
async fn a_failed_start_is_undone_and_waits_for_a_change() {
    let w = World::default();
    let failing = || {
        let mut spec = w.spec("a", "base", "");
        let inner = spec.plugin.clone();
        spec.plugin = Arc::new(Closure(move |scope: Scope| {
            let inner = inner.clone();
            async move { inner.start(scope.begin()?.clone()).await.and(Err(Error::Failed("no".into()))) }.boxed()
        }));
        spec
    };
    w.apply([failing(), w.spec("base", "", "base")]).await;
    w.apply([failing(), w.spec("base", "", "base")]).await;
    assert_eq!(
        (w.notes().as_str(), w.kernel.status("a").unwrap().state),
        ("+base +a -a", State::Failed)
    );
    w.apply([failing(), Spec { revision: [1; 32], ..w.spec("base", "", "base") }]).await;
    assert_eq!(w.notes(), "-base +base +a -a");
}

#[tokio::test]
async fn state_is_kept_across_lives_of_the_same_plugin_only() {
    let w = World::default();
    w.apply([w.spec("a", "", "")]).await;
    w.scope("a").keep("1".into());
    w.scope("a").crash(Error::Failed("trap".into()));
    w.kernel.settled().await;
    assert_eq!((w.notes().as_str(), w.scope("a").kept().as_deref()), ("+a -a +a", Some("1")));
    w.apply([Spec { name: "other".into(), revision: [1; 32], ..w.spec("a", "", "") }]).await;
    assert_eq!(w.scope("a").kept(), None);
}

#[tokio::test]
async fn a_reload_waits_for_calls_in_flight_and_cancels_them_at_its_deadline() {
    let w = World::default();
    let tree = |revision| {
        [Spec { revision: [revision; 32], ..w.spec("base", "", "a") }, w.spec("top", "a", "")]
    };
    w.apply(tree(0)).await;
    let (call, old) = (w.call("top"), w.scope("top"));
    tokio::join!(w.apply(tree(1)), async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert!(old.hold().is_none() && !call.is_cancelled());
        w.note("done");
        drop(call);
    });
    assert_eq!(w.notes(), "+base +top done -top -base +base +top");

    let call = w.call("top");
    let hung = async move { call.cancellable(std::future::pending::<()>()).await };
    let (outcome, _) =
        tokio::join!(hung, w.kernel.apply(tree(2).map(Arc::new).into(), Duration::ZERO));
    assert_eq!(outcome, Err(Error::Cancelled));
}

#[test]
fn conflicts_name_the_entries() {
    let w = World::default();
    assert!(
        conflict([w.spec("a", "", "s"), w.spec("b", "", "s")])
            .starts_with("`a` and `b` both provide `s`")
    );
    assert!(
        conflict([w.spec("x", "a", ""), w.spec("a", "b", "a"), w.spec("b", "a", "b")])
            .contains(": a → b → a.")
    );

    let at = |version: &str, signature: &str| {
        let functions = Arc::new([("f".into(), signature.into())].into());
        vec![Interface {
            name: "s".into(),
            version: version.parse().ok(),
            functions,
            ..Interface::default()
        }]
    };
    let pair = |imports, exports| {
        [Spec { imports, ..w.spec("a", "", "") }, Spec { exports, ..w.spec("b", "", "") }]
    };
    assert!(check(pair(at("1.0.0", "func()"), at("1.4.2", "func()")).map(Arc::new).into()).is_ok());
    assert!(
        conflict(pair(at("0.1.0", ""), at("0.2.0", "")))
            .starts_with("`a` imports `s@0.1`, but `b` provides `s@0.2`")
    );
    assert!(
        conflict(pair(at("1.0.0", "func()"), at("1.0.0", "func(x: u8)")))
            .starts_with("`a` and `b` disagree on `f`")
    );
}

#[test]
fn wrappers_stack_in_file_order() {
    let w = World::default();
    let specs = [
        w.spec("outer", "s", "s"),
        w.spec("base", "", "s"),
        w.spec("user", "s", ""),
        w.spec("inner", "s", "s"),
    ];
    let providers = check(specs.map(Arc::new).into()).unwrap();
    let providers: Vec<_> =
        providers.iter().map(|bound| bound.first().and_then(Option::as_deref)).collect();
    assert_eq!(providers, [Some("inner"), None, Some("outer"), Some("base")]);
}

#[tokio::test]
async fn a_cycle_through_two_frozen_plugins_is_refused_by_name() {
    let w = World::default();
    w.apply([w.spec("a", "", ""), w.spec("b", "", "")]).await;
    let (a, b) = (w.scope("a"), w.scope("b"));
    let (from_a, from_b) = (a.ask(None, Wait::Frozen).unwrap(), b.ask(None, Wait::Frozen).unwrap());
    let _queued = from_a.enter(&b).unwrap();
    let error = from_b.enter(&a).err().unwrap().to_string();
    assert_eq!(error, "deadlock: `a` is blocked in a call and cannot be re-entered (a → b → a)");
    drop(from_a);
    assert!(from_b.enter(&a).is_ok());
}

#[tokio::test]
async fn an_optional_provider_is_waited_for_done_without_and_taken_when_it_comes() {
    let w = World::default();
    let user = || Spec { optional: vec!["s".into()], ..w.spec("user", "s", "") };
    w.apply([user(), w.spec("base", "missing", "s")]).await;
    assert_eq!((w.notes().as_str(), w.scope("user").providers()[0].is_some()), ("+user", false));
    w.apply([user(), w.spec("base", "missing", "s"), w.spec("m", "", "missing")]).await;
    assert_eq!(w.notes(), "+m +base -user +user");
    w.apply([user(), Spec { revision: [1; 32], ..w.spec("base", "", "s") }]).await;
    assert_eq!(w.notes().replace(" -m", ""), "-user -base +base +user");
}

#[tokio::test]
async fn edits_during_a_start_coalesce_and_the_last_is_not_lost() {
    let (w, go) = (World::default(), Arc::new(tokio::sync::Semaphore::new(0)));
    for config in ["1", "2", "3"] {
        let (world, go) = (w.clone(), go.clone());
        let start = move |scope: Scope| {
            world.note(scope.config().to_string());
            let go = go.clone();
            async move { go.acquire().await.map(drop).map_err(|_| Error::Cancelled) }.boxed()
        };
        let spec =
            Spec { config: config.into(), plugin: Arc::new(Closure(start)), ..w.spec("a", "", "") };
        w.kernel.apply(vec![spec.into()], Duration::ZERO).await.unwrap();
        tokio::task::yield_now().await;
    }
    go.add_permits(1);
    w.kernel.settled().await;
    assert_eq!((w.notes().as_str(), &*w.scope("a").config()), ("1 3", "3"));
}

#[tokio::test]
async fn a_start_that_hangs_holds_up_only_its_dependents_and_not_the_shutdown() {
    let w = World::default();
    let hung = Spec {
        plugin: Arc::new(Closure(|_| std::future::pending().boxed())),
        ..w.spec("hung", "", "s")
    };
    w.kernel
        .apply([hung, w.spec("user", "s", ""), w.spec("other", "", "")].map(Arc::new).into(), DRAIN)
        .await
        .unwrap();
    w.kernel.until(|tree| tree.active("other").map(drop)).await;
    w.kernel.shutdown().await;
    assert_eq!(w.notes(), "+other -other");
}

#[tokio::test]
async fn an_effect_is_not_lost_by_a_dispose_that_is_nested_too_deep() {
    let w = World::default();
    w.apply([w.spec("a", "", "")]).await;
    let (scope, world) = (w.scope("a"), w.clone());
    let cleanup = callback(&scope, move |_, input, _| {
        world.note("cleaned");
        async { Ok(input) }
    });
    let effect = scope.defer("cleanup", cleanup).unwrap();
    let nested: Vec<_> =
        std::iter::successors(Some(w.call("a")), |call| call.enter(&scope).ok()).collect();
    effect.dispose(nested.last().unwrap()).await;
    drop(nested);
    w.apply([]).await;
    assert_eq!(w.notes(), "+a cleaned -a");
}
