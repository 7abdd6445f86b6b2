//! Do the ranks train one model? Any one run shows it.

use crate::Result;
use crate::finding::Finding;
use crate::script::observe;
use crate::script::recording::Recording;

/// The finding, if they do not.
pub fn check(run: &Recording) -> Result<Option<Finding>> {
    observe::of_ranks(run).map(|evidence| evidence.diagnose()).transpose()
}
