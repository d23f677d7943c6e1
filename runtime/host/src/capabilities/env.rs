//! The `env` capability, which lets a plugin read the environment variables that its grant names.

use super::{Sandbox, bindings::env};
use crate::wasm::bindings::{Reply, reply};

impl env::Host for Sandbox {
    fn get(&mut self, name: String) -> Reply<Option<String>> {
        if !self.granted.env.contains(&name) {
            let action = format!("read the variable {name}");
            return reply(Err(self.deny(&action, &format!("env: [{name}]"))));
        }
        reply(Ok(self.granted.machine.variable(&name)))
    }
}
