//! The one check that all text passes on its way to a model or the log.

use cordis_sdk::{Result, env, fail};
use futures::lock::Mutex;
use regex_lite::Regex;

use crate::known::KnownValues;

/// The text that replaces a secret. It is written in two pieces because writes that contain the
/// mask are denied, which would stop the agent from editing this file.
pub const MASK: &str = concat!("[secret ", "redacted]");

pub struct Masker {
    patterns: Vec<Regex>,
    /// The values of the variables that the config names.
    variables: Vec<String>,
    known: Mutex<KnownValues>,
}

impl Masker {
    pub fn new(patterns: &[String], variables: &[String]) -> Result<Self> {
        let compile = |pattern: &String| match Regex::new(pattern) {
            Ok(regex) => Ok(regex),
            Err(error) => fail!("`{pattern}` is not a regular expression: {error}"),
        };
        let values = variables.iter().map(|name| env::get(name)).collect::<Result<Vec<_>>>()?;
        let values = values.iter().flatten().map(|value| value.trim().to_owned());
        Ok(Self {
            patterns: patterns.iter().map(compile).collect::<Result<_>>()?,
            variables: values.filter(|value| !value.is_empty()).collect(),
            known: Mutex::default(),
        })
    }

    /// Masks the secrets in each text. Returns whether there were any.
    pub async fn mask(&self, texts: Vec<&mut String>) -> Result<bool> {
        if texts.is_empty() {
            return Ok(false);
        }
        let (files, mut has_changed) = (KnownValues::files().await?, false);
        let mut known = self.known.lock().await;
        known.learn(files).await;
        for text in texts {
            let mut found = known.find(text).await?;
            found.extend(cordis_secrets::find(text));
            found.extend(
                self.patterns.iter().flat_map(|regex| regex.find_iter(text)).map(|hit| hit.range()),
            );
            let exact = self.variables.iter().flat_map(|value| text.match_indices(value));
            found.extend(exact.map(|(at, value)| at..at + value.len()));
            if !found.is_empty() {
                (*text, has_changed) = (cordis_secrets::replace(text, found, MASK), true);
            }
        }
        Ok(has_changed)
    }
}
