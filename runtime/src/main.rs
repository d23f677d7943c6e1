//! The `runtime` binary.

fn main() -> std::process::ExitCode {
    runtime::cli::main()
}
