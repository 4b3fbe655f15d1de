fn main() -> std::process::ExitCode {
    mcpx::cli::main().into()
}
