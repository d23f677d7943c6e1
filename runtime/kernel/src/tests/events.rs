//! Dispatching.

use super::*;

#[tokio::test]
async fn listeners_run_by_priority_then_by_place_in_the_file() {
    let w = World::default();
    w.apply([w.guard("a", ""), w.guard("b", ""), w.guard("c", "")]).await;
    w.listen("b", "gate", ListenOptions::default());
    w.listen("a", "gate", ListenOptions::default());
    w.listen("c", "gate", ListenOptions { priority: 1, once: true, realm: None });
    w.listen(
        "c",
        "gate",
        ListenOptions { realm: Some("other".into()), ..ListenOptions::default() },
    );
    w.notes();
    assert_eq!(&*w.call("a").waterfall("gate", ">".into(), None, false).await.unwrap(), ">cab");
    assert_eq!(w.notes(), "c:> a:>c b:>ca");
    let elsewhere = w.scope("a").ask_in(Some("other"), None, Wait::Working).unwrap();
    assert_eq!(&*elsewhere.waterfall("gate", ">".into(), None, true).await.unwrap(), ">");
    assert_eq!(w.notes(), "a:> b:> c:>");
}

#[tokio::test]
async fn an_awaited_dispatch_does_not_overtake_emits() {
    let w = World::default();
    w.apply([w.spec("a", "", ""), w.spec("b", "", "")]).await;
    w.listen("b", "news", ListenOptions::default());
    w.notes();
    // More than a queue holds, so that `emit` has to wait for room.
    for n in 0..3000 {
        w.call("a").emit("news", n.to_string().into()).await.unwrap();
    }
    w.call("a").parallel("news", "3000".into()).await.unwrap();
    assert_eq!(w.notes(), (0..=3000).map(|n| format!("b:{n}")).collect::<Vec<_>>().join(" "));
}

#[tokio::test]
async fn next_works_once_and_not_after_its_listener_has_returned() {
    let w = World::default();
    w.apply([w.guard("a", "")]).await;
    let (scope, saved) = (w.scope("a"), Arc::new(Mutex::new(None)));
    let slot = saved.clone();
    let listener = callback(&scope, move |call, input, next| {
        let next = slot.lock().insert(next.unwrap()).clone();
        async move {
            if &*input == "twice" {
                next.call(&call, input.clone(), None).await.unwrap();
                return next.call(&call, input, None).await;
            }
            Ok(input)
        }
    });
    scope.on("gate", &listener, ListenOptions::default()).unwrap();
    assert!(w.call("a").waterfall("gate", "twice".into(), None, false).await.is_err());
    assert!(w.call("a").waterfall("gate", "never".into(), None, false).await.is_ok());
    let late: Callback = saved.lock().take().unwrap();
    assert!(late.call(&w.call("a"), "null".into(), None).await.is_err());
}

#[tokio::test]
async fn a_guard_that_is_down_fails_the_dispatch_unless_it_is_skippable() {
    let w = World::default();
    w.apply([w.spec("a", "", ""), w.guard("policy", "missing")]).await;
    let error = w.call("a").serial("gate", "1".into()).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "`policy` guards `gate` and is not running: no entry provides `missing`"
    );
    assert_eq!(w.call("a").emit("gate", "1".into()).await, Ok(()));

    w.apply([w.spec("a", "", ""), Spec { skippable: true, ..w.guard("policy", "missing") }]).await;
    assert_eq!(w.call("a").serial("gate", "1".into()).await, Ok(None));
}

#[tokio::test]
async fn a_dispatch_waits_for_a_guard_that_is_loading_but_not_for_itself() {
    let w = World::default();
    w.apply([w.spec("a", "", "")]).await;
    let (go, went_ahead) = (Arc::new(Notify::new()), Arc::new(AtomicBool::new(false)));
    let (gate, flag) = (go.clone(), went_ahead.clone());
    let plugin = Arc::new(Closure(move |scope: Scope| {
        let (gate, flag) = (gate.clone(), flag.clone());
        async move {
            flag.store(scope.begin()?.serial("gate", "1".into()).await.is_ok(), SeqCst);
            gate.notified().await;
            scope
                .on(
                    "gate",
                    &callback(&scope, async |_, _, _| Ok("vetted".into())),
                    ListenOptions::default(),
                )
                .map(drop)
        }
        .boxed()
    }));
    let specs = [w.spec("a", "", ""), Spec { plugin, ..w.guard("policy", "") }];
    w.kernel.apply(specs.map(Arc::new).into(), DRAIN).await.unwrap();
    let call = w.call("a");
    let (answer, ()) = tokio::join!(call.serial("gate", "1".into()), async { go.notify_one() });
    assert_eq!(answer.unwrap().as_deref(), Some("vetted"));
    assert!(went_ahead.load(SeqCst));
}

#[tokio::test]
async fn once_fires_once_under_overlapping_dispatches_which_each_keep_their_snapshot() {
    let w = World::default();
    w.apply([w.guard("a", ""), w.guard("b", "")]).await;
    w.listen("a", "gate", ListenOptions::default());
    w.listen("b", "gate", ListenOptions { once: true, ..ListenOptions::default() });
    w.notes();
    let call = w.call("a");
    let late = async { w.listen("b", "gate", ListenOptions::default()) };
    let (first, second, ()) = tokio::join!(biased; call.serial("gate", "1".into()), call.serial("gate", "2".into()), late);
    assert_eq!((first, second), (Ok(None), Ok(None)));
    assert_eq!(w.notes().matches("b:").count(), 1);
}

#[tokio::test]
async fn a_dispatch_that_a_listener_caused_goes_around_its_own_queue() {
    let w = World::default();
    w.apply([w.spec("a", "", "")]).await;
    let (scope, world) = (w.scope("a"), w.clone());
    let listener = callback(&scope, move |call, input, _| {
        let world = world.clone();
        async move {
            if &*input == "first" {
                call.parallel("news", "caused".into()).await.unwrap();
            }
            world.note(&*input);
            Ok("null".into())
        }
    });
    scope.on("news", &listener, ListenOptions::default()).unwrap();
    let call = w.call("a");
    call.emit("news", "first".into()).await.and(call.emit("news", "second".into()).await).unwrap();
    call.flush().await;
    assert_eq!(w.notes(), "+a caused first second");
}
