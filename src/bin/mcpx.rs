//! The light program. It runs the most frequent commands, and hands all others over to `mcpxd`.

#![cfg_attr(target_env = "gnu", no_main)]

#[cfg(not(target_env = "gnu"))]
fn main() -> std::process::ExitCode {
    mcpx::cli::light::main().into()
}

/// With glibc, Rust's usual start-up reads `/proc/self/maps`, only to word the message of a stack overflow.
/// That is a fourteenth of the time of a whole call. This does the rest of that start-up.
#[cfg(target_env = "gnu")]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    use nix::libc;
    /// The exit code that Rust gives a panic.
    const PANICKED: u8 = 101;

    // SAFETY: no other thread exists yet, and these calls touch no memory.
    unsafe {
        // A write to a closed pipe must fail, and not end the process.
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        // If a standard stream is closed, the daemon's socket must not take its number.
        for stream in 0..3 {
            if libc::fcntl(stream, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            }
        }
    }
    std::panic::catch_unwind(mcpx::cli::light::main).unwrap_or(PANICKED).into()
}
