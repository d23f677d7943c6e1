//! Maps tool names to tools. Any plugin may register a tool, so each registration is validated and
//! counted against size limits.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use cordis_sdk::{
    Callback, Effect, Error, Registry, Result, Scope, Value, events, fail,
    harness::{Tool, ToolsChanged, ToolsWanted},
    lifecycle::{self, State},
    log, spawn,
};

const MAX_NAME: usize = 64;
/// The size limit for the description and schema of one tool. `MAX_PLUGIN_BYTES` is the limit for
/// all the tools of one plugin together.
const MAX_TOOL_BYTES: usize = 64 << 10;
const MAX_PLUGIN_BYTES: usize = 512 << 10;

pub struct Registered {
    pub owner: String,
    pub tool: Tool,
    pub body: Callback,
}

thread_local! {
    static TOOLS: Registry<Registered> = Registry::default();
    /// The owner and name of each tool whose plugin is down. No later entry can take the name.
    static RESERVED: RefCell<BTreeSet<(String, String)>> = RefCell::default();
    /// The entries whose tool lost its name to another entry, and that the user has been warned
    /// about.
    static WARNED: RefCell<BTreeSet<String>> = RefCell::default();
    static IS_ANNOUNCING: Cell<bool> = const { Cell::new(false) };
}

fn size(tool: &Tool) -> usize {
    tool.description.len() + tool.parameters.len() + tool.realm.as_ref().map_or(0, String::len)
}

pub fn register(scope: &Scope, mut tool: Tool, body: Callback) -> Result<Effect> {
    let (owner, name) = (scope.id(), &tool.name);
    if !(1..=MAX_NAME).contains(&name.len())
        || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c))
    {
        fail!("a tool's name must be 1 to {MAX_NAME} letters, digits, `_` or `-`");
    }
    let all = TOOLS.with(Registry::all);
    let own: Vec<_> = all.iter().filter(|other| other.owner == owner).collect();
    let total = size(&tool) + own.iter().map(|other| size(&other.tool)).sum::<usize>();
    for (bytes, limit, what) in
        [(size(&tool), MAX_TOOL_BYTES, "a tool"), (total, MAX_PLUGIN_BYTES, "a plugin")]
    {
        if bytes > limit {
            let limit = limit >> 10;
            return Err(Error::Limit(format!(
                "`{name}` is over the {limit} KiB of descriptions and schemas that {what} may have"
            )));
        }
    }
    if own.iter().any(|other| other.tool.name == *name && other.tool.realm == tool.realm) {
        fail!("`{owner}` already has a tool called `{name}`");
    }
    // Require an object schema. A model provider rejects the whole request if any tool has another
    // kind.
    let schema = serde_json::from_str::<Value>(&tool.parameters)
        .ok()
        .filter(|schema| schema["type"] == "object");
    let Some(schema) = schema else {
        fail!(r#"the parameters of `{name}` must be a JSON Schema with "type": "object""#)
    };
    let label = format!("tool {name}");
    tool.parameters = schema.to_string();
    let (realm, is_scoped) =
        (tool.realm.clone(), tool.realm.is_some() || !scope.realms().is_empty());
    // Only a global tool has its name reserved when its plugin goes down. Reserving the name of a
    // tool that is limited to a realm would block that name in other conversations too.
    let removed = if is_scoped { |_: &Registered| announce() } else { reserve };
    let added = Registered { owner, tool, body };
    TOOLS.with(|tools| tools.add_then(scope, &label, realm, added, removed)).inspect(|_| announce())
}

/// Emits `tools/changed`. Changes that happen together produce a single event.
fn announce() {
    if !IS_ANNOUNCING.replace(true) {
        spawn(async {
            IS_ANNOUNCING.set(false);
            // Ignore errors: a failing listener does not affect the registry.
            let _ = events::emit(&ToolsChanged {}).await;
        });
    }
}

/// Waits for the plugins that have started and are still fetching their tools.
pub async fn gather(name: Option<&str>) {
    let _ = events::parallel(&ToolsWanted { name: name.map(str::to_owned) }).await;
}

fn reserve(Registered { owner, tool, .. }: &Registered) {
    announce();
    // Reserve the name only if the plugin is down. A running plugin removed the tool on purpose.
    if lifecycle::lookup(owner)
        .is_some_and(|entry| !matches!(entry.state, State::Active | State::Loading))
    {
        RESERVED.with_borrow_mut(|reserved| reserved.insert((owner.clone(), tool.name.clone())));
    }
}

/// The entry that holds a name.
pub enum Holder {
    Up(Rc<Registered>),
    Down(String),
}

pub fn holder(name: &str) -> Option<Holder> {
    holders(|other| other == name).into_values().next()
}

/// Finds the holder of each name for which `is_wanted` is true. If several entries claim a name,
/// the one that comes first in the config file gets it.
fn holders(is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Holder> {
    let reserved = RESERVED.with_borrow_mut(|reserved| {
        reserved.retain(|(owner, _)| {
            lifecycle::lookup(owner).is_some_and(|entry| entry.state != State::Active)
        });
        reserved.clone()
    });
    let up = TOOLS.with(Registry::items).into_iter().filter(|tool| is_wanted(&tool.tool.name));
    let down = reserved.into_iter().filter(|(_, name)| is_wanted(name));
    let claims = up
        .map(|tool| (tool.tool.name.clone(), Holder::Up(tool)))
        .chain(down.map(|(owner, name)| (name, Holder::Down(owner))));
    let position = |holder: &Holder| {
        lifecycle::lookup(holder.owner()).map_or(u32::MAX, |entry| entry.position)
    };
    let mut holders = BTreeMap::new();
    for (name, mut claim) in claims {
        let Some(held) = holders.get_mut(&name) else {
            holders.insert(name, claim);
            continue;
        };
        if position(&claim) < position(held) {
            std::mem::swap(held, &mut claim);
        }
        let (winner, loser) = (held.owner(), claim.owner());
        if winner != loser && WARNED.with_borrow_mut(|warned| warned.insert(loser.into())) {
            log!(
                Warn,
                "`{loser}` offers the tool `{name}`, but that of `{winner}` comes first in the file and is used"
            );
        }
    }
    holders
}

pub fn usable() -> BTreeMap<String, Rc<Registered>> {
    let up = |(name, holder)| if let Holder::Up(tool) = holder { Some((name, tool)) } else { None };
    holders(|_| true).into_iter().filter_map(up).collect()
}

impl Holder {
    fn owner(&self) -> &str {
        match self {
            Self::Up(registered) => &registered.owner,
            Self::Down(owner) => owner,
        }
    }
}
