//! Children: plugins that are mounted at run time, by another plugin or by the embedding program. A
//! child is an effect of its parent, so it is unmounted when the parent unloads. Children are
//! ordered after all of the config file's entries.
//!
//! Most children provide no service. Those are mounted and unmounted without planning the whole
//! tree again, so the cost does not grow with the size of the tree.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{
    Call, Effect, Error, Id, Kernel, Result, Scope, Spec, State,
    tree::Tree,
    wiring::{self, Conflict, Plan},
};

/// All the specs of a tree: the config file's entries and the mounted children.
#[derive(Default)]
pub(super) struct SpecSet {
    entries: Vec<Arc<Spec>>,
    /// The children, keyed by a sequence number so that the oldest comes first.
    children: BTreeMap<u64, Child>,
    ages: HashMap<Id, u64>,
    /// How many descendants each entry has.
    families: HashMap<Id, usize>,
}

#[derive(Clone)]
struct Child {
    spec: Arc<Spec>,
    /// The child's ancestors, from the top-level entry down to its parent. Empty for a child that
    /// the embedding program mounted.
    ancestors: Vec<Id>,
}

impl SpecSet {
    /// Plans `entries` together with the current children. A child that conflicts with the entries
    /// is left out, so a child never causes the user's config to be refused.
    pub fn around(&self, entries: &[Arc<Spec>]) -> Result<(Self, Plan), Conflict> {
        let with = |children: &[&Child]| {
            let mut spec_set = Self { entries: entries.to_vec(), ..Self::default() };
            children.iter().for_each(|&child| spec_set.add(child.clone()));
            spec_set.plan().map(|plan| (spec_set, plan))
        };
        with(&self.children.values().collect::<Vec<_>>()).or_else(|_| {
            let mut fitting = Vec::new();
            for child in self.children.values() {
                fitting.push(child);
                if with(&fitting).is_err() {
                    fitting.pop();
                }
            }
            with(&fitting)
        })
    }

    fn plan(&self) -> Result<Plan, Conflict> {
        let specs = self.entries.iter().chain(self.children.values().map(|child| &child.spec));
        let homes: HashMap<&Id, &Arc<Spec>> = specs
            .filter(|spec| self.families.contains_key(&spec.id))
            .map(|spec| (&spec.id, spec))
            .collect();
        let home = |child: &Child| child.ancestors.first().and_then(|id| homes.get(id).copied());
        let children =
            self.children.values().map(|child| (&child.spec, home(child).unwrap_or(&child.spec)));
        wiring::plan(
            &self.entries.iter().map(|spec| (spec, spec)).chain(children).collect::<Vec<_>>(),
        )
    }

    fn child(&self, id: &Id) -> Option<&Child> {
        self.children.get(self.ages.get(id)?)
    }

    fn add(&mut self, child: Child) {
        let age = self.children.last_key_value().map_or(0, |(youngest, _)| youngest + 1);
        child
            .ancestors
            .first()
            .inspect(|&head| *self.families.entry(head.clone()).or_default() += 1);
        self.ages.insert(child.spec.id.clone(), age);
        self.children.insert(age, child);
    }

    fn remove(&mut self, id: &Id) -> Option<()> {
        let child = self.children.remove(&self.ages.remove(id)?)?;
        let head = child.ancestors.first()?;
        let size = self.families.get_mut(head)?;
        *size -= 1;
        (*size == 0).then(|| _ = self.families.remove(head))
    }
}

impl Tree {
    /// Makes `entries` the tree's top-level entries, and keeps the children that do not conflict
    /// with them.
    pub fn enrol(&mut self, entries: &[Arc<Spec>]) -> Result<(), Conflict> {
        let (spec_set, plan) = self.spec_set.around(entries)?;
        self.spec_set = spec_set;
        self.commit(plan);
        Ok(())
    }

    /// Returns the ancestors of a new child of `parent`, from the top-level entry down to `parent`.
    /// Fails if that top-level entry already has `limit` descendants.
    fn ancestors(&self, parent: &Id, limit: usize) -> Result<Vec<Id>> {
        let above = self.spec_set.child(parent).map_or(&[][..], |parent| &parent.ancestors);
        if self.spec_set.families.get(above.first().unwrap_or(parent)).copied().unwrap_or(0)
            >= limit
        {
            return Err(Error::Limit(format!(
                "`{parent}` is in a family of {limit} children (limits.children)"
            )));
        }
        Ok(above.iter().chain([parent]).cloned().collect())
    }

