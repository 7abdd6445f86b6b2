//! How the rules' claims become the causes of a finding.

use indexmap::IndexSet;

use super::case::Claim;
use crate::compare::{Criteria, Verdict};
use crate::finding::{Cause, Explanation, Finding, First};

impl Finding {
    /// Adds the rules' claims as causes. The first claim gives the first difference.
    pub(super) fn add_claims(&mut self, claims: &[(Cause, Claim)], remarks: Vec<Explanation>) {
        for (at, (cause, claim)) in claims.iter().enumerate() {
            let explanation = claim.explanation(*cause);
            let earlier = claims[..at].iter().filter(|(other, _)| other == cause).count();
            match self.causes.iter_mut().find(|known| known.cause == *cause) {
                None => self.causes.push(explanation),
                // A second fault of the same kind is reported too. A third is most likely a loop.
                Some(known)
                    if earlier == 1 && known.tensors.first() != explanation.tensors.first() =>
                {
                    known.evidence += &format!(" {}", explanation.evidence);
                    let all = known.tensors.drain(..).chain(explanation.tensors);
                    known.tensors = Vec::from_iter(IndexSet::<_>::from_iter(all));
                }
                Some(_) => {}
            }
        }
        remarks.into_iter().for_each(|remark| remark.add_to(&mut self.remarks));
        self.remarks.retain(|remark| claims.iter().all(|(cause, _)| *cause != remark.cause));
        let first = claims.first().and_then(|(_, claim)| claim.tensors.first());
        self.first = first.map(First::at).or(self.first.take());
    }

    /// If the order of sums is not fixed, a difference that grew only from their rounding is `Close`.
    pub(super) fn accept_reduction_order(&mut self, criteria: &Criteria) {
        if criteria.unordered_sums
            && self.causes.len() == 1
            && self.has_cause(Cause::REDUCTION_ORDER)
        {
            self.verdict = Verdict::Close;
        }
    }
}
