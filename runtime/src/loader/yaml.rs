//! Reads files into trees in which every value knows its line.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow, ensure};
use bytesize::ByteSize;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;
use sha2::{Digest, Sha256};

const MAX_YAML: ByteSize = ByteSize::mib(4);

/// The files that one load has read or tried to read.
#[derive(Clone, Default)]
pub(super) struct Inputs {
    /// With the SHA-256 of each that could be read.
    pub files: BTreeMap<PathBuf, Option<String>>,
    /// Those of `files` that are the config itself or are named in it.
    pub of_config: BTreeSet<PathBuf>,
    /// The granted folders, and where each leads.
    pub folders: BTreeMap<PathBuf, PathBuf>,
}

impl Inputs {
    /// Returns the content of `path`, which is absolute, and its SHA-256.
    pub fn read(&mut self, path: &Path, limit: ByteSize) -> Result<(Vec<u8>, String)> {
        let slot = self.files.entry(path.to_owned()).or_default();
        let unreadable = || format!("cannot read {}", path.display());
        // A named pipe would keep us waiting. One that the shell passes as /dev/fd/N is meant.
        let is_file = std::fs::metadata(path).with_context(unreadable)?.is_file();
        ensure!(is_file || path.starts_with("/dev"), "{} is not a file", path.display());
        let (file, mut bytes) = (File::open(path).with_context(unreadable)?, Vec::new());
        if file.metadata()?.len() <= limit.as_u64() {
            (&file).take(limit.as_u64() + 1).read_to_end(&mut bytes).with_context(unreadable)?;
        }
        let size = file.metadata()?.len().max(bytes.len() as u64);
        ensure!(size <= limit.as_u64(), "{} is over the limit of {limit}", path.display());
        let digest = format!("{:x}", Sha256::digest(&bytes));
        *slot = is_file.then(|| digest.clone());
        Ok((bytes, digest))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.keys().cloned().collect()
    }

    /// Parses the file that the user calls `shown`.
    pub fn yaml(&mut self, shown: &Path, workspace: &Path) -> Result<Node> {
        let path = crate::capabilities::folder::normalize(&workspace.join(shown));
        let (bytes, _) = self.read(&path, MAX_YAML)?;
        parse(&bytes, Place::new(shown.display().to_string(), path.parent().unwrap_or(workspace)))
    }
}

/// Where a value was written.
#[derive(Clone, Debug)]
pub(super) struct Place {
    /// The file or flag, and the folder that its paths are relative to.
    source: Arc<(String, PathBuf)>,
    line: Option<u64>,
}

impl Place {
    pub fn new(label: String, folder: &Path) -> Self {
        Self { source: Arc::new((label, folder.to_owned())), line: None }
    }

    pub fn folder(&self) -> &Path {
        &self.source.1
    }

    fn on(&self, line: u64) -> Self {
        Self { source: self.source.clone(), line: (line > 0).then_some(line).or(self.line) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.source.0)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// For a value in a map, this is the line of its key.
    pub place: Place,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    /// A scalar, or any value that did not come from a file.
    Value(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Value(value) => value.clone(),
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
            Shape::Value(_) => None,
            Shape::List(items) => items.get(key.parse::<usize>().ok()?),
            Shape::Map(fields) => fields.iter().find(|(name, _)| name == key).map(|(_, node)| node),
        }
    }

    /// The last node that exists along `path`.
    pub fn nearest(&self, path: &[String]) -> &Self {
        let inner = path.split_first().and_then(|(key, rest)| Some(self.get(key)?.nearest(rest)));
        inner.unwrap_or(self)
    }
}

/// Reads `value` as a `T`, or says where in it that fails.
pub(super) fn convert<T: DeserializeOwned>(value: Value) -> Result<T, cordis_schema::Violation> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path =
            error.path().iter().map(|step| step.to_string().trim_matches(['[', ']']).to_owned());
        cordis_schema::Violation { path: path.collect(), message: error.inner().to_string() }
    })
}

pub(super) fn parse(bytes: &[u8], file: Place) -> Result<Node> {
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
            // The parser blames the line before a tab as often as the tab's own.
            let mut lines = (1..)
                .zip(bytes.split(|&byte| byte == b'\n'))
                .skip_while(|(n, _)| *n < line)
                .take(2);
            match lines.find(|(_, text)| text.iter().find(|&&byte| byte != b' ') == Some(&b'\t')) {
                Some((line, _)) => {
                    anyhow!("{}: this line is indented with a tab. Use spaces", file.on(line))
                }
                None => anyhow!("{}: {message}", file.on(line)),
            }
        })?;
    // An editor may empty a file before it writes it, and that must not unload everything.
    let raw = raw.with_context(|| format!("{file} is empty. If that is meant, write [] in it"))?;
    Ok(raw.value.locate(file.on(raw.referenced.line())))
}

/// A [`Shape`] before it knows its file.
enum Raw {
    Scalar(Value),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Raw)>),
}

impl Raw {
    fn locate(self, place: Place) -> Node {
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
