//! How a difference travels from one part of the state to the next.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::Component::{self, *};
use crate::state::history::Event;

/// The origins, by index, that each differing part of the state owes its difference to.
pub type Blame = BTreeMap<Component, BTreeSet<usize>>;

/// A pass writes the parts in this order, so each reads the earlier ones as the pass left them.
const WRITTEN: [Component; 12] = [
    Outputs, Gradients, Statistics, Optimizer, Parameters, Scaler, Scheduler, Ema, Rng, Data, Mode,
    Other,
];

/// Where each difference between two lineages came from, as of some stage.
#[derive(Clone, Default)]
pub struct Flow {
    pub blame: Blame,
    /// Parts that were seen to differ to no effect, such as a generator that nothing draws from.
    pub idle: BTreeSet<Component>,
    /// The running statistics are known to be no input of the pass at hand.
    pub statistics_unread: bool,
}

impl Flow {
    pub fn origins(&self, part: Component) -> impl Iterator<Item = usize> {
        self.blame.get(&part).into_iter().flatten().copied()
    }

    /// The blame after a pass that left `differing` apart, and in which `arisen` began.
    pub fn through(&self, event: &Event, differing: &BTreeSet<Component>, arisen: &Blame) -> Self {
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
                    let unfelt = |input: &&Component| {
                        matches!(input, Rng | Data | Mode | Scheduler)
                            && self.blame.contains_key(input)
                    };
                    next.idle.extend(certain.iter().filter(unfelt));
                }
                next.blame.remove(&part);
                continue;
            }
            let felt =
                certain.iter().filter(|&&input| input == part || !next.idle.contains(&input));
            let mut origins: BTreeSet<_> = felt.flat_map(|&input| next.origins(input)).collect();
            origins.extend(arisen.get(&part).into_iter().flatten());
            if origins.is_empty() {
                let read = |input: &&Component| **input != Statistics || !self.statistics_unread;
                let inputs = certain.iter().chain(possible.iter().filter(read));
                origins = inputs.flat_map(|&input| next.origins(input)).collect();
            }
            match origins.is_empty() {
                true => next.blame.remove(&part),
                false => next.blame.insert(part, origins),
            };
        }
        next
    }

    /// Whether a pass makes `part` from nothing that differs, but for what it held before.
    pub fn is_only_carried(&self, event: &Event, part: Component) -> bool {
        let mut others = inputs(event, part).0.iter().filter(|&&input| input != part);
        others.all(|input| self.idle.contains(input) || !self.blame.contains_key(input))
    }
}

/// What a pass makes a part from: always, and in some models. The second kind is blamed only where
/// nothing else is. Training reads neither the averaged copy nor, as a rule, running statistics.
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
