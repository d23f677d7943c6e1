//! Images on their way from a file to a model.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{server::*, *};

fn screenshot() -> Vec<u8> {
    fs::read(format!("{ROOT}/docs/page.png")).unwrap()
}

fn seeing(model: &Server, images: bool) -> World {
    let config = json!({ "baseUrl": model.url("/v1"), "model": "mock", "images": images });
    let world = World::new().asking(model).configure("llm", config);
    world.write("page.png", screenshot());
    world
}

/// The role of each message that has an image, with the image's file.
fn images(request: &Request) -> Vec<(String, Vec<u8>)> {
    let mut found = Vec::new();
    for message in request.messages() {
        for url in message["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|part| part["image_url"]["url"].as_str())
        {
            let file = BASE64_STANDARD.decode(url.strip_prefix("data:image/png;base64,").unwrap());
            found.push((message["role"].as_str().unwrap().into(), file.unwrap()));
        }
    }
    found
}

#[test]
fn an_attached_image_and_a_read_one_reach_the_model_and_are_stored_once() {
    let read =
        calls(&[("read", json!({ "file_path": "page.png" })), ("glob", json!({ "pattern": "*" }))]);
    let model = Server::model(vec![read, says("ok")]);
    let world = seeing(&model, true);
    world.run(&["run", "--attach", "page.png", "What is this?"]).ok();
    let sent = images(&model.request(1));
    assert!(
        sent.len() == 2
            && sent[0] == sent[1]
            && sent[0].0 == "user"
            && sent[0].1.starts_with(b"\x89PNG")
    );
    model.request(1).assert_paired();
    assert_eq!(fs::read_dir(world.path("../home/images/v1")).unwrap().count(), 1);
    assert!(fs::metadata(&world.logs()[0]).unwrap().len() < sent[0].1.len() as u64);

    world.run(&["run", "--continue", "And now?"]).ok();
    assert!(images(&model.request(2)) == sent);
}

#[test]
fn a_stored_image_of_version_1_is_sent_and_a_deleted_one_is_named() {
    let model = Server::model(vec![says("ok")]);
    let (world, stored) = (seeing(&model, true), include_bytes!("../fixtures/image-v1.png"));
    let file = "../home/images/v1/6c54d5b23a761aa92da26a45323650a806dee032e1670974e7d48bb0d3c2832a";
    world.write("../home/sessions/old.jsonl", include_str!("../fixtures/session-v1-blocks.jsonl"));
    world.write(file, stored);
    world.run(&["run", "--resume", "old", "Go on"]).ok();
    assert_eq!(images(&model.request(0)), [("user".into(), stored.to_vec())]);
    fs::remove_file(world.path(file)).unwrap();
    world.run(&["run", "--resume", "old", "Go on"]).ok();
    assert_has(&model.request(1).contents()[0], "because it is no longer stored");
}

#[test]
fn a_model_that_takes_no_images_is_told_what_it_missed() {
    let model = Server::model(vec![says("ok")]);
    let ended = seeing(&model, false).run(&["run", "--attach", "page.png", "What is this?"]).ok();
    assert_has(&ended.stderr, "images are left out");
    assert_has(
        &model.request(0).last(),
        "pixels was left out, because this model is not set up to take images",
    );
}

#[test]
fn an_image_that_the_server_refuses_does_not_end_the_conversation_for_good() {
    for (status, advice) in [(400, "use /compact"), (413, "fewer images")] {
        let model = Server::thinking(move |request| match images(request).is_empty() {
            true => says("ok"),
            false => response(status, "", r#"{"error":"Could not process image"}"#),
        });
        let world = seeing(&model, true);
        world.run(&["run", "--attach", "page.png", "What is this?"]).fails_with(&[advice]);
        world.run_with(&["serve", "--continue"], "/compact\nmore\n").ok();
        assert_eq!(world.logged("turn/end", "reason").last().unwrap(), "completed");
    }
}

#[test]
fn a_file_that_is_no_image_is_refused_before_anything_is_sent() {
    let model = Server::model(vec![says("ok")]);
    let world = seeing(&model, true);
    world.write("notes.txt", "text");
    world
        .run(&["run", "--attach", "notes.txt", "go"])
        .fails_with(&["cannot attach", "not a PNG, JPEG, GIF or WebP"]);
    world
        .without("images")
        .run(&["run", "--attach", "page.png", "go"])
        .fails_with(&["builtin:images"]);
    assert!(model.requests().is_empty());
}

#[test]
fn the_http_api_takes_an_image_with_a_message() {
    let model = Server::model(vec![says("ok")]);
    let world = seeing(&model, true);
    let (_live, api) = world.serve(&["web"]);
    let path = format!("{}/messages?wait=true", api.conversation());
    let send = |image: &str| api.post(&path, json!({ "text": "Look", "images": [image] }));
    assert_has(send("data:image/png").expect(400)["error"].as_str().unwrap(), "not in base64");
    assert_eq!(send(&BASE64_STANDARD.encode(screenshot())).expect(200)["answer"], "ok");
    assert_eq!(images(&model.request(0)).len(), 1);
}
