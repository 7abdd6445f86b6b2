//! A stand-in for `TORCH_PYTHON` that starts at once, because it forks from a server that has
//! already imported PyTorch. `server.py` lists how it differs from the real interpreter.

#[cfg(unix)]
pub mod tests;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/resume/fork_server");

/// The server serves only programs that have these variables as it has them.
pub const ENVIRONMENT: [(&str, &str); 1] = [("OMP_NUM_THREADS", "1")];

/// The interface for `GLOO_SOCKET_IFNAME`.
pub const LOOPBACK: &str = if cfg!(target_os = "linux") { "lo" } else { "lo0" };

/// The stand-in for `python`. The first call starts the server, which ends with this process.
pub fn stand_in(python: &OsStr) -> &OsStr {
    static SERVER: OnceLock<(Child, OsString)> = OnceLock::new();
    if cfg!(unix) { &SERVER.get_or_init(|| start(python)).1 } else { python }
}

fn start(python: &OsStr) -> (Child, OsString) {
    let mut server = Command::new(python)
        .args(["-", &format!("{FOLDER}/client.py")])
        .envs(ENVIRONMENT)
        .env_remove("PYTHONPATH")
        .env_remove("PYTHONHASHSEED")
        .stdin(File::open(format!("{FOLDER}/server.py")).unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .expect("TORCH_PYTHON cannot be started");
    let line = BufReader::new(server.stdout.as_mut().unwrap()).lines().next();
    (server, line.expect("the fork server did not start").unwrap().into())
}
