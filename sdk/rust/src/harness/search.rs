//! What a search of the files passed over, so that a tool does not report "no match" about files
//! that nobody looked at.
//!
//! The provider of `files` reports this through an event and not in its result. So the report gets
//! past any wrapper of that service, and a provider that has nothing to report need not know of it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::FilesSkipped;
use crate::{Result, context, events, scope, within};

/// Runs searches, and collects what each passed over. Clones share one listener.
#[derive(Clone)]
pub struct Searches {
    /// By the realm that each search runs in.
    running: Rc<RefCell<BTreeMap<String, FilesSkipped>>>,
    started: Rc<Cell<u64>>,
}

impl Searches {
    /// It needs the grant `listen: [files/skipped]`.
    pub fn new() -> Result<Self> {
        let searches = Self { running: Rc::default(), started: Rc::default() };
        let running = searches.running.clone();
        events::on(async move |FilesSkipped { skipped }| {
            let mut running = running.borrow_mut();
            if let Some(realm) =
                context::realms().into_iter().rfind(|realm| running.contains_key(realm))
            {
                running.entry(realm).or_default().skipped.extend(skipped);
            }
            Ok(())
        })?;
        Ok(searches)
    }

    /// Runs `search`, which calls `glob` or `grep` of the `files` service.
    pub async fn run<T: 'static>(
        &self,
        search: impl Future<Output = Result<T>> + 'static,
    ) -> Result<(T, FilesSkipped)> {
        let realm = format!("{}/{}", scope().id(), self.started.replace(self.started.get() + 1));
        self.running.borrow_mut().insert(realm.clone(), FilesSkipped::default());
        let found = within(&realm, search).await;
        let skipped = self.running.borrow_mut().remove(&realm).unwrap_or_default();
        Ok((found??, skipped))
    }
}
