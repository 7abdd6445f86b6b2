//! Lets other machines take part in a run, through files in its folder of records.
//!
//! The machine that checks writes an [`Invitation`], and [`join`] answers it on each of the others.
//! docs/recording.md lists the files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};
use std::{env, fs};

use super::folders;
use super::invocation::Invocation;
use crate::support::atomic;
use crate::support::process::WaitResult;
use crate::support::text::command_line;
use crate::{Error, Progress, Result};

const COMMAND: &str = "command.json";
/// Its text changes for as long as the run goes on. Locks and clocks may not be shared.
const PULSE: &str = "pulse";
const JOINED: &str = "joined-";
const FAILED: &str = "failed-";

const INTERVAL: Duration = Duration::from_millis(100);
/// A machine that is silent for this long is gone. NFS may hide a change for a minute.
const SILENCE: Duration = Duration::from_secs(90);
/// How long the other machines have to say why a run has failed.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// While it lives, other machines start the run's command too.
pub struct Invitation {
    records: PathBuf,
    pulse: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Invitation {
    pub fn write(invocation: &Invocation) -> Result<Self> {
        let records = invocation.records.clone();
        let folder = invocation.folder.clone().or_else(|| env::current_dir().ok());
        let mut text = serde_json::json!(invocation);
        text["folder"] = folder.as_deref().and_then(Path::to_str).into();
        atomic::write(&records.join(COMMAND), |out| write!(out, "{text}"))?;
        let (path, (sender, receiver)) = (records.join(PULSE), channel());
        let thread = thread::spawn(move || {
            for count in 0u64.. {
                let _ = fs::write(&path, count.to_string());
                if receiver.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        Ok(Self { records, pulse: Some((sender, thread)) })
    }

    /// How the command has failed on another machine, if it has.
    pub fn failure(&self) -> Option<String> {
        let names = folders::names(&self.records);
        let first = names.iter().find(|name| name.starts_with(FAILED))?;
        fs::read_to_string(self.records.join(first)).ok()
    }

    /// If the command has ended here by itself, gives it the time to end on the other machines.
    pub fn await_others(&self, ending: WaitResult) {
        if let WaitResult::Exited(status) = ending {
            self.wait(if status.success() { SILENCE } else { LAST_WORDS });
        }
    }

    fn wait(&self, limit: Duration) {
        let start = Instant::now();
        let is_running = || folders::names(&self.records).iter().any(|one| one.starts_with(JOINED));
        while is_running() && start.elapsed() < limit {
            sleep(INTERVAL / 4);
        }
    }
}

/// Ends the command on the other machines, so that none still writes when the next run begins.
impl Drop for Invitation {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.records.join(COMMAND));
        if let Some((sender, thread)) = self.pulse.take() {
            drop(sender);
            let _ = thread.join();
        }
        self.wait(SILENCE);
    }
}

/// Takes part in every run that this user starts on another machine with the `shared` folder: it
/// runs the same command here, and ends it when that run ends. It returns the number of runs once
/// none has begun for `patience`, and fails if there was none at all.
pub fn join(shared: &Path, patience: Duration, progress: &dyn Progress) -> Result<usize> {
    let shared = folders::existing(shared)?;
    let pattern = glob::Pattern::escape(&shared.to_string_lossy());
    let pattern = format!("{pattern}/replicheck-*/records-*/{COMMAND}");
    let (mut runs, mut idle_since) = (0, Instant::now());
    // The pulse of each invitation when it was first seen. `None` once it has been answered.
    let mut seen = HashMap::<PathBuf, Option<String>>::new();
    while idle_since.elapsed() < patience {
        for path in glob::glob(&pattern).into_iter().flatten().flatten() {
            let Some(records) = path.parent().filter(|one| is_private(one)) else { continue };
            let now = pulse(records);
            let first = seen.entry(records.into()).or_insert_with(|| Some(now.clone()));
            // A replicheck that was killed leaves its invitation behind.
            if first.take_if(|first| *first != now).is_some() {
                runs += usize::from(take_part(records, progress));
                idle_since = Instant::now();
            }
        }
        sleep(INTERVAL);
    }
    match runs {
        0 => Err(Error::unavailable(format!(
            "no run began in {patience:?}: on the first machine, give the same user's replicheck `--shared {}`",
            shared.display()
        ))),
        _ => Ok(runs),
    }
}

/// Returns whether the run was still going on.
fn take_part(records: &Path, progress: &dyn Progress) -> bool {
    let host = sysinfo::System::host_name().unwrap_or_default();
    let own_file = |kind: &str| records.join(format!("{kind}{host}-{}", std::process::id()));
    let text = fs::write(own_file(JOINED), "").and_then(|()| fs::read(records.join(COMMAND)));
    if let Err(error) = text.as_deref().map_or(Ok(()), |text| run(text, records, progress)) {
        // The folder may be gone by now, and must not be made again.
        let unfinished = own_file("unfinished-");
        let _ = fs::write(&unfinished, format!("On {host}, {error}"))
            .and_then(|()| fs::rename(&unfinished, own_file(FAILED)));
    }
    let _ = fs::remove_file(own_file(JOINED));
    text.is_ok()
}

fn run(invitation: &[u8], records: &Path, progress: &dyn Progress) -> Result<()> {
    let invocation = serde_json::from_slice::<Invocation>(invitation).ok();
    let invocation = invocation.filter(|one| !one.words.is_empty()).ok_or_else(|| {
        Error::unavailable("the run cannot be read: use one version of replicheck on all machines")
    })?;
    let folder = invocation.folder.as_deref().unwrap_or(Path::new("."));
    if let Some(missing) = [&invocation.records, folder].into_iter().find(|one| !one.is_dir()) {
        let rule = "it must have the same path on every machine";
        return Err(Error::unavailable(format!(
            "there is no folder {}: {rule}",
            missing.display()
        )));
    }
    progress
        .announce(&command_line(invocation.words.iter().map(|one| one.to_string_lossy())), folder);
    let mut tree = invocation.spawn()?;
    let (mut last, mut since) = (pulse(records), Instant::now());
    let ending = tree.wait(None, || {
        let now = pulse(records);
        if now != last {
            (last, since) = (now, Instant::now());
        }
        !records.join(COMMAND).exists() || since.elapsed() > SILENCE
    });
    match ending {
        WaitResult::Exited(status) if !status.success() => {
            Err(tree.failure(format!("it {ending}")))
        }
        _ => Ok(()),
    }
}

fn pulse(records: &Path) -> String {
    fs::read_to_string(records.join(PULSE)).unwrap_or_default()
}

/// Whether only this user can have written the run's command.
#[cfg(unix)]
fn is_private(records: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: the call has no arguments, and cannot fail.
    let user = unsafe { libc::geteuid() };
    let scratch = records.parent().and_then(|scratch| fs::symlink_metadata(scratch).ok());
    scratch.is_some_and(|scratch| scratch.uid() == user && scratch.mode() & 0o077 == 0)
}

#[cfg(not(unix))]
fn is_private(_records: &Path) -> bool {
    false
}
