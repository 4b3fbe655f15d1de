//! The full program. It contains the daemon, and accepts every command.

fn main() -> std::process::ExitCode {
    mcpx::cli::full::main().into()
}
