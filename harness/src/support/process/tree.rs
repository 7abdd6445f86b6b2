//! A running command, with every process that it starts.

use std::fmt;
use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::cleanup;
use super::members::{ProcessSet, new_marker};
use super::tail::Tail;
use crate::{Error, Result};

/// A command with no input, whose output is kept. Dropping it ends all its processes.
pub struct Tree {
    child: Child,
    processes: ProcessSet,
    output: Tail,
}

/// Why a wait is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitResult {
    /// The command ended, and whatever it left running has been ended too.
    Exited(ExitStatus),
    /// What was waited for has happened. The command still runs.
    Ready,
    /// The command still runs.
    TimedOut(Duration),
}

impl Tree {
    /// Starts `command`. On Linux it is told to end when the calling thread does.
    pub fn spawn(mut command: Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let failed = |error: io::Error| {
            Error::unavailable(format!("`{program}` cannot be started: {error}"))
        };
        let (reader, writer) = io::pipe().map_err(failed)?;
        let (output, marker) = (Tail::of(reader).map_err(failed)?, new_marker());
        command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(failed)?).stderr(writer);
        command.env(&marker, "1").env("PYTHONUNBUFFERED", "1");
        detach(&mut command);
        let mut cleanup = cleanup::lock();
        let child = command.spawn().map_err(failed)?;
        let processes = ProcessSet { leader: child.id(), marker };
        cleanup.process_sets.push(processes.clone());
        Ok(Self { child, processes, output })
    }

    /// How the command ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        self.end();
        Some(status)
    }

    /// Waits until `ready` holds, the command ends, or `limit` has passed.
    pub fn wait(&mut self, limit: Option<Duration>, mut ready: impl FnMut() -> bool) -> WaitResult {
        let start = Instant::now();
        loop {
            if ready() {
                return WaitResult::Ready;
            }
            if let Some(status) = self.status() {
                return WaitResult::Exited(status);
            }
            if let Some(limit) = limit.filter(|&limit| start.elapsed() >= limit) {
                return WaitResult::TimedOut(limit);
            }
            sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
    }

    /// Ends every process of the tree that still runs.
    pub fn end(&mut self) {
        let mut cleanup = cleanup::lock();
        if let Some(index) =
            cleanup.process_sets.iter().position(|processes| *processes == self.processes)
        {
            cleanup.process_sets.swap_remove(index).end();
        }
        drop(cleanup);
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.output.flush();
    }

    /// Ends the tree, and gives an error that says `what` went wrong and quotes the last output.
    pub fn failure(&mut self, what: impl fmt::Display) -> Error {
        // What a launcher prints on being ended would push out the lines that matter.
        let output = self.output.text();
        self.end();
        Error::unavailable(if output.is_empty() {
            format!("{what}, and printed nothing")
        } else {
            format!("{what}. Its last output:\n{output}")
        })
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.end();
    }
}

/// What follows the command's name in a sentence.
impl fmt::Display for WaitResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) if status.success() => write!(formatter, "ended"),
            Self::Exited(status) => write!(formatter, "failed ({status})"),
            Self::Ready => write!(formatter, "was stopped"),
            Self::TimedOut(limit) => write!(formatter, "timed out after {limit:?}"),
        }
    }
}

/// Gives the command a session of its own, so that Ctrl-C reaches us alone: a script that saves
/// on a signal would otherwise write into folders that are being removed.
#[cfg(unix)]
fn detach(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: between fork and exec the closure makes two system calls, and touches no memory.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
}

#[cfg(not(unix))]
fn detach(_command: &mut Command) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn shell(script: &str) -> Tree {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Tree::spawn(command).unwrap()
    }

    fn is_running(pid: &str) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        status.is_ok_and(|status| !status.contains(") Z "))
    }

    #[test]
    fn a_failure_quotes_the_last_lines_of_both_streams() {
        let mut tree = shell("seq 100000; printf '1%%\\r\\033[1m99%%\\r\\n'; echo no >&2; exit 7");
        let result = tree.wait(None, || false);
        let message = tree.failure(format!("it {result}")).to_string();
        assert!(message.starts_with("it failed (exit status: 7). Its last output:\n99943\n"));
        assert!(message.ends_with("100000\n99%\nno"), "{message}");
    }

    #[test]
    fn orphans_end_with_the_command_whether_they_keep_its_session_or_its_environment() {
        let mut tree = shell("setsid sleep 60 & echo $!; env -i sleep 60 & echo $!; sleep 0.2");
        assert_eq!(tree.wait(None, || false).to_string(), "ended");
        let pids = tree.output.text();
        assert_eq!(pids.lines().map(is_running).collect::<Vec<_>>(), [false, false]);
    }

    #[test]
    fn a_process_that_ignores_the_request_to_end_is_killed() {
        let mut tree = shell("trap '' TERM; setsid env -i sleep 60 & echo $!; wait");
        let limit = Duration::from_millis(50);
        while tree.output.text().is_empty() {
            assert_eq!(tree.wait(Some(limit), || false), WaitResult::TimedOut(limit));
        }
        let pid = tree.output.text();
        assert!(is_running(&pid));
        drop(tree);
        assert!(!is_running(&pid));
    }

    #[test]
    fn a_missing_program_is_named() {
        let error = Tree::spawn(Command::new("no-such-program")).err().unwrap();
        assert!(error.to_string().starts_with("`no-such-program` cannot be started"));
    }
}
