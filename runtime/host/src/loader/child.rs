//! Loads child entries, which a running plugin mounts through its `mount` grant. A child's grants
//! must lie within its parent's, unless the user approves them.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    Grants, Resolved, Untrusted,
    entry::Entry,
    groups::Placement,
    inputs::Inputs,
    library::{self, BUILTIN, Binaries},
    resolve::Resolver,
    yaml::{Location, Node},
};
use crate::{
    capabilities::{
        blocking,
        folder::resolve,
        mount::{self, Sponsor},
        terminal::{Span, Style, is_yes},
        trust::Input,
    },
    wasm::Limits,
};
use cordis_kernel::{self as kernel, Error, Id, Spec, refusal};

/// An entry that has the `mount` grant.
pub(super) struct Parent {
    pub id: String,
    pub grants: Grants,
    pub limits: Limits,
    /// The `intercept` and `realm` settings that this entry's children inherit.
    pub placement: Placement,
    pub resolver: Arc<Resolver>,
    /// Held while a child is compiled. Each parent compiles one child at a time, so that it cannot
    /// monopolize the compiler.
    pub turn: Mutex<()>,
}

impl mount::Grant for Parent {
    fn resolve(
        &self,
        parent: Id,
        entry: String,
        sponsor: Sponsor,
    ) -> BoxFuture<'_, kernel::Result<Arc<Spec>>> {
        Box::pin(async move {
            self.load(&parent, &entry, sponsor).await.map_err(|error| {
                error.downcast().unwrap_or_else(|error| Error::Failed(format!("{error:#}")))
            })
        })
    }
}

impl Parent {
    async fn load(&self, parent: &str, text: &str, sponsor: Sponsor) -> Result<Arc<Spec>> {
        let mut written: Value = serde_json::from_str(text)?;
        let source = written.as_object_mut().and_then(|fields| fields.shift_remove("source"));
        let source = source.map(serde_json::from_value::<String>).transpose()?;
        let entry = self.entry(parent, written)?;
        let resolved = {
            // An inline script skips the lock. It needs no compilation, and a script that is slow
            // to load must not delay the parent's next child.
            let _turn = if source.is_none() { Some(self.turn.lock().await) } else { None };
            let (binaries, batch) =
                (self.binaries(&entry, source.clone()).await?, self.resolver.library.batch(&()));
            self.resolver.resolve(&entry, &binaries, &batch, Some((self, sponsor))).await?
        };
        if sponsor == Sponsor::User {
            self.ask(&resolved, source).await?;
        }
        Ok(resolved.spec)
    }

    fn entry(&self, parent: &str, written: Value) -> Result<Entry> {
        let place = Location::new("mount".into(), &self.resolver.machine.workspace);
        let mut entry = Entry::parse(&Node::of(written, &place))?;
        entry.id = format!("{parent}/{}", entry.id);
        ensure!(!entry.disabled, "a child cannot be disabled");
        let (name, library) = (entry.name(), &self.resolver.library);
        ensure!(library.native(name).is_none(), "{name} is native code, and cannot be a child");
        // With `isolate` or `intercept`, a child could reach the service slots or the settings of
        // other entries.
        ensure!(
            !entry.fields.contains_key("isolate") && !entry.fields.contains_key("intercept"),
            "a child has its parent's `isolate` and `intercept`, and none of its own"
        );
        entry.placement = Placement::of(&entry, &self.placement)?;
        Ok(entry)
    }

    async fn binaries(&self, entry: &Entry, source: Option<String>) -> Result<Binaries> {
        let (machine, mut read, mut binaries) =
            (&self.resolver.machine, Inputs::default(), HashMap::new());
        if let Some(source) = source {
            library::give(entry.name(), &entry.name.place, source, &mut binaries)?;
        }
        for (name, node) in entry.plugins() {
            let key = library::key(name, &node.place);
            let may_read = || {
                self.grants
                    .fs
                    .iter()
                    .any(|grant| grant.reaches(&resolve(key.as_ref()), &machine.home))
            };
            if !name.starts_with(BUILTIN) && !binaries.contains_key(&key) && !may_read() {
                bail!(Error::Denied(refusal(
                    &self.id,
                    &format!("read {name}"),
                    "fs: [{ path: FOLDER }]"
                )));
            }
            self.resolver.library.find(name, &node.place, &mut read, &mut binaries)?;
        }
        let input = |(path, fingerprint)| Input { path, fingerprint, found: false };
        let (trust, inputs) =
            (machine.trust.clone(), Vec::from_iter(read.files.into_iter().map(input)));
        let doubts = blocking::on_thread(move || trust.admit(&inputs)).await?;
        ensure!(doubts.is_empty(), Untrusted(doubts).into_error());
        Ok(binaries)
    }

    /// Refuses a child whose `grants` are not all within its parent's.
    pub fn allow(&self, grants: &Grants) -> Result<(), Error> {
        let Some(key) = grants.first_beyond(&self.grants) else { return Ok(()) };
        let line = format!("{key}: {}", grants.given().get(key).cloned().unwrap_or_default());
        Err(Error::Denied(refusal(&self.id, "give a child more than it has", &line)))
    }

    /// Asks the user to approve the child's grants, if it has any. The grants are printed after the
    /// script's source, so that a long script cannot push them off the screen.
    async fn ask(
        &self,
        Resolved { spec, grants, .. }: &Resolved,
        source: Option<String>,
    ) -> Result<(), Error> {
        if *grants == Grants::default() {
            return Ok(());
        }
        let code =
            source.iter().flat_map(|source| source.lines()).map(|line| format!("  │ {line}\n"));
        let mut wanted: String =
            grants.given().iter().map(|(key, value)| format!("  {key}: {value}\n")).collect();
        let machine = &self.resolver.machine;
        if machine.has_other_workspaces()
            && grants.fs.iter().any(|grant| machine.follows_calls(grant))
        {
            wanted +=
                "  When it is called from another workspace, this folder stands for that one.\n";
        }
        let details = [
            Span { style: Style::Dim, text: code.collect() },
            Span {
                style: Style::Alert,
                text: format!("The plugin `{}` asks for:\n{wanted}", spec.id),
            },
        ];
        let answer = self.resolver.machine.terminal.ask(&details, "Grant that? [y/N] ").await;
        is_yes(answer)
            .then_some(())
            .ok_or_else(|| Error::Denied("the user did not give these grants".into()))
    }
}
