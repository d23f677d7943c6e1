//! Parses YAML into a tree that records the file and line of every value, for use in error
//! messages.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

/// Where a value was written.
#[derive(Clone, Debug)]
pub(super) struct Location {
    /// The file or flag, and the folder that its paths are relative to.
    source: Arc<(String, PathBuf)>,
    line: Option<u64>,
}

impl Location {
    pub fn new(label: String, folder: &Path) -> Self {
        Self { source: Arc::new((label, folder.to_owned())), line: None }
    }

    pub fn label(&self) -> &str {
        &self.source.0
    }

    pub fn folder(&self) -> &Path {
        &self.source.1
    }

    /// Returns whether the value was written in a file, as opposed to coming from a flag or from
    /// the embedding program.
    pub fn is_in_file(&self) -> bool {
        self.line.is_some()
    }

    fn on(&self, line: u64) -> Self {
        Self { source: self.source.clone(), line: (line > 0).then_some(line).or(self.line) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.source.0)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// For a value in a map, this is the line of its key.
    pub place: Location,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    /// A scalar.
    Value(Value),
    /// A number or boolean that came from a variable, and so may have been meant as text.
    Guessed(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    /// A value that did not come from a file.
    pub fn of(value: Value, place: &Location) -> Self {
        let shape = match value {
            Value::Array(items) => {
                Shape::List(items.into_iter().map(|item| Self::of(item, place)).collect())
            }
            Value::Object(fields) => Shape::Map(
                fields.into_iter().map(|(key, value)| (key, Self::of(value, place))).collect(),
            ),
            scalar => Shape::Value(scalar),
        };
        Self { place: place.clone(), shape }
    }
    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Value(value) | Shape::Guessed(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::value).collect(),
            Shape::Map(fields) => {
                fields.iter().map(|(key, node)| (key.clone(), node.value())).collect()
            }
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Shape::Value(value) = &self.shape { value.as_str() } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Value(_) | Shape::Guessed(_) => None,
            Shape::List(items) => items.get(key.parse::<usize>().ok()?),
            Shape::Map(fields) => fields.iter().find(|(name, _)| name == key).map(|(_, node)| node),
        }
    }

    /// Follows `path` as far as it exists, and returns the last node reached.
    pub fn nearest(&self, path: &[String]) -> &Self {
        let inner = path.split_first().and_then(|(key, rest)| Some(self.get(key)?.nearest(rest)));
        inner.unwrap_or(self)
    }
}

/// Deserializes `value` as a `T`. The error includes the path to the part that does not fit.
pub(super) fn convert<T: DeserializeOwned>(value: Value) -> Result<T, cordis_schema::Violation> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path =
            error.path().iter().map(|step| step.to_string().trim_matches(['[', ']']).to_owned());
        let message = error.inner().to_string();
        // serde's message has the unknown field in backticks, followed by the expected fields, also
        // in backticks.
        let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let message = match names.split_first() {
            Some((key, known)) if message.starts_with("unknown field") => {
                cordis_schema::unknown_key(key, known.iter().copied())
            }
            _ => message,
        };
        cordis_schema::Violation { path: path.collect(), message }
    })
}

pub(super) fn parse(bytes: &[u8], file: Location) -> Result<Node> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        reject_unsupported_tags: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: 32, max_nodes: 250_000, max_total_scalar_bytes: 8 << 20 },
    };
    let raw: Option<Spanned<Raw>> = serde_saphyr::from_reader_with_options(bytes, options)
        .map_err(|error| {
            let line = error.location().map_or(0, |location| location.line());
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            // For a tab in the indentation, the parser often reports the line before the tab. So
            // look for a tab on both the reported line and the next.
            let mut lines = (1..)
                .zip(bytes.split(|&byte| byte == b'\n'))
                .skip_while(|(n, _)| *n < line)
                .take(2);
            match lines.find(|(_, text)| text.iter().find(|&&byte| byte != b' ') == Some(&b'\t')) {
                Some((line, _)) => {
                    anyhow!("{}: this line is indented with a tab. Use spaces", file.on(line))
                }
                None if message.contains("tag") && message.contains("js") => anyhow!("{}: `!!js` cannot run here. To read the environment, write ${{VAR}} or ${{VAR:-default}}", file.on(line)),
None => anyhow!("{}: {message}", file.on(line)),
            }
        })?;
    // Treat an empty file as an error. An editor may truncate a file before writing it, and that
    // must not unload every plugin.
    let raw = raw.with_context(|| format!("{file} is empty. If that is meant, write [] in it"))?;
    Ok(raw.value.locate(file.on(raw.referenced.line())))
}

/// A [`Shape`] as the parser produces it, before [`Location`]s are attached.
enum Raw {
    Scalar(Value),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Raw)>),
}

impl Raw {
    fn locate(self, place: Location) -> Node {
        let shape = match self {
            Self::Scalar(value) => Shape::Value(value),
            Self::List(items) => Shape::List(
                items.into_iter().map(|i| i.value.locate(place.on(i.referenced.line()))).collect(),
            ),
            Self::Map(fields) => {
                let locate = |(key, raw): (Spanned<String>, Raw)| {
                    (key.value, raw.locate(place.on(key.referenced.line())))
                };
                Shape::Map(fields.into_iter().map(locate).collect())
            }
        };
        Node { place, shape }
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}
