//! The fields at the start of a SKILL.md. Many published skills are not valid YAML, so a field that
//! does not parse is taken as plain text.

use std::collections::BTreeMap;

use yaml_rust2::{
    ScanError,
    parser::{Event, Parser},
};

pub type Fields = BTreeMap<String, String>;

/// Splits a file into its fields and its body. Returns None if it has no front matter.
pub fn split(text: &str) -> Option<(Fields, &str)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (_, rest) = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first))?;
    let length = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    let (front, rest) = rest.split_at(length);
    let body = rest.strip_prefix("---")?.trim();
    Some((scalars(front).unwrap_or_else(|_| one_by_one(front)), body))
}

/// The scalar fields at the top of a YAML map. It is read as events, so no alias is ever expanded.
fn scalars(yaml: &str) -> Result<Fields, ScanError> {
    let (mut parser, mut fields) = (Parser::new_from_str(yaml), Fields::new());
    let (mut depth, mut key) = (0, None);
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(fields),
            Event::MappingStart(..) | Event::SequenceStart(..) => (depth, key) = (depth + 1, None),
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            Event::Scalar(text, ..) if depth == 1 => match key.take() {
                Some(key) => drop(fields.insert(key, text)),
                None => key = Some(text),
            },
            _ => key = None,
        }
    }
}

/// Reads each field on its own, so that a broken one does not spoil the others.
fn one_by_one(front: &str) -> Fields {
    let mut entries: Vec<String> = Vec::new();
    for line in front.split_inclusive('\n').filter(|line| !line.starts_with('#')) {
        match entries.last_mut() {
            Some(entry) if !starts_field(line) => entry.push_str(line),
            _ => entries.push(line.into()),
        }
    }
    let as_text = |entry: &str| {
        let (key, value) = entry.split_once(':')?;
        Some((key.trim().into(), value.trim().into()))
    };
    let read = |entry: &String| match scalars(entry) {
        Ok(fields) if !fields.is_empty() => fields,
        _ => as_text(entry).into_iter().collect(),
    };
    entries.iter().flat_map(read).collect()
}

fn starts_field(line: &str) -> bool {
    let is_in_key = |c: char| c.is_ascii_alphanumeric() || "-_\"'".contains(c);
    line.split_once(':').is_some_and(|(key, _)| key.trim_end().chars().all(is_in_key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(front: &str, key: &str) -> String {
        split(&format!("---\n{front}\n---\nBody")).unwrap().0.remove(key).unwrap().trim().into()
    }

    #[test]
    fn a_value_that_is_not_yaml_is_taken_as_written() {
        for value in ["Use when: asked", "[beta] Sorts", "\"Fast\" builds", "`x` runs", "a: b\n  c"]
        {
            assert_eq!(field(&format!("description: {value}\nname: n"), "description"), value);
        }
    }

    #[test]
    fn valid_fields_beside_a_broken_one_are_still_read_as_yaml() {
        let front = "hint: [a] [b]\ndescription: >\n  One\n  line.\nmetadata:\n  name: inner\n\
            name: 'it''s'\n# A comment.\nflag: true # why";
        let fields = ["description", "name", "flag"].map(|key| field(front, key));
        assert_eq!(fields, ["One line.", "it's", "true"]);
    }

    #[test]
    fn only_a_whole_line_of_three_dashes_ends_the_front_matter() {
        let (fields, body) = split("\n--- \na: |\n  ---\n---\nBody\n---\nMore").unwrap();
        assert_eq!((fields["a"].as_str(), body), ("---\n", "Body\n---\nMore"));
        assert!(split("---\na: b\n").is_none() && split("Text\n---\na: b\n---\n").is_none());
    }
}
