//! The processes and folders to clean up if the program ends before its work does.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::members::ProcessSet;

pub struct Cleanup {
    pub process_sets: Vec<ProcessSet>,
    pub folders: Vec<PathBuf>,
}

pub fn lock() -> MutexGuard<'static, Cleanup> {
    static ALL: Mutex<Cleanup> =
        Mutex::new(Cleanup { process_sets: Vec::new(), folders: Vec::new() });
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends every process that the library started and removes its temporary folders, for a handler
/// of Ctrl-C. Until `then` returns, or exits, the work under way can neither start more nor finish.
pub fn abandon(then: impl FnOnce()) {
    let mut cleanup = lock();
    cleanup.process_sets.drain(..).for_each(|processes| processes.end());
    for folder in cleanup.folders.drain(..) {
        let _ = fs::remove_dir_all(folder);
    }
    then();
}
