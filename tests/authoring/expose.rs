//! Any component as tools.

use wasm_encoder::{ComponentSection, CustomSection};
use wit_parser::{PackageMetadata, Resolve};

use crate::support::{server::*, *};

fn exposed(grants: Value) -> World {
    World::new().insert(
        json!({ "id": "f", "name": plugin("foreign"), "expose": "tools", "grants": grants }),
    )
}

#[test]
fn each_function_is_a_tool_with_its_schema_and_its_docs() {
    let (mut resolve, world) = (Resolve::default(), World::new());
    let package = resolve.push_file(format!("{ROOT}/tests/plugins/foreign/foreign.wit")).unwrap();
    let docs = PackageMetadata::extract(&resolve, package).encode().unwrap();
    let mut component = runtime::wasm::componentize(&std::fs::read(plugin("foreign")).unwrap())
        .unwrap()
        .into_owned();
    CustomSection { name: PackageMetadata::SECTION_NAME.into(), data: docs.into() }
        .append_to_component(&mut component);
    world.write("f.wasm", component);

    let listed = world.run(&["tool", "list", "--plugin", "f.wasm"]).ok();
    for part in [
        "read_file\n  Reads the start of a file.\n  {\"type\":\"object\",\"properties\":{\"path\":{\"type\":\"string\"}},\"required\":[\"path\"],",
        "echo\n  Gives back what it gets.\n",
        "\ngeometry_size\n  Calls `size` of the plugin `f`.\n",
        "\ntext_size\n",
        "\ncount\n",
    ] {
        assert_has(&listed.stdout, part);
    }
    assert_has(&listed.stderr, "warning: [f] `open` is not a tool: it has a resource");
    World::new()
        .insert(json!({ "name": plugin("foreign") }))
        .run(&["check"])
        .fails_with(&["`open` of `test:foreign/sessions` cannot be called between plugins"]);
}

#[test]
fn every_kind_of_value_goes_there_and_back_and_an_err_is_an_error() {
    let all = json!({
        "shape": { "circle": 0.1 }, "unit": "nautical-mile", "style": ["dashed"], "top_left": [-3, "é"],
        "bytes": [0, 255], "big": u64::MAX, "gaps": [true, null],
    });
    let with = |key: &str, value: Value| {
        let mut all = all.clone();
        all[key] = value;
        all
    };
    let world = exposed(json!({})).calling(&[
        ("echo", json!({ "all": all })),
        ("echo", json!({ "all": with("shape", json!("point")), "times": 0 })),
        ("echo", json!({ "all": with("bytes", json!([256])) })),
        ("echo", json!({ "all": with("big", json!(1e30)) })),
        ("crash", json!({})),
        ("text_size", json!({ "text": "é" })),
    ]);
    let results = world.results();
    assert_eq!(results[..2], [all.to_string(), "point".into()]);
    assert_has(&results[2], "invalid arguments for `echo`: all.bytes");
    assert_has(&results[3], "is out of range");
    assert_has(&results[4], "`f` trapped");
    assert_eq!(results[5], "2");
    assert_eq!(
        world.logged("tool/result", "isError"),
        ["false", "true", "true", "true", "true", "false"]
    );
}

#[test]
fn files_and_requests_work_under_the_entrys_grants_alone() {
    let site = Server::model(vec![response(204, "", "")]);
    let status = json!({ "authority": format!("127.0.0.1:{}", site.port) });
    let bare = exposed(json!({}));
    bare.call("read_file", json!({ "path": "note" })).fails_with(&["there is no folder"]);
    bare.call("http_status", status.clone()).fails_with(&["`f` may not request"]);
    assert!(site.requests().is_empty());

    let world = exposed(json!({ "fs": [{ "path": "work" }], "http": [{ "url": site.url("") }] }));
    world.write("note", "hello");
    assert_eq!(world.call("read_file", json!({ "path": "note" })).ok().stdout, "hello\n");
    assert_eq!(world.call("http_status", status).ok().stdout, "204\n");
}
