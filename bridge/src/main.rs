//! The `remote-gateway-bridge` command.

fn main() -> std::process::ExitCode {
    remote_gateway_bridge::cli::main()
}
