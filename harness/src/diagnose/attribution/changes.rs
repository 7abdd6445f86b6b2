//! Events on one side only: loads, copies, edits and passes without a partner.

use std::collections::HashSet;

use super::Walk;
use super::timeline::{Stage, digests, is_pass, is_restoration};
use crate::Result;
use crate::compare::{Pairing, Side};
use crate::diagnose::Label;
use crate::diagnose::case::{Case, Claim, Load, Occasion};
use crate::finding::Cause;
use crate::state::Component;
use crate::state::history::{Event, Moment, MomentId};

impl Walk<'_> {
    /// Compares each change with the state before it, so that an earlier difference does not hide it.
    /// It is blamed only for tensors in which the sides now differ.
    pub(super) fn changes(&mut self, stage: &Stage, changes: &[(Side, MomentId)]) -> Result<()> {
        let mut claims = Vec::new();
        for &(side, id) in changes {
            let moment = &self.replay.moments[id];
            let Some(parent) = moment.parent() else { continue };
            let source = &*self.replay.moments[parent].job;
            let before = if source != &*moment.job {
                Label::Name(source)
            } else if is_restoration(moment) {
                Label::Phrase("the checkpoint")
            } else {
                Label::Phrase("its earlier state")
            };
            let found = self.change([id, parent], [Label::Name(&moment.job), before])?;
            claims.extend(found.into_iter().map(|(cause, claim)| (side, id, cause, claim)));
        }
        let differences = self.compare_after(stage, false)?.unwrap_or_default();
        let different: HashSet<_> = differences.iter().map(|tensor| &tensor.name).collect();
        let mut lasting = Vec::new();
        for (side, id, cause, claim) in &claims {
            // Blame an event that both jobs had only if no other event explains the difference.
            let theirs = || claims.iter().filter(|other| other.0 != *side);
            let shared = theirs().any(|other| other.2 == *cause);
            let others = theirs().filter(|other| shared && other.2 != *cause);
            let taken: HashSet<_> =
                others.flat_map(|other| &other.3.tensors).map(|tensor| &tensor.name).collect();
            let mut claim = claim.clone();
            claim
                .tensors
                .retain(|tensor| different.contains(&tensor.name) && !taken.contains(&tensor.name));
            lasting.push((*id, *cause, claim));
        }
        self.add_origins(stage, lasting);
        Ok(())
    }

    /// Why the state at a moment differs from the state that it continues.
    pub(super) fn change(
        &self,
        pair: [MomentId; 2],
        labels: [Label; 2],
    ) -> Result<Vec<(Cause, Claim)>> {
        let Some(states) = self.replay.states(pair) else { return Ok(Vec::new()) };
        let moment = &self.replay.moments[pair[0]];
        let load = load(moment, moment.previous.map(|id| &self.replay.moments[id]));
        let occasion = if is_restoration(moment) {
            Occasion::Load(&load)
        } else {
            Occasion::Edit { by_pass: is_pass(moment) }
        };
        let differences = self.compare(states, false)?;
        let pairing = Pairing::between(states[0], states[1]);
        Case::new(&pairing, labels, self.criteria, occasion, &differences).solve()
    }
}

/// What a load changed, judging by the digests before and after it.
fn load(after: &Moment, before: Option<&Moment>) -> Load {
    let skipped = match &after.event {
        Event::Load { skipped } => skipped.clone(),
        _ => Vec::new(),
    };
    let Some(before) = before else { return Load { skipped, ..Load::default() } };
    let parts: Vec<Component> =
        after.digests.0.keys().copied().filter(|part| !part.is_result()).collect();
    let unchanged =
        parts.iter().copied().filter(|&part| digests(after, part) == digests(before, part));
    let replicas = parts.iter().map(|&part| digests(after, part).len()).max().unwrap_or(0);
    let untouched = |replica: &usize| {
        let of =
            |moment, part| digests(moment, part).get(*replica).or(digests(moment, part).first());
        // A replica with no optimizer state has the digest of nothing, or none.
        parts.iter().all(|&part| of(after, part).unwrap_or(&0) == of(before, part).unwrap_or(&0))
    };
    let mut passed_over: Vec<_> = (0..replicas).filter(untouched).collect();
    if passed_over.len() == replicas {
        passed_over.clear();
    }
    Load { skipped, unchanged: unchanged.collect(), passed_over }
}
