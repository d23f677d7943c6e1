//! For a service that keeps things on behalf of other plugins.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use crate::{Effect, Result, Scope, callback, context};

/// Items that each last as long as the plugin that added them. Clones share the items.
pub struct Registry<T>(Rc<RefCell<Items<T>>>);

struct Items<T> {
    /// Each with the realms that it is for.
    by_age: BTreeMap<u64, (Vec<String>, Rc<T>)>,
    added: u64,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Rc::new(RefCell::new(Items { by_age: BTreeMap::new(), added: 0 })))
    }
}

impl<T> Clone for Registry<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: 'static> Registry<T> {
    /// Keeps `item` until `owner` unloads or disposes of the effect. It is for calls in the
    /// owner's realms, and in `realm`.
    pub fn add(
        &self,
        owner: &Scope,
        label: &str,
        realm: Option<String>,
        item: T,
    ) -> Result<Effect> {
        self.add_then(owner, label, realm, item, |_| {})
    }

    /// Like [`Registry::add`], and shows the item to `removed` when it goes.
    pub fn add_then(
        &self,
        owner: &Scope,
        label: &str,
        realm: Option<String>,
        item: T,
        removed: fn(&T),
    ) -> Result<Effect> {
        let (registry, key) = (self.clone(), self.0.borrow().added);
        let remove = callback(async move |(), _| {
            let item = registry.0.borrow_mut().by_age.remove(&key);
            item.inspect(|(_, item)| removed(item));
            Ok(())
        });
        let effect = owner.defer(label, remove)?;
        let mut items = self.0.borrow_mut();
        items.added += 1;
        items
            .by_age
            .insert(key, (owner.realms().into_iter().chain(realm).collect(), Rc::new(item)));
        Ok(effect)
    }

    /// The items that are for the call being served, oldest first.
    pub fn items(&self) -> Vec<Rc<T>> {
        let (items, here) = (self.0.borrow(), context::realms());
        let visible = items
            .by_age
            .values()
            .filter(|(realms, _)| realms.iter().all(|realm| here.contains(realm)));
        visible.map(|(_, item)| item.clone()).collect()
    }

    /// The items of every realm, oldest first.
    pub fn all(&self) -> Vec<Rc<T>> {
        self.0.borrow().by_age.values().map(|(_, item)| item.clone()).collect()
    }
}
