//! A step, forward or evaluation that both sides went through.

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
use crate::state::Name;
use crate::state::history::Event;

impl Walk<'_> {
    /// Carries the blame through a pass. `outputs` are those that it left different, where known.
    pub(super) fn pass(
        &mut self,
        stage: &Stage,
        outputs: &[Difference],
        examine: bool,
    ) -> Result<()> {
        let moments = stage.after.map(|id| &self.record.moments[id]);
        let event = &moments[0].event;
        let mut apart = differing(&self.record.moments, stage.after);
        if digests(moments[0], Gradients) != digests(moments[1], Gradients) {
            apart.insert(Gradients);
        }
        apart.extend(outputs.first().map(|_| Outputs));
        self.origins.iter_mut().for_each(Origin::spread);
        let earlier = self.flow.blame.clone();
        if *event == Event::Train {
            // An averaged copy takes its statistics from the model anew in every step.
            self.forgive(Ema, |origin| {
                let of_copy = |tensor: &&Difference| tensor.component() == Ema;
                let tensors = &origin.claim.tensors;
                tensors.iter().filter(of_copy).all(|tensor| tensor.name.role().is_statistic())
            });
        }
        let differences = if examine { self.survey(stage, *event == Event::Train)? } else { None };
        let arisen = match differences {
            Some(differences) => {
                self.examine(stage, &apart, [differences, outputs.to_vec()].concat(), &earlier)?
            }
            None => Blame::new(),
        };
        self.flow = self.flow.through(event, &apart, &arisen);
        self.heal_replicas(stage.after);
        // What still differs was not written over after all.
        for (part, origins) in earlier.into_iter().filter(|(part, _)| apart.contains(part)) {
            self.flow.blame.entry(part).or_insert(origins);
        }
        Ok(())
    }

    /// Puts what the earlier differences do not account for before the rules.
    fn examine(
        &mut self,
        stage: &Stage,
        apart: &BTreeSet<Component>,
        differences: Vec<Difference>,
        earlier: &Blame,
    ) -> Result<Blame> {
        let record = self.record;
        let mut arisen = Blame::new();
        let Some([subject, reference]) = record.states(stage.after) else { return Ok(arisen) };
        let event = &record.moments[stage.after[0]].event;
        let entered = differing(&record.moments, stage.before);
        let felt = |part: &Component| entered.contains(part) && !self.flow.idle.contains(part);
        let passes = Passes {
            traces: record.traces(stage.after)?,
            same_weights: !entered.contains(&Parameters),
            same_scaler: !entered.contains(&Scaler),
            same_state: ![Parameters, Data, Rng, Mode, Scaler].iter().any(felt),
            evaluation: *event == Event::Eval,
        };
        self.story.other_batches |= passes.other_batches();
        let layers = self.layers_apart(stage)?;
        self.flow.statistics_unread = passes.layers_line_up()
            && passes.first_to_differ().is_none_or(|[layer, _]| {
                !layer.statistics.is_empty() || !layers.contains(&format!("model.{}", layer.name))
            });
        let mut carried = self.flow.through(event, apart, &arisen).blame;
        carried.extend(
            earlier
                .iter()
                .filter(|(part, _)| !part.is_result())
                .map(|(part, origins)| (*part, origins.clone())),
        );
        // One layer's statistics do not feed another's.
        let by_layer =
            self.flow.is_only_carried(event, Statistics) && record.states(stage.before).is_some();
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
        self.story.remarks.append(&mut case.remarks);
        if passes
            .traces
            .iter()
            .all(|trace| trace.first().is_some_and(|pass| pass.shared_statistics))
        {
            self.forgive(Statistics, Origin::spares_first_replica);
        }
        let known = self.origins.len();
        for (cause, mut claim) in claims {
            if cause == Cause::UNEXPLAINED {
                self.drop_consequences(&mut claim, event, apart, &arisen);
            }
            self.add(&mut arisen, stage.after[0], cause, claim);
        }
        for origin in &mut self.origins[known..] {
            let through_layers =
                origin.claim.tensors.iter().any(|tensor| tensor.component().is_result());
            origin.first.layer =
                passes.first_layer().filter(|_| through_layers && passes.same_weights);
            origin.contained = false;
        }
        // Generators and counts that part in a pass record how it was cut. They did not steer it.
        self.flow.idle.extend([Rng, Data].into_iter().filter(|part| arisen.contains_key(part)));
        Ok(arisen)
    }

    /// Once one difference in a step is explained, those that are made from it are too.
    fn drop_consequences(
        &self,
        claim: &mut Claim,
        event: &Event,
        apart: &BTreeSet<Component>,
        arisen: &Blame,
    ) {
        let reached = self.flow.through(event, apart, arisen);
        let explained = |part| {
            reached.origins(part).any(|origin| arisen.values().any(|new| new.contains(&origin)))
        };
        claim
            .tensors
            .retain(|tensor| tensor.component() == Statistics || !explained(tensor.component()));
    }

    /// The layers whose running statistics differed on entering a stage, as `model.LAYER`.
    fn layers_apart(&self, stage: &Stage) -> Result<HashSet<String>> {
        let Some([a, b]) = self.record.states(stage.before) else { return Ok(HashSet::new()) };
        let statistic = |name: &Name| name.component() == Statistics;
        let found =
            Pairing::between(a, b).compare_names(statistic, self.criteria, &())?.differences;
        let valued = found.iter().filter(|tensor| matches!(tensor.gap, Gap::Values { .. }));
        Ok(valued.map(|tensor| owner(&tensor.name).to_owned()).collect())
    }
}
