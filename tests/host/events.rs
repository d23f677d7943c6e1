//! The four ways to dispatch, between real components.

use crate::support::*;

/// Probes called `a`, `b` and so on, which may do anything with `t/*`, and listen to `t/e` with these acts.
fn listening(listeners: &[Value]) -> World {
    let grants = json!({ "listen": ["t/*"], "guard": ["t/*"], "dispatch": ["t/*"] });
    let entries = listeners
        .iter()
        .zip('a'..)
        .map(|(acts, id)| probe(&id.to_string(), grants.clone(), json!([{ "on": ["t/e", acts] }])));
    entries.fold(World::new(), World::insert)
}

#[test]
fn emit_reaches_each_listener_in_order_whatever_the_others_do() {
    let world =
        listening(&[json!([{ "fail": "no" }]), json!([{ "sleep": 5 }, { "log": "$input" }])]);
    let emits: Vec<Value> = (1..=3).map(|n| json!({ "emit": ["t/e", n] })).collect();
    let ended = world.call("a", json!({ "acts": emits })).ok();
    assert_eq!(ended.plugin_logs(), ["[b] 1", "[b] 2", "[b] 3"]);
    assert_has(&ended.stderr, "[a] the listener on `t/e` failed: no");
}

#[test]
fn parallel_waits_for_all_and_reports_every_failure() {
    let world = listening(&[
        json!([{ "sleep": 20 }, { "fail": "slow" }]),
        json!([]),
        json!([{ "fail": "quick" }]),
    ]);
    assert_eq!(world.acts("b", json!([{ "parallel": ["t/e", null] }])), json!([["slow", "quick"]]));
}

#[test]
fn serial_stops_at_the_first_answer() {
    let world =
        listening(&[json!([]), json!([{ "say": false }]), json!([{ "fail": "never asked" }])]);
    assert_eq!(
        world.acts("a", json!([{ "serial": ["t/e", 0] }, { "serial": ["t/other", 0] }])),
        json!([false, null])
    );
}

#[test]
fn a_waterfall_passes_its_payload_down_and_can_be_cut_short() {
    let run = |listeners: &[Value]| {
        listening(listeners).acts("a", json!([{ "waterfall": ["t/e", "start"] }]))
    };
    assert_eq!(
        run(&[json!([{ "next": "changed" }]), json!([{ "next": null }])]),
        json!(["changed"])
    );
    assert_eq!(
        run(&[json!([{ "next": null }]), json!([{ "say": "cut" }]), json!([{ "fail": "never" }])]),
        json!(["cut"])
    );
}

#[test]
fn a_call_can_come_back_into_its_caller_and_keeps_its_context() {
    let world = listening(&[json!([{ "next": null }]), json!([{ "serial": ["t/back", null] }])]);
    let back = json!({ "on": ["t/back", [{ "within": ["inner", ["chain", "realm"]] }]] });
    let acts =
        json!([back, "realm", { "within": ["outer", [{ "waterfall": ["t/e", 0] }, "realm"]] }]);
    assert_eq!(
        world.acts("a", acts),
        json!([null, "", [["cli>tools>a>b>a", "outer>inner"], "outer"]])
    );
}

#[test]
fn a_tool_runs_in_the_realm_of_its_conversation() {
    let world = listening(&[json!([])]).calling(&[("a", json!({ "acts": ["chain", "realm"] }))]);
    let result = world.results().remove(0);
    let id = world.logs()[0].file_stem().unwrap().to_str().unwrap().to_owned();
    assert_eq!(result, json!(["cli>agents>loop>tools>a", id]).to_string());
}
