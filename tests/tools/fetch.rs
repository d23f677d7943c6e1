//! What `fetch` makes of a response's body.

use std::{io::Write, process::Command};

use crate::support::{server::*, *};

/// Serves each body with its headers, and returns what `fetch` shows of each after the status.
fn fetched(pages: &[(&str, &[u8])], raw: bool) -> Vec<String> {
    let bytes = |(headers, body): &(&str, &[u8])| {
        [response(200, &format!("{headers}\r\n"), "").as_bytes(), body].concat()
    };
    let responses: Vec<Vec<u8>> = pages.iter().map(bytes).collect();
    let site = Server::start(move |number, _, stream| _ = stream.write_all(&responses[number]));
    let url = |number| site.url(&format!("/{number}"));
    let call = |number| ("fetch", json!({ "url": url(number), "raw": raw }));
    let world = World::new()
        .patch(json!({ "id": "fetch", "grants": { "http": [{ "url": site.url("") }] } }))
        .calling(&(0..pages.len()).map(call).collect::<Vec<_>>());
    let body = |result: &String| result.strip_prefix("200\n").expect(result).to_owned();
    world.results().iter().map(body).collect()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let world = World::new();
    world.write("body", content);
    Command::new("gzip").arg("-c").arg(world.path("body")).output().unwrap().stdout
}

fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn a_page_comes_as_markdown_unless_its_source_is_asked_for() {
    let page = "<!doctype html><style>p{}</style><script>hidden()</script><h1><a href='#top'>Guide</a><a href='#top'>¶</a></h1>\
        <p>a\\_b &amp; <code>\\_</code> <a href='/c?d&amp;e' title=t>chips</a> <img alt=logo src='data:image/png;base64,AAAA'>\
        <ul><li>one<li>two</ul><pre>if a &lt; <a href=b.html>b_c</a>:\n    \\\\$</pre>";
    let html = ("content-type: text/html", page.as_bytes());
    let deep = |depth| "<div>".repeat(depth) + "bottom";
    let (usual, deeper, deepest) = (deep(250), deep(300), deep(900_000));
    let shown = fetched(
        &[
            html,
            ("server: untyped", page.as_bytes()),
            ("content-type: text/plain", page.as_bytes()),
            ("content-type: text/html", b"<div id=app></div><script src=app.js></script>"),
            ("content-type: text/html", usual.as_bytes()),
            ("content-type: text/html", deeper.as_bytes()),
            ("content-type: text/html", deepest.as_bytes()),
        ],
        false,
    );
    let markdown = "# Guide\n\na\\_b & `\\_` [chips](/c?d&e) logo\n\n- one\n- two\n\n```\nif a < b_c:\n    \\\\$\n```";
    assert_eq!(shown[..3], [markdown, markdown, page]);
    assert_has(&shown[3], "the page has no text");
    assert_eq!(shown[4], "bottom");
    shown[5..].iter().for_each(|shown| assert_has(shown, "nested too deeply"));
    assert_eq!(fetched(&[html], true), [page]);
}

#[test]
fn values_keep_their_column_and_their_meaning() {
    let page = "<table><tr><th>Option<th>Default<th>Max<tr><th scope=row>size<td rowspan=2>0<td>2<sup>31</sup>-1\
        <tr><th scope=row>price<td><del>$10</del> $5</table>";
    let nested = "<table><tr><td>".repeat(62) + "bottom";
    let sparse = "<table>".to_owned() + &"<tr><td rowspan=0 colspan=1000>x<td>x".repeat(50_000);
    let pages = [page, &nested, &sparse].map(|page| ("content-type: text/html", page.as_bytes()));
    let shown = fetched(&pages, false);
    assert_eq!(
        shown[0],
        "| Option | Default | Max |\n| - | - | - |\n| size | 0 | 2<sup>31</sup>-1 |\n| price | 0 | ~~$10~~ $5 |"
    );
    assert_eq!(shown[1], "bottom");
    assert_has(&shown[2], "too sparse to align");
}

#[test]
fn the_charset_is_decoded() {
    let shown = fetched(
        &[
            ("content-type: text/plain; Charset=ISO-8859-1", b"caf\xe9"),
            ("content-type: text/plain; charset=utf-16le", b"h\0\xe9\0"),
            ("content-type: text/html", b"<meta http-equiv=Content-Type content='text/html; charset=Shift_JIS'>\x93\xfa\x96\x7b"),
            ("content-type: application/json; charset=nonsense", "[\"é\"]".as_bytes()),
        ],
        false,
    );
    assert_eq!(shown, ["café", "hé", "日本", "[\"é\"]"]);
}

#[test]
fn a_compressed_body_is_unpacked_within_bounds() {
    let text = "packed ".repeat(9);
    let zstd = unhex("28b52ffd04586d0000387061636b6564200100d5598ce4e1cc39");
    // Joined gzip files are one file, here of 4 GB.
    let (once, bomb) = (gzip(text.as_bytes()), gzip(&vec![b'x'; 4_000_000]).repeat(1000));
    // The bodies in hexadecimal are from Node's zlib module and the zstd command.
    let shown = fetched(
        &[
            ("content-encoding: GZIP", &once),
            ("content-encoding: deflate", &unhex("789c2b484cce4e4d512820930200e18516c9")),
            ("content-encoding: deflate", &unhex("2b484cce4e4d512820930200")),
            ("content-encoding: br", &unhex("1b3e00f8053c64a93e574352c43d9140b9bc06")),
            ("content-encoding: zstd, gzip", &gzip(&zstd)),
            ("content-encoding: identity", text.as_bytes()),
            ("content-encoding: zstd", &zstd.repeat(2)),
            ("content-encoding: gzip", b""),
            ("content-encoding: gzip", b"this is plain text"),
            ("content-encoding: gzip", &once[..once.len() - 4]),
            ("content-encoding: gzip", &bomb),
        ],
        false,
    );
    assert_eq!(shown[..6], [text.as_str(); 6]);
    assert_eq!(shown[6..8], [text.repeat(2), String::new()]);
    assert_has(&shown[8], "it is not valid gzip");
    assert_has(&shown[9], "packed \n[cut: only the first 63 bytes");
    assert_has(&shown[10], "x\n[cut after 1000000 bytes]");
}
