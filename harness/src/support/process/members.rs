//! Finding and ending every process that descends from one command.
//!
//! A process group is not enough: torchrun gives each worker a session of its own, and a worker
//! whose launcher has died has no parent to be found by. What it keeps is its environment.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

/// How long a process has to clean up after SIGTERM, and again to die once killed.
const GRACE: Duration = Duration::from_secs(3);

/// A command and all that it started.
#[derive(Clone, PartialEq)]
pub struct ProcessSet {
    /// The command's process, which leads a session.
    pub leader: u32,
    /// An environment variable that only these processes have.
    pub marker: String,
}

pub fn new_marker() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("REPLICHECK_TREE_{}_{now}_{count}", std::process::id())
}

impl ProcessSet {
    /// Asks first, so that launchers and resource trackers release what they hold; then kills.
    pub fn end(&self) {
        // Where processes cannot be listed, the tree still kills the command itself.
        let Ok(mut system) = System::new() else { return };
        let (mut known, start) = (HashSet::new(), Instant::now());
        loop {
            let asked = known.clone();
            self.find(&mut system, &mut known);
            if known.is_empty() || start.elapsed() > 2 * GRACE {
                return;
            }
            for process in known.iter().filter_map(|&pid| system.process(pid)) {
                let cannot_terminate =
                    !asked.contains(&process.pid()) && process.kill_with(Signal::Term).is_none();
                if cannot_terminate || start.elapsed() > GRACE {
                    process.kill();
                }
            }
            sleep(Duration::from_millis(20));
        }
    }

    /// Brings `members` up to date. Those found before stay members when their parents die.
    fn find(&self, system: &mut System, members: &mut HashSet<Pid>) {
        let facts = ProcessRefreshKind::nothing().without_tasks();
        let facts = facts.with_environ(UpdateKind::OnlyIfNotSet);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
        let alive = |process: &&Process| {
            !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
        };
        members.retain(|&pid| system.process(pid).as_ref().is_some_and(alive));
        loop {
            let count = members.len();
            for process in system.processes().values().filter(alive) {
                if process.parent().is_some_and(|parent| members.contains(&parent))
                    || self.contains(process)
                {
                    members.insert(process.pid());
                }
            }
            if members.len() == count {
                return;
            }
        }
    }

    fn contains(&self, process: &Process) -> bool {
        let entry = format!("{}=1", self.marker);
        cfg!(unix) && process.session_id() == Some(Pid::from_u32(self.leader))
            || process.environ().iter().any(|variable| *variable == *entry)
    }
}
