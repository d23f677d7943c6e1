//! The `http` grant, through `cordis:host/http` and through WASI. Every address here is a server of
//! the test's own; the rules for other addresses are unit tests beside the code.

use std::io::Write;

use crate::support::{server::*, *};

const KEY: &str = "key-0123456789abcdef";

/// Answers `/v1/to/URL` with a redirect there, and anything else with the request's own head.
fn site() -> Server {
    Server::start(|_, request, stream| match request.path().strip_prefix("/v1/to/") {
        Some(url) => send(stream, &response(302, &format!("location: {url}\r\n"), "")),
        None => send(stream, &response(200, "", &request.head)),
    })
}

fn granted(http: Value) -> World {
    let wasi = json!({ "name": plugin("wasi-probe"), "grants": { "http": http } });
    World::new().env("KEY", KEY).insert(probe("p", json!({ "http": http }), json!([]))).insert(wasi)
}

/// The request through each of the two interfaces.
fn get(world: &World, server: &Server, path: &str) -> [Ended; 2] {
    let host = format!("127.0.0.1:{}", server.port);
    [
        world.call("p", json!({ "acts": [{ "get": server.url(path) }] })),
        world.call("wasi", json!({ "act": { "get": [host, path] } })),
    ]
}

#[test]
fn a_request_and_each_of_its_redirects_must_be_granted() {
    let (ours, other) = (site(), site());
    let world = granted(json!([{ "url": ours.url("/v1") }]));
    for ended in get(&world, &ours, "/v1/to//v1/page") {
        assert_has(&ended.ok().stdout, "GET /v1/page ");
    }
    let away = format!("/v1/to/{}", other.url("/v1"));
    for (server, path) in [
        (&other, "/v1"),
        (&ours, "/admin"),
        (&ours, "/v1/../admin"),
        (&ours, "/v1/to//admin"),
        (&ours, &away),
    ] {
        for ended in get(&world, server, path) {
            ended.fails_with(&["may not request"]);
        }
    }
    assert!(
        other.requests().is_empty()
            && ours.requests().iter().all(|request| request.path().starts_with("/v1/"))
    );
}

#[test]
fn a_credential_goes_to_its_own_origin_only_and_never_comes_back() {
    let (ours, other) = (site(), site());
    let world =
        granted(json!([{ "url": ours.url(""), "bearerEnv": "KEY" }, { "url": other.url("") }]));
    for ended in get(&world, &ours, "/echo") {
        assert_has(&ended.ok().stdout, "authorization: Bearer [redacted]");
    }
    assert_has(&ours.request(0).head, KEY);
    for ended in get(&world, &ours, &format!("/v1/to/{}", other.url("/"))) {
        assert_lacks(&ended.ok().stdout, "authorization");
    }
    granted(json!([{ "url": "*", "bearerEnv": "KEY" }]))
        .run(&["check"])
        .fails_with(&["`*` cannot have `bearerEnv`"]);
}

#[test]
fn fetch_reaches_this_machine_only_with_a_grant_that_names_it() {
    let server = site();
    for host in ["127.0.0.1", "localhost", "2130706433"] {
        let url = format!("http://{host}:{}/", server.port);
        World::new().call("fetch", json!({ "url": url })).fails_with(&["`fetch` may not request"]);
    }
    assert!(server.requests().is_empty());
    let world = World::new()
        .patch(json!({ "id": "fetch", "grants": { "http": [{ "url": server.url("") }] } }));
    let shown = world
        .call("fetch", json!({ "url": server.url("/x"), "method": "put", "body": "{}" }))
        .ok()
        .stdout;
    assert!(
        shown.starts_with("200\nPUT /x ") && shown.contains("content-type: application/json"),
        "{shown}"
    );
    assert_eq!(server.request(0).body, "{}");
    world
        .call("fetch", json!({ "url": "file:///etc/hostname" }))
        .fails_with(&["not a plain http or https request"]);
}

#[test]
fn endless_bodies_and_redirects_are_cut_off() {
    let server = Server::start(|_, request, stream| {
        if request.path() == "/round" {
            return send(stream, &response(307, "location: /round\r\n", ""));
        }
        send(stream, &response(200, "", ""));
        let _ = (0..300).try_for_each(|_| stream.write_all(&vec![b'x'; 1 << 20]));
    });
    let http = json!([{ "url": server.url("") }]);
    let world = granted(http.clone()).patch(json!({ "id": "fetch", "grants": { "http": http } }));
    // Copying this much in an unoptimised build can take as long as the default CPU limit.
    let world = world.patch(json!({ "id": "p", "limits": { "cpu": "1m" } }));
    world
        .call("p", json!({ "acts": [{ "get": server.url("/") }] }))
        .fails_with(&["is over 256 MiB"]);
    assert!(
        world
            .call("fetch", json!({ "url": server.url("/") }))
            .ok()
            .stdout
            .ends_with("x\n[cut after 1000000 bytes]\n")
    );
    world
        .call("fetch", json!({ "url": server.url("/round") }))
        .fails_with(&["redirects more than 10 times"]);
}
