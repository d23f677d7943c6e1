//! For a service that keeps things on behalf of other plugins.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use crate::{Effect, Result, Scope, callback};

/// Items that each last as long as the plugin that added them. Clones share the items.
pub struct Registry<T>(Rc<RefCell<Items<T>>>);

struct Items<T> {
    by_age: BTreeMap<u64, Rc<T>>,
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
    /// Keeps `item` until `owner` unloads or disposes of the effect.
    pub fn add(&self, owner: &Scope, label: &str, item: T) -> Result<Effect> {
        self.add_then(owner, label, item, |_| {})
    }

    /// Like [`Registry::add`], and shows the item to `removed` when it goes.
    pub fn add_then(&self, owner: &Scope, label: &str, item: T, removed: fn(&T)) -> Result<Effect> {
        let (registry, key) = (self.clone(), self.0.borrow().added);
        let remove = callback(async move |(), _| {
            let item = registry.0.borrow_mut().by_age.remove(&key);
            item.inspect(|item| removed(item));
            Ok(())
        });
        let effect = owner.defer(label, remove)?;
        let mut items = self.0.borrow_mut();
        items.added += 1;
        items.by_age.insert(key, Rc::new(item));
        Ok(effect)
    }

    /// The items, oldest first.
    pub fn items(&self) -> Vec<Rc<T>> {
        self.0.borrow().by_age.values().cloned().collect()
    }
}