    fn adopt(&mut self, child: Child) -> Result<()> {
        let (Child { spec, ancestors }, refused) =
            (&child, |conflict: Conflict| Error::Failed(conflict.message));
        if self.wired(&spec.id).is_some() {
            return Err(refused(wiring::taken(spec)));
        }
        if spec.exports.is_empty() {
            let home =
                ancestors.first().and_then(|head| self.wired(head)).map_or(spec, |head| &head.spec);
            self.append(wiring::plan_leaf((spec, home), self.providers()).map_err(refused)?);
            self.spec_set.add(child);
            return Ok(());
        }
        self.spec_set.add(child.clone());
        let plan = self.spec_set.plan().map_err(refused).and_then(|plan| match ancestors.last() {
            // Adding this child would restart one of its ancestors. The restart would unmount the
            // child and mount it again, in an endless loop.
            Some(parent)
                if self.affected_by(&plan).iter().any(|scope| ancestors.contains(scope.id())) =>
            {
                Err(Error::Failed(format!(
                    "`{parent}` cannot mount a provider of what it depends on"
                )))
            }
            _ => Ok(plan),
        });
        let plan = plan.inspect_err(|_| _ = self.spec_set.remove(&spec.id))?;
        self.commit(plan);
        Ok(())
    }

    fn disown(&mut self, spec: &Arc<Spec>) {
        if self.spec_set.child(&spec.id).is_none_or(|child| !Arc::ptr_eq(&child.spec, spec)) {
            return;
        }
        self.spec_set.remove(&spec.id);
        if spec.exports.is_empty() {
            self.withdraw(&spec.id);
        } else {
            // This cannot fail: the entries have no conflicts among themselves, and any child that
            // conflicts is left out.
            let _ = self.enrol(&self.spec_set.entries.clone());
        }
    }
}

impl Call {
    /// Mounts `spec` until this call's plugin unloads. It returns when the child is running or is
    /// waiting for a provider, and fails if the child fails to start.
    pub async fn mount(&self, spec: Arc<Spec>) -> Result<Effect> {
        let scope = self.scope();
        let effect = scope.record_child(spec.clone())?;
        let adopted = scope.kernel().update(|tree| {
            // The parent may have begun to unload since `record_child`. Its cleanup could then have
            // run already, and nothing would unmount the child.
            scope.refuse_if_unloading()?;
            tree.adopt(Child {
                spec: spec.clone(),
                ancestors: tree.ancestors(scope.id(), scope.spec().bounds.children)?,
            })
        });
        let _pause = self.pause_timeout();
        adopted.inspect_err(|_| effect.forget())?;
        scope.kernel().arrival(&spec).await.inspect_err(|_| effect.forget())?;
        Ok(effect)
    }
}

impl Kernel {
    /// Like [`Call::mount`], for a plugin that has no parent. The plugin stays mounted across each
    /// [`Kernel::apply`], unless it conflicts with the new entries.
    pub async fn mount(&self, spec: &Arc<Spec>) -> Result<()> {
        self.update(|tree| tree.adopt(Child { spec: spec.clone(), ancestors: Vec::new() }))?;
        self.arrival(spec).await
    }

    /// Removes a child, and waits until all that it did has been undone.
    pub async fn unmount(&self, spec: &Arc<Spec>) {
        self.update(|tree| tree.disown(spec));
        let is_other = |scope: &Scope| !std::ptr::eq(scope.spec(), &**spec);
        self.until_at(&spec.id, |tree| tree.scope(&spec.id).is_none_or(is_other).then_some(()))
            .await;
    }

    /// Waits for a child's start, and unmounts it if that fails.
    async fn arrival(&self, spec: &Arc<Spec>) -> Result<()> {
        let started = self.until_at(&spec.id, |tree| match tree.status(&spec.id) {
            Some(status) if matches!(status.state, State::Loading | State::Unloading) => None,
            status => Some(status.filter(|status| status.state == State::Failed)),
        });
        let Some(failed) = started.await else { return Ok(()) };
        self.unmount(spec).await;
        Err(Error::Failed(format!(
            "`{}` failed to start: {}",
            spec.id,
            failed.reason.unwrap_or_default()
        )))
    }
}
