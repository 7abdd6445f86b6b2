//! The calls and generators to blame for the causes of a resume.

use super::claims::observed;
use super::facts::{Fact, Observation};
use crate::finding::{Cause, Explanation};

pub(in crate::diagnose) fn of(cause: &Explanation, seen: &[Observation]) -> Vec<String> {
    let load = |site: &String| format!("{site} load_state_dict");
    if cause.cause == Cause::RNG_NOT_RESTORED {
        let generators = cause.tensors.iter().filter_map(|name| name.strip_prefix("rng."));
        let evaluations = observed!(seen, Fact::MisplacedEvaluation { site, .. } => site);
        let evaluations = evaluations.map(|(_, site)| format!("{site} evaluation"));
        return generators.map(String::from).chain(evaluations).collect();
    }
    // The evidence names the line of a load that is to blame.
    let optimizers = observed!(seen, Fact::OptimizerLoaded { site } => site);
    let modules = observed!(seen, Fact::MissingKeys(load) => &load.site);
    let sites = optimizers.chain(modules).map(|(_, site)| site);
    sites.filter(|site| cause.evidence.contains(&format!("{site} "))).map(load).collect()
}
