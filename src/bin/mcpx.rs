//! The light program. It runs the most frequent commands, and hands all others over to `mcpxd`.

fn main() -> std::process::ExitCode {
    mcpx::cli::light::main().into()
}
