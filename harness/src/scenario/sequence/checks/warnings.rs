//! Comparisons that pass although they check less than their author probably meant.

use crate::compare::Criteria;
use crate::state::State;
use crate::state::history::{Event, Moment};

/// The planner refuses a pattern that can never match. This finds one that does not match yet.
pub fn of_patterns(criteria: &Criteria, states: &[&State]) -> Vec<String> {
    let names = || states.iter().flat_map(|state| &state.replicas).flat_map(|one| one.keys());
    let unmatched = criteria.only.iter().filter(|only| !names().any(|name| only.matches(name)));
    unmatched
        .map(|only| format!("`{}` in `only` matches no tensor at this point.", only.0))
        .collect()
}

/// `main` is built where it is first named, so a forgotten `job` key compares a fresh model.
pub fn of_job(latest: &Moment) -> Option<String> {
    (&*latest.job == "main" && latest.event == Event::Build).then(|| {
        "`main` has not been trained or loaded. Check the entry's `job` and `with`.".into()
    })
}
