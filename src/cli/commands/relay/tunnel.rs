//! `mcpx relay --tunnel`: what ssh runs on the daemon's machine (see `api/tunnel/ssh.rs`).

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use crate::api::tunnel::greeting;
use crate::api::{presence, socket, transport};
use crate::cli::program::connect_or_start;
use crate::cli::{Exit, Invocation, output};
use crate::error::{Error, Result};

pub fn run(invocation: &Invocation, if_running: bool) -> Result<Exit> {
    let stream = connect(invocation, if_running);
    output::write(greeting(stream.as_ref().map(drop)).as_bytes())?;
    let Ok((mut replies, mut requests)) = stream else { return Ok(1) };
    // When either side closes, the other must see that at once, since it cancels a call.
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut requests);
        let _ = requests.shutdown(std::net::Shutdown::Both);
    });
    let mut buffer = vec![0; 64 << 10];
    let mut stdout = io::stdout().lock();
    while let Ok(length @ 1..) = replies.read(&mut buffer)
        && stdout.write_all(&buffer[..length]).and_then(|()| stdout.flush()).is_ok()
    {}
    Ok(0)
}

/// Returns two handles on one connection.
fn connect(invocation: &Invocation, if_running: bool) -> Result<(UnixStream, UnixStream)> {
    let places = &invocation.places;
    if if_running && !presence::is_running(&places.socket) {
        return Err(transport::no_daemon_error());
    }
    let stream = connect_or_start(places, invocation.caller.explicit_config().as_deref())?;
    let _entered = invocation.runtime()?.enter();
    let prepare = || {
        let stream = socket::adopt(stream)?.into_std()?;
        stream.set_nonblocking(false)?;
        io::Result::Ok((stream.try_clone()?, stream))
    };
    prepare().map_err(|cause| Error::file("use", &places.socket, cause))
}
