//! The parser of server-sent events.

use llm_wire::sse::EventStream;

use crate::Choices;

fn parse<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let mut stream = EventStream::default();
    let mut events: Vec<String> = chunks.flat_map(|chunk| stream.push(chunk).unwrap()).collect();
    events.extend(stream.finish());
    events
}

pub fn check(input: &[u8]) {
    // Where the network splits a stream makes no difference.
    let size = 1 + input.first().map_or(0, |&byte| usize::from(byte) % 7);
    assert_eq!(parse(input.chunks(size)), parse([input].into_iter()));

    // Events come back as they were sent, whatever is around them.
    let mut choices = Choices::new(input);
    let end = choices.pick(&["\n", "\r\n", "\r"]);
    let (mut stream, mut sent) = (choices.pick(&["", "\u{feff}"]).to_owned(), Vec::new());
    for _ in 0..choices.below(6) {
        let mut lines = Vec::new();
        for _ in 0..=choices.below(3) {
            lines.push(format!(
                "<{}>",
                choices.text(&["a", "é", "😀", " ", ":", "data:", "\"", "\\n"], 6)
            ));
            stream.extend(["data:", choices.pick(&["", " "]), lines.last().unwrap(), end]);
            if let other @ (": keep-alive" | "event: x" | "id: 1") =
                choices.pick(&["", ": keep-alive", "event: x", "id: 1"])
            {
                stream.extend([other, end]);
            }
        }
        stream += end;
        sent.push(lines);
    }
    let lines =
        |data: &String| data.lines().map(|line| line.trim_start().to_owned()).collect::<Vec<_>>();
    assert_eq!(parse(stream.as_bytes().chunks(size)).iter().map(lines).collect::<Vec<_>>(), sent);
}
