//! Decides which entry serves each import. The answer depends on the specs alone, never on which
//! plugin came up first, so every conflict is found before anything starts or stops.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::{
    Id, Interface, Spec,
    authority::{covers, refusal},
};

/// Why a list of specs cannot be mounted.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Conflict {
    /// The entry to change.
    pub entry: Id,
    /// What is wrong, naming every entry involved.
    pub message: String,
}

/// A spec with the provider of each of its imports, where there is one.
pub(super) struct Wired {
    pub spec: Arc<Spec>,
    /// The spec whose `isolate` labels apply to this entry. See [`Placed`].
    pub home: Arc<Spec>,
    pub providers: Vec<Option<Id>>,
    /// The names and keys of the services for which this entry is the outermost provider outside
    /// any `isolate`. Calls to those services from outside the tree go to this entry.
    pub fronts: Vec<String>,
}

/// The wiring of every entry, in the order of the config file.
pub(super) type Plan = Vec<Wired>;

/// A spec and its *home*, which is the spec whose `isolate` labels apply to it. A top-level entry
/// is its own home. A child's home is its topmost ancestor.
pub(super) type Placed<'a> = (&'a Arc<Spec>, &'a Arc<Spec>);

/// Checks `specs` for the conflicts that [`Kernel::apply`](super::Kernel::apply) would refuse,
/// without starting anything. If there are none, returns for each spec the entry that serves each
/// of its imports.
pub fn check(specs: Vec<Arc<Spec>>) -> Result<Vec<Vec<Option<Id>>>, Conflict> {
    let placed: Vec<Placed> = specs.iter().map(|spec| (spec, spec)).collect();
    Ok(plan(&placed)?.into_iter().map(|wired| wired.providers).collect())
}

pub(super) fn plan(specs: &[Placed]) -> Result<Plan, Conflict> {
    let mut ids = HashSet::new();
    if let Some((twin, _)) = specs.iter().find(|(spec, _)| !ids.insert(&spec.id)) {
        return Err(taken(twin));
    }
    let slots = slots(specs)?;
    let mut plan = Plan::with_capacity(specs.len());
    for (position, &(spec, home)) in specs.iter().enumerate() {
        let providers = spec
            .imports
            .iter()
            .map(|import| resolve(spec, position, import, slots.get(&slot(home, import))));
        let is_front = |export: &&Interface| {
            let stack = slots.get(&(&*export.name, None)).and_then(|slot| slot.get(&export.key()));
            stack.and_then(|stack| stack.first()).is_some_and(|layer| layer.spec.id == spec.id)
        };
        let fronts = spec
            .exports
            .iter()
            .filter(is_front)
            .flat_map(|export| [export.name.clone(), export.key()]);
        plan.push(Wired {
            spec: spec.clone(),
            home: home.clone(),
            providers: providers.collect::<Result<_, _>>()?,
            fronts: fronts.collect(),
        });
    }
    refuse_cycles(&plan)?;
    Ok(plan)
}

/// Wires a spec that provides no service, and so cannot change any other entry's wiring.
/// `providers` are the entries of the current plan that export at least one service.
pub(super) fn plan_leaf<'a>(
    (spec, home): Placed,
    providers: impl Iterator<Item = Placed<'a>>,
) -> Result<Wired, Conflict> {
    let is_imported =
        |export: &Interface| spec.imports.iter().any(|import| import.name == export.name);
    let relevant: Vec<Placed> =
        providers.filter(|(provider, _)| provider.exports.iter().any(is_imported)).collect();
    let slots = slots(&relevant)?;
    let providers = spec
        .imports
        .iter()
        .map(|import| resolve(spec, usize::MAX, import, slots.get(&slot(home, import))));
    Ok(Wired {
        spec: spec.clone(),
        home: home.clone(),
        providers: providers.collect::<Result<_, _>>()?,
        fronts: Vec::new(),
    })
}

pub(super) fn taken(twin: &Spec) -> Conflict {
    conflict(twin, format!("the id `{}` is already mounted", twin.id))
}

/// One entry's export.
struct Layer<'a> {
    spec: &'a Spec,
    export: &'a Interface,
    wraps: bool,
    /// The entry's position in the config file.
    position: usize,
}

/// For each version of a service: its wrappers in file order, outermost first, and then its provider.
type Stacks<'a> = BTreeMap<String, Vec<Layer<'a>>>;

/// A service's name and its `isolate` label, if any. An import can only be served by an export in
/// the same slot.
type Slot<'a> = (&'a str, Option<&'a String>);

fn slot<'a>(home: &'a Spec, service: &'a Interface) -> Slot<'a> {
    (&service.name, home.isolate.get(&service.name))
}

