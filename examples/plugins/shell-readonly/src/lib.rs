//! A wrapper. It imports and exports `shell`, so it sits between the provider and its consumers.
//! It has no config and no callbacks, so it needs no `plugin!`.
//!
//! ```yaml
//! - name: ./shell_readonly.wasm
//!   grants: { provide: [cordis:harness/shell] }
//! ```

use cordis_sdk::{
    Callback, Result, fail,
    harness::{ShellRequest, ShellResult, shell},
    provide,
};

provide!(shell, ReadOnly);

struct ReadOnly;

impl provide::shell::Guest for ReadOnly {
    async fn run(request: ShellRequest, on_output: Option<Callback>) -> Result<ShellResult> {
        let reads = matches!(request.command.split(' ').next(), Some("ls" | "cat" | "echo"));
        // Anything else could start a second command, or redirect this one.
        let plain = request.command.chars().all(|c| c.is_alphanumeric() || " ._-/*".contains(c));
        if !(reads && plain) {
            fail!("this shell is read-only: it runs one plain ls, cat or echo");
        }
        shell::run(request, on_output).await
    }

    async fn warning() -> Result<Option<String>> {
        shell::warning().await
    }
}
