//! Do two fresh runs agree? They are compared up to the end of the shorter one.

use crate::Result;
use crate::finding::Finding;
use crate::script::observe;
use crate::script::recording::Recording;

/// The finding, if they do not.
pub fn check(first: &Recording, second: &Recording) -> Result<Option<Finding>> {
    observe::of_repeat(first, second).map(|evidence| evidence.diagnose()).transpose()
}
