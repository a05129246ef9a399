//! The liveness rules, from a shell.

fn main() -> std::process::ExitCode {
    gateway_classifier::cli::main()
}
