//! How a difference spreads from one component of the state to the next.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::Component::{self, *};
use crate::state::history::Event;

/// For each component that differs, the indices of the origins to blame.
pub type Blame = BTreeMap<Component, BTreeSet<usize>>;

/// A pass writes the components in this order, so each one reads the new values of the earlier ones.
const WRITTEN: [Component; 12] = [
    Outputs, Gradients, Statistics, Optimizer, Parameters, Scaler, Scheduler, Ema, Rng, Data, Mode,
    Other,
];

/// Where each difference between two histories came from, at some stage.
#[derive(Clone, Default)]
pub struct Flow {
    pub blame: Blame,
    /// Components that differed without any effect, such as a generator that nothing draws from.
    pub inactive: BTreeSet<Component>,
    /// The current pass is known not to read the running statistics.
    pub statistics_unread: bool,
    /// The schedule sets the optimizer's momentum, and so can change the optimizer's state.
    pub momentum_is_scheduled: bool,
}

impl Flow {
    pub fn origins(&self, part: Component) -> impl Iterator<Item = usize> {
        self.blame.get(&part).into_iter().flatten().copied()
    }

    /// The blame after a pass. `differing` differ after it, and `new_blame` began in it.
    pub fn through(
        &self,
        event: &Event,
        differing: &BTreeSet<Component>,
        new_blame: &Blame,
    ) -> Self {
        let mut next = Self { statistics_unread: false, ..self.clone() };
        let mut written = WRITTEN;
        if *event == Event::Eval {
            // A broadcast comes before the forward, and nothing moves the statistics after it.
            written.sort_by_key(|&part| part != Statistics);
        }
        for part in written {
            let (certain, possible) = inputs(event, part);
            if !differing.contains(&part) {
                if *event == Event::Train && matches!(part, Gradients | Parameters) {
                    let had_no_effect = |input: &&Component| {
                        matches!(input, Rng | Data | Mode | Scheduler)
                            && self.blame.contains_key(input)
                    };
                    next.inactive.extend(certain.iter().filter(had_no_effect));
                }
                next.blame.remove(&part);
                continue;
            }
            let has_effect =
                certain.iter().filter(|&&input| input == part || !next.inactive.contains(&input));
            let mut origins: BTreeSet<_> =
                has_effect.flat_map(|&input| next.origins(input)).collect();
            origins.extend(new_blame.get(&part).into_iter().flatten());
            if origins.is_empty() {
                let read = |input: &&Component| **input != Statistics || !self.statistics_unread;
                let inputs = certain.iter().chain(possible.iter().filter(read));
                let by_momentum =
                    (part == Optimizer && self.momentum_is_scheduled).then_some(&Scheduler);
                origins =
                    inputs.chain(by_momentum).flat_map(|&input| next.origins(input)).collect();
            }
            if origins.is_empty() {
                next.blame.remove(&part);
            } else {
                next.blame.insert(part, origins);
            }
        }
        next
    }

    /// Whether no input of `part` differs in a pass, except its own previous value.
    pub fn is_only_carried(&self, event: &Event, part: Component) -> bool {
        let mut others = inputs(event, part).0.iter().filter(|&&input| input != part);
        others.all(|input| self.inactive.contains(input) || !self.blame.contains_key(input))
    }
}

/// The inputs of a component in a pass: in all models, and in some. The second kind is blamed only if
/// nothing else is. Training never reads the EMA, and usually not the running statistics.
fn inputs(event: &Event, part: Component) -> (&'static [Component], &'static [Component]) {
    match (event, part) {
        (Event::Eval, Outputs) => (&[Parameters, Statistics], &[Ema]),
        (Event::Train | Event::Forward, Outputs) => (&[Parameters, Data, Rng, Mode], &[Statistics]),
        (Event::Train | Event::Forward, Statistics) => {
            (&[Statistics, Parameters, Data, Rng, Mode], &[])
        }
        (Event::Train, Gradients) => (&[Parameters, Data, Rng, Mode], &[Statistics, Scaler]),
        (Event::Train, Optimizer) => (&[Optimizer, Gradients], &[Parameters, Scaler]),
        (Event::Train, Parameters) => (&[Parameters, Gradients, Optimizer, Scheduler], &[Scaler]),
        (Event::Train, Scaler) => (&[Scaler], &[Gradients]),
        (Event::Train, Ema) => (&[Ema, Parameters, Statistics], &[]),
        _ => {
            let at = WRITTEN.iter().position(|&written| written == part).unwrap_or(0);
            (&WRITTEN[at..=at], &[])
        }
    }
}
