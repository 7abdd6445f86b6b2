//! How long work tells its caller how far it has come. The library itself prints nothing.

use std::path::Path;

/// Receives the progress of long work, called from any thread. `()` ignores everything.
pub trait Progress: Sync {
    /// `units` more of work have been found: training steps, or bytes.
    fn expect(&self, _units: u64) {}

    /// What is being done now, such as "the resumed run".
    fn describe(&self, _activity: &str) {}

    /// A command that a file has named is about to run in `folder`.
    fn announce(&self, _command: &str, _folder: &Path) {}

    /// `units` more of work are done.
    fn advance(&self, _units: u64) {}
}

impl Progress for () {}
