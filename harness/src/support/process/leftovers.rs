//! The list of what must be cleared away if the program ends before its work does.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::members::Family;

pub struct Leftovers {
    pub families: Vec<Family>,
    pub folders: Vec<PathBuf>,
}

pub fn lock() -> MutexGuard<'static, Leftovers> {
    static ALL: Mutex<Leftovers> =
        Mutex::new(Leftovers { families: Vec::new(), folders: Vec::new() });
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends every process that the library started and removes its temporary folders, for a handler
/// of Ctrl-C. Until `then` returns, or exits, the work under way can neither start more nor finish.
pub fn abandon(then: impl FnOnce()) {
    let mut leftovers = lock();
    leftovers.families.drain(..).for_each(|family| family.end());
    for folder in leftovers.folders.drain(..) {
        let _ = fs::remove_dir_all(folder);
    }
    then();
}
