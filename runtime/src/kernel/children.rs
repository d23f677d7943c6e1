//! Plugins that other plugins mount. A child is an effect of its parent, and comes after all of the
//! file's entries.

use std::{collections::HashMap, sync::Arc};

use super::{
    Call, Effect, Error, Id, Kernel, Result, Spec, State,
    tree::Tree,
    wiring::{self, Plan},
};

/// All the specs of a tree.
#[derive(Default)]
pub(super) struct Roster {
    entries: Vec<Arc<Spec>>,
    /// Oldest first.
    children: Vec<Child>,
}

#[derive(Clone)]
struct Child {
    spec: Arc<Spec>,
    /// From the file's entry down to its parent.
    ancestors: Vec<Id>,
}

impl Roster {
    /// The plan for these `entries` and as many of the children as fit with them. A child is never
    /// a reason to refuse the user's config.
    pub fn around(&self, entries: &[Arc<Spec>]) -> Result<(Self, Plan), wiring::Conflict> {
        let mut roster = Self { entries: entries.to_vec(), children: self.children.clone() };
        if let Ok(plan) = roster.plan() {
            return Ok((roster, plan));
        }
        for child in std::mem::take(&mut roster.children) {
            roster.children.push(child);
            if roster.plan().is_err() {
                roster.children.pop();
            }
        }
        roster.plan().map(|plan| (roster, plan))
    }

    fn plan(&self) -> Result<Plan, wiring::Conflict> {
        let homes: HashMap<&Id, &Spec> =
            self.entries.iter().map(|spec| (&spec.id, &**spec)).collect();
        let home = |child: &Child| child.ancestors.first().and_then(|id| homes.get(id).copied());
        let children =
            self.children.iter().map(|child| (&child.spec, home(child).unwrap_or(&child.spec)));
        wiring::plan(
            &self.entries.iter().map(|spec| (spec, &**spec)).chain(children).collect::<Vec<_>>(),
        )
    }
}

impl Tree {
    /// Commits these `entries`, with the children that fit them.
    pub fn enrol(&mut self, entries: &[Arc<Spec>]) -> Result<(), wiring::Conflict> {
        let (roster, plan) = self.roster.around(entries)?;
        self.roster = roster;
        self.commit(plan);
        Ok(())
    }

    fn adopt(&mut self, parent: &Id, spec: Arc<Spec>, limit: usize) -> Result<()> {
        let children = &self.roster.children;
        let above = children.iter().find(|child| child.spec.id == *parent);
        let ancestors: Vec<Id> =
            above.iter().flat_map(|child| &child.ancestors).chain([parent]).cloned().collect();
        if children.iter().filter(|child| child.ancestors.first() == ancestors.first()).count()
            >= limit
        {
            return Err(Error::Limit(format!(
                "`{parent}` is in a family of {limit} children (limits.children)"
            )));
        }
        self.roster.children.push(Child { spec, ancestors: ancestors.clone() });
        let plan = self.roster.plan().map_err(|conflict| Error::Failed(conflict.message)).and_then(
            |plan| {
                // The restart would unmount the child, and so on for ever.
                if self.affected_by(&plan).iter().any(|scope| ancestors.contains(scope.id())) {
                    return Err(Error::Failed(format!(
                        "`{parent}` cannot mount a provider of what it depends on"
                    )));
                }
                Ok(plan)
            },
        );
        if plan.is_err() {
            self.roster.children.pop();
        }
        self.commit(plan?);
        Ok(())
    }
}

impl Call {
    /// Mounts `spec` until this call's plugin unloads. It returns when the child is running or is
    /// waiting for a provider, and fails if the child fails to start.
    pub async fn mount(&self, spec: Arc<Spec>) -> Result<Effect> {
        let (scope, id) = (self.scope(), spec.id.clone());
        let effect = scope.record_child(spec.clone())?;
        let adopted = scope.kernel().update(|tree| {
            // The ledger may have been undone since the line was written.
            scope.refuse_if_unloading()?;
            tree.adopt(scope.id(), spec, scope.spec().bounds.children)
        });
        adopted.inspect_err(|_| effect.forget())?;
        let _excuse = self.excuse();
        let started = scope.kernel().until(|tree| match tree.status(&id) {
            Some(status) if matches!(status.state, State::Loading | State::Unloading) => None,
            status => Some(status.filter(|status| status.state == State::Failed)),
        });
        let Some(failed) = started.await else { return Ok(effect) };
        effect.dispose(self).await;
        Err(Error::Failed(format!("`{id}` failed to start: {}", failed.reason.unwrap_or_default())))
    }
}

impl Kernel {
    /// Removes a child, and waits until all that it did has been undone.
    pub(super) async fn unmount(&self, spec: &Arc<Spec>) {
        let mounted = self.update(|tree| {
            let children = &mut tree.roster.children;
            children.remove(children.iter().position(|child| Arc::ptr_eq(&child.spec, spec))?);
            tree.enrol(&tree.roster.entries.clone()).ok()
        });
        if mounted.is_some() {
            self.until(|tree| {
                tree.scope(&spec.id)
                    .is_none_or(|scope| !std::ptr::eq(scope.spec(), &**spec))
                    .then_some(())
            })
            .await;
        }
    }
}
