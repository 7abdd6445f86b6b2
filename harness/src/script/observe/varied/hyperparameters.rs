//! The hyperparameters of a step. The following run takes the leading run's where it can, so that
//! the updates can still be compared.

use std::collections::BTreeMap;

use super::step::{StepPair, updates};
use crate::compare::tolerance;
use crate::diagnose::observations::{How, RunDifference};
use crate::script::recording::different_hyperparameters;

/// An optimizer's name, and its hyperparameters on two sides.
type Sides<'a> = (&'a str, [&'a BTreeMap<String, String>; 2]);

fn beyond_rounding<'a>((_, sides): Sides<'a>) -> impl Iterator<Item = (&'a str, [&'a str; 2])> {
    different_hyperparameters(sides).filter(|(key, texts)| match texts.map(str::parse::<f64>) {
        [Ok(own), Ok(right)] => (own - right).abs() > tolerance::SCALAR_RTOL * right.abs(),
        _ => !key.ends_with("fused"),
    })
}

/// As the two runs' scripts set them on rank 0.
fn recorded<'a>(pair: &StepPair<'a>) -> impl Iterator<Item = Sides<'a>> {
    let both = pair.actual.updates().zip(pair.expected.updates());
    both.map(|(own, right)| (&*own.optimizer, [&own.hyperparameters, &right.hyperparameters]))
}

/// Before and after any rank took them. The runs may group their parameters differently.
fn taken<'a>(pair: &StepPair<'a>) -> impl Iterator<Item = Sides<'a>> {
    let all = pair.actual.ranks.iter().flat_map(|(_, step)| &step.hyperparameters);
    all.map(|one| (&*one.optimizer, [&one.own, &one.taken]))
}

pub fn difference(pair: &StepPair) -> Option<RunDifference> {
    recorded(pair).chain(taken(pair)).find_map(|sides| {
        let owned = |(key, texts): (&str, [&str; 2])| (key.to_owned(), texts.map(String::from));
        let values = Vec::from_iter(beyond_rounding(sides).map(owned));
        let key = &values.first()?.0;
        let (tensors, source) =
            (pair.differs_in(format!("optimizer.{key}")), format!("{}.{key}", sides.0));
        Some(RunDifference::new(How::Hyperparameters(values), tensors).blaming([source]))
    })
}

/// The first that still differed in the update.
pub fn not_taken<'a>(pair: &StepPair<'a>) -> Option<&'a str> {
    let taken = Vec::from_iter(taken(pair).flat_map(beyond_rounding));
    recorded(pair).flat_map(beyond_rounding).find(|one| !taken.contains(one)).map(|one| one.0)
}

/// The first that differs between the following run's ranks, if taking them may have hidden that.
pub fn between_ranks<'a>(pair: &StepPair<'a>) -> Option<&'a str> {
    taken(pair).next()?;
    let others = pair.actual.ranks[1..].iter();
    let both = others.flat_map(|(rank, step)| updates(rank, step).zip(pair.actual.updates()));
    let sides =
        both.map(|(own, first)| (&*own.optimizer, [&own.hyperparameters, &first.hyperparameters]));
    sides.flat_map(beyond_rounding).next().map(|one| one.0)
}
