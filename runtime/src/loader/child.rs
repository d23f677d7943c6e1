//! Loads the entries that a plugin mounts, none of which may have more than that plugin has.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use tokio::sync::Mutex;

use super::{
    Grants, Untrusted,
    entry::Entry,
    groups::Placement,
    hmr,
    inputs::Inputs,
    library::{self, BUILTIN},
    resolve::Resolver,
    yaml::{self, Place},
};
use crate::{
    capabilities::{folder::resolve, mount, trust::Input},
    kernel::{self, Error, Spec, refusal},
    wasm::Limits,
};

/// An entry that has the `mount` grant.
pub(super) struct Parent {
    pub id: String,
    pub grants: Grants,
    pub limits: Limits,
    /// What its children inherit.
    pub placement: Placement,
    pub resolver: Arc<Resolver>,
    /// Compiling is not counted against any limit, so a parent gets one compilation at a time.
    pub turn: Mutex<()>,
}

impl mount::Grant for Parent {
    fn resolve(&self, entry: String) -> BoxFuture<'_, kernel::Result<Arc<Spec>>> {
        Box::pin(async move {
            let _turn = self.turn.lock().await;
            let loaded = self.load(&entry).await;
            loaded.map_err(|error| {
                error.downcast().unwrap_or_else(|error| Error::Failed(format!("{error:#}")))
            })
        })
    }
}

impl Parent {
    /// Refuses a child whose `grants` are not all within its parent's.
    pub fn allow(&self, grants: &Grants) -> Result<(), Error> {
        let Some(key) = grants.first_beyond(&self.grants) else { return Ok(()) };
        let line = format!("{key}: {}", grants.given().get(key).cloned().unwrap_or_default());
        Err(Error::Denied(refusal(&self.id, "give a child more than it has", &line)))
    }

    async fn load(&self, text: &str) -> Result<Arc<Spec>> {
        let machine = &self.resolver.machine;
        let mut entry = Entry::parse(&yaml::parse(
            text.as_bytes(),
            Place::new("mount".into(), &machine.workspace),
        )?)?;
        entry.id = format!("{}/{}", self.id, entry.id);
        ensure!(
            !entry.disabled && entry.name() != hmr::NAME,
            "a child cannot be disabled, or be {}",
            hmr::NAME
        );

        // Either would be a way into the slots and the settings of others.
        ensure!(
            !entry.fields.contains_key("isolate") && !entry.fields.contains_key("intercept"),
            "a child has its parent's `isolate` and `intercept`, and none of its own"
        );
        entry.placement = Placement::of(&entry, &self.placement)?;

        let (mut read, mut binaries) = (Inputs::default(), HashMap::new());
        for (name, node) in entry.plugins() {
            let file = resolve(library::key(name, &node.place).as_ref());
            if !name.starts_with(BUILTIN)
                && !self.grants.fs.iter().any(|grant| grant.reaches(&file, &machine.home))
            {
                bail!(Error::Denied(refusal(
                    &self.id,
                    &format!("read {name}"),
                    "fs: [{ path: FOLDER }]"
                )));
            }
            library::find(name, &node.place, &mut read, &mut binaries)?;
        }
        let input = |(path, fingerprint)| Input { path, fingerprint, found: false };
        let doubts = machine.trust.admit(&read.files.into_iter().map(input).collect::<Vec<_>>())?;
        ensure!(doubts.is_empty(), Untrusted(doubts).into_error());
        let batch = self.resolver.library.batch(&());
        Ok(self.resolver.resolve(&entry, &binaries, &batch, Some(self)).await?.spec)
    }
}
