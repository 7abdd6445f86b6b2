//! A step, forward pass or evaluation that both sides ran.

use std::collections::{BTreeSet, HashSet};

use super::flow::Blame;
use super::timeline::{Stage, differing, digests};
use super::{Origin, Walk};
use crate::Result;
use crate::compare::{Difference, Gap, Pairing};
use crate::diagnose::case::{Case, Claim, Occasion, owner};
use crate::diagnose::passes::Passes;
use crate::finding::Cause;
use crate::state::Component::{self, *};
use crate::state::history::Event;
use crate::state::{Name, names};

impl Walk<'_> {
    /// Carries the blame through a pass. `outputs` are the outputs that differ after it, if known.
    pub(super) fn pass(
        &mut self,
        stage: &Stage,
        outputs: &[Difference],
        examine: bool,
    ) -> Result<()> {
        let moments = stage.after.map(|id| &self.replay.moments[id]);
        let event = &moments[0].event;
        let mut different = differing(&self.replay.moments, stage.after);
        if digests(moments[0], Gradients) != digests(moments[1], Gradients) {
            different.insert(Gradients);
        }
        different.extend(outputs.first().map(|_| Outputs));
        self.origins.iter_mut().for_each(Origin::spread);
        let earlier = self.flow.blame.clone();
        if *event == Event::Train {
            // The EMA copies its statistics from the model again in every step.
            self.clear_blame(Ema, |origin| {
                let of_copy = |tensor: &&Difference| tensor.component() == Ema;
                let tensors = &origin.claim.tensors;
                tensors.iter().filter(of_copy).all(|tensor| tensor.name.role().is_statistic())
            });
        }
        let differences =
            if examine { self.compare_after(stage, *event == Event::Train)? } else { None };
        let new_blame = match differences {
            Some(differences) => {
                self.examine(stage, &different, [differences, outputs.to_vec()].concat(), &earlier)?
            }
            None => Blame::new(),
        };
        self.flow = self.flow.through(event, &different, &new_blame);
        self.clear_blame_after_broadcast(stage.after);
        // What still differs was not overwritten.
        for (part, origins) in earlier.into_iter().filter(|(part, _)| different.contains(part)) {
            self.flow.blame.entry(part).or_insert(origins);
        }
        Ok(())
    }

    /// Runs the rules on the differences that earlier ones do not explain.
    fn examine(
        &mut self,
        stage: &Stage,
        different: &BTreeSet<Component>,
        differences: Vec<Difference>,
        earlier: &Blame,
    ) -> Result<Blame> {
        let replay = self.replay;
        let mut new_blame = Blame::new();
        let Some([subject, reference]) = replay.states(stage.after) else { return Ok(new_blame) };
        let event = &replay.moments[stage.after[0]].event;
        let entered = differing(&replay.moments, stage.before);
        let has_effect =
            |part: &Component| entered.contains(part) && !self.flow.inactive.contains(part);
        let passes = Passes {
            traces: replay.traces(stage.after)?,
            same_weights: !entered.contains(&Parameters),
            same_scaler: !entered.contains(&Scaler),
            same_state: ![Parameters, Data, Rng, Mode, Scaler].iter().any(has_effect),
            evaluation: *event == Event::Eval,
        };
        self.attribution.different_batches |= passes.different_batches();
        let buffers = self.buffers_that_differed(stage)?;
        let layers: HashSet<&str> = buffers.iter().map(|name| owner(name)).collect();
        // Any node may read a buffer that is not a BatchNorm's.
        let only_statistics = buffers.iter().all(|name| name.role().is_statistic());
        self.flow.statistics_unread = passes.layers_match_up()
            && passes.first_to_differ().is_none_or(|[layer, _]| {
                !layer.statistics.is_empty()
                    || only_statistics && !layers.contains(&*format!("model.{}", layer.module()))
            });
        self.flow.momentum_is_scheduled = subject.replicas[0].contains_key(names::MOMENTUM);
        let mut carried = self.flow.through(event, different, &new_blame).blame;
        carried.extend(
            earlier
                .iter()
                .filter(|(part, _)| !part.is_result())
                .map(|(part, origins)| (*part, origins.clone())),
        );
        // One layer's statistics do not affect another's.
        let by_layer =
            self.flow.is_only_carried(event, Statistics) && replay.states(stage.before).is_some();
        let pairing = Pairing::between(subject, reference);
        let mut case =
            Case::new(&pairing, self.labels, self.criteria, Occasion::Pass(&passes), &differences);
        case.take(|tensor| match tensor.component() {
            Statistics if by_layer && matches!(tensor.gap, Gap::Values { .. }) => {
                layers.contains(owner(&tensor.name))
            }
            part => carried.contains_key(&part),
        });
        let claims = case.solve()?;
        self.attribution.remarks.append(&mut case.remarks);
        if passes
            .traces
            .iter()
            .all(|trace| trace.first().is_some_and(|pass| pass.shared_statistics))
        {
            self.clear_blame(Statistics, Origin::leaves_replica_0_intact);
        }
        let known = self.origins.len();
        for (cause, mut claim) in claims {
            if cause == Cause::UNEXPLAINED {
                self.drop_consequences(&mut claim, event, different, &new_blame);
            }
            self.add(&mut new_blame, stage.after[0], cause, claim);
        }
        for origin in &mut self.origins[known..] {
            let through_layers =
                origin.claim.tensors.iter().any(|tensor| tensor.component().is_result());
            origin.first.layer =
                passes.first_layer().filter(|_| through_layers && passes.same_weights);
            origin.is_local = false;
        }
        // Generators and counters that diverge in a pass only record how it was split.
        self.flow
            .inactive
            .extend([Rng, Data].into_iter().filter(|part| new_blame.contains_key(part)));
        Ok(new_blame)
    }

    /// Once a difference in a step is explained, so are those that are computed from it.
    fn drop_consequences(
        &self,
        claim: &mut Claim,
        event: &Event,
        different: &BTreeSet<Component>,
        new_blame: &Blame,
    ) {
        let reached = self.flow.through(event, different, new_blame);
        let explained = |part| {
            reached.origins(part).any(|origin| new_blame.values().any(|new| new.contains(&origin)))
        };
        claim
            .tensors
            .retain(|tensor| tensor.component() == Statistics || !explained(tensor.component()));
    }

    /// The buffers whose values differed before a stage.
    fn buffers_that_differed(&self, stage: &Stage) -> Result<Vec<Name>> {
        let Some([a, b]) = self.replay.states(stage.before) else { return Ok(Vec::new()) };
        let statistic = |name: &Name| name.component() == Statistics;
        let found =
            Pairing::between(a, b).compare_names(statistic, self.criteria, &())?.differences;
        let valued = found.iter().filter(|tensor| matches!(tensor.gap, Gap::Values { .. }));
        Ok(valued.map(|tensor| tensor.name.clone()).collect())
    }
}