fn slots<'a>(specs: &[Placed<'a>]) -> Result<HashMap<Slot<'a>, Stacks<'a>>, Conflict> {
    let mut slots: HashMap<Slot, Stacks> = HashMap::new();
    for (position, &(spec, home)) in specs.iter().enumerate() {
        for export in &spec.exports {
            let (key, name) = (export.key(), &export.name);
            let wraps = spec.imports.iter().any(|import| !import.awaited && import.key() == key);
            if (wraps || name.starts_with("cordis:")) && !covers(&spec.authority.provides, name) {
                let action = format!("{} `{name}`", if wraps { "wrap" } else { "provide" });
                let line = format!("provide: [{name}]");
                return Err(conflict(spec, refusal(&spec.id, &action, &line)));
            }
            let stack = slots.entry(slot(home, export)).or_default().entry(key).or_default();
            let base = stack.last().filter(|layer| !layer.wraps);
            if let (Some(base), false) = (base, wraps) {
                let (first, second) = (&base.spec.id, &spec.id);
                let message = format!(
                    "`{first}` and `{second}` both provide `{name}`. Remove, disable or isolate one of them"
                );
                return Err(conflict(spec, message));
            }
            stack.insert(
                stack.len() - usize::from(base.is_some()),
                Layer { spec, export, wraps, position },
            );
        }
    }
    Ok(slots)
}

fn resolve(
    spec: &Spec,
    position: usize,
    import: &Interface,
    stacks: Option<&Stacks>,
) -> Result<Option<Id>, Conflict> {
    let (id, name) = (&spec.id, &import.name);
    let Some((stacks, other)) =
        stacks.zip(stacks.and_then(|stacks| stacks.values().flatten().next()))
    else {
        return Ok(None);
    };
    if import.awaited {
        return Ok(Some(other.spec.id.clone()));
    }
    let Some(stack) = stacks.get(&import.key()) else {
        let message = format!(
            "`{id}` imports `{}`, but `{}` provides `{}`. Rebuild one against the other's WIT",
            import.key(),
            other.spec.id,
            other.export.key()
        );
        return Err(conflict(spec, message));
    };
    let own =
        stack.binary_search_by_key(&(false, position), |layer| (!layer.wraps, layer.position)).ok();
    let below = &stack[own.map_or(0, |own| own + 1)..];
    let Some(provider) = below.first() else { return Ok(None) };

    let closed = |layer: &Layer| layer.spec.authority.privileged && !layer.spec.open.contains(name);
    if own.is_none() && below.iter().any(closed) {
        spec.authority.may_use(id, name).map_err(|error| conflict(spec, error.to_string()))?;
    }
    let parts = [import].into_iter().chain(&import.extensions);
    for (wanted, offered) in
        parts.filter_map(|part| Some((part, provider.export.part(&part.name)?)))
    {
        for (function, wanted_type) in wanted.functions.iter() {
            let offered_type = offered.functions.get(function);
            if !offered_type.is_some_and(|offered| offered == wanted_type || offered.is_empty()) {
                let message = format!(
                    "`{id}` and `{}` disagree on `{function}` of `{}`. Rebuild one against the \
                     other's WIT\n  imported: {wanted_type}\n  provided: {}",
                    provider.spec.id,
                    wanted.name,
                    offered_type.map_or("no such function", String::as_str)
                );
                return Err(conflict(spec, message));
            }
        }
    }
    Ok(Some(provider.spec.id.clone()))
}

/// Fails if entries import from each other in a cycle. The depth-first search keeps its own stack
/// instead of recursing, because a chain of dependencies may be thousands of entries long.
fn refuse_cycles(plan: &Plan) -> Result<(), Conflict> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Done,
    }
    let index: HashMap<&Id, usize> = plan.iter().zip(0..).map(|(w, i)| (&w.spec.id, i)).collect();
    let providers = |i: usize| plan[i].providers.iter().flatten().map(|id| index[id]);
    let mut marks = vec![Mark::New; plan.len()];
    for root in 0..plan.len() {
        let mut path = vec![(root, providers(root))];
        while let Some((at, rest)) = path.last_mut() {
            let (at, next) = (*at, rest.find(|&next| marks[next] != Mark::Done));
            marks[at] = if next.is_some() { Mark::OnPath } else { Mark::Done };
            match next {
                None => drop(path.pop()),
                Some(next) if marks[next] == Mark::New => path.push((next, providers(next))),
                Some(next) => {
                    let cycle = path.iter().map(|(i, _)| *i).skip_while(|&i| i != next);
                    let ids: Vec<&str> = cycle.chain([next]).map(|i| &*plan[i].spec.id).collect();
                    let message = format!(
                        "these entries inject each other, so none can start: {}. Replace one of \
                         the imports with an event or a callback",
                        ids.join(" → ")
                    );
                    return Err(conflict(&plan[next].spec, message));
                }
            }
        }
    }
    Ok(())
}

fn conflict(spec: &Spec, message: String) -> Conflict {
    Conflict { entry: spec.id.clone(), message }
}
