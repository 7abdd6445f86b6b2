//! Does the state change as it should, and only in training? The straight run shows it.

use super::findings::of_one_run;
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::script::observe;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    of_one_run(&observe::of_training(&runs.straight)).map(Outcome::Ran)
}
