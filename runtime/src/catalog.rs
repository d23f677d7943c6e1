//! What this program ships: the built-in plugins, the default config and the profiles.

use cordis_host::loader::{BuiltIn, Catalog, Profile};

/// The `cordis.yml` that is used where there is no other.
pub const DEFAULT_CONFIG: &str = include_str!("../../cordis.yml");

// SAFETY: build.rs compiled the machine code from the same components, with the host's settings.
#[allow(unsafe_code, unused_unsafe, reason = "only the `precompiled` feature adds machine code")]
const COMPONENTS: &[BuiltIn] = unsafe { include!(concat!(env!("OUT_DIR"), "/builtins.rs")) };

pub static CATALOG: Catalog = Catalog {
    components: COMPONENTS,
    natives: cordis_bridges::ALL,
    default_config: DEFAULT_CONFIG,
    earlier_configs: &["29f617a55215d21750ea812986e2a0845a24065c102e828964ddf912f1485739"],
    exposer: Some(cordis_bridges::TOOL_EXPOSER),
};

/// The shipped profile that `--profile` calls `name`, if there is one.
pub fn profile(name: &str) -> Option<Profile> {
    let all = [
        Profile { name: "mcp", text: include_str!("../../profiles/mcp.yml") },
        Profile { name: "small", text: include_str!("../../profiles/small.yml") },
        Profile { name: "web", text: include_str!("../../profiles/web.yml") },
    ];
    all.into_iter().find(|profile| profile.name == name)
}
