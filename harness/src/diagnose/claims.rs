//! How the rules' claims become the causes of a finding.

use indexmap::IndexSet;

use super::case::Claim;
use crate::compare::{Criteria, Verdict};
use crate::finding::{Cause, Explanation, Finding, First};

impl Finding {
    /// Takes the rules' claims as its causes. The first says where to look.
    pub(super) fn adopt(&mut self, claims: &[(Cause, Claim)], remarks: Vec<Explanation>) {
        for (at, (cause, claim)) in claims.iter().enumerate() {
            let explanation = claim.explanation(*cause);
            let earlier = claims[..at].iter().filter(|(other, _)| other == cause).count();
            match self.causes.iter_mut().find(|known| known.cause == *cause) {
                None => self.causes.push(explanation),
                // A second fault of one kind is told too. A third is most likely a loop.
                Some(known)
                    if earlier == 1 && known.tensors.first() != explanation.tensors.first() =>
                {
                    known.evidence += &format!(" {}", explanation.evidence);
                    known.tensors = IndexSet::<_>::from_iter(
                        known.tensors.drain(..).chain(explanation.tensors),
                    )
                    .into_iter()
                    .collect();
                }
                Some(_) => {}
            }
        }
        remarks.into_iter().for_each(|remark| remark.add_to(&mut self.remarks));
        self.remarks.retain(|remark| claims.iter().all(|(cause, _)| *cause != remark.cause));
        let first = claims.first().and_then(|(_, claim)| claim.tensors.first());
        self.first = first.map(First::at).or(self.first.take());
    }

    /// Where sums keep no one order, what grew from their rounding alone is `Close`.
    pub(super) fn excuse_reduction_order(&mut self, criteria: &Criteria) {
        if criteria.unordered_sums
            && self.causes.len() == 1
            && self.has_cause(Cause::REDUCTION_ORDER)
        {
            self.verdict = Verdict::Close;
        }
    }
}
