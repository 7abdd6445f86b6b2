//! One file for each cause, and the order in which their rules are tried.

mod data_position_not_restored;
mod different_steps;
mod ema_not_restored;
mod ema_statistics_stale;
mod extra_optimizer_step;
mod gradient_scale_differs;
mod key_prefix;
mod local_batch_statistics;
mod loss_weighting;
mod missing_tensors;
mod mode_not_restored;
mod non_finite;
mod nondeterministic;
mod one_replica_kept;
mod optimizer_not_restored;
mod padded_evaluation;
mod parameters_not_optimized;
mod permuted;
mod precision_lost;
mod randomness_repeats;
mod reduction_order;
mod renamed;
mod replica_buffers_differ;
mod replica_statistics_differ;
mod replica_weights_differ;
mod replicas_averaged;
mod replicas_mixed;
mod rng_differs;
mod rng_not_restored;
mod rounding;
mod same_batch_on_ranks;
mod samples_differ;
mod save_not_atomic;
mod save_not_copied;
mod saved_mid_step;
mod scaler_not_restored;
mod schedule_differs;
mod scheduler_not_restored;
mod shape_mismatch;
mod start_differs;
pub(super) mod state_not_restored;
mod statistics_differ;
mod statistics_not_restored;
mod statistics_updated_by_evaluation;
mod statistics_updated_twice;
mod transposed;
mod unexplained;
mod weights_not_restored;

use std::str::FromStr;

use super::case::{Case, Claim, Occasion};
use super::clue::Clue;
use crate::finding::Cause;
use crate::state::Tensors;
use crate::support::text::did_you_mean;
use crate::{Error, Result};

/// Takes the open differences that a cause explains, if the rule matches.
type Rule = fn(&mut Case) -> Result<Option<Claim>>;

/// A tensor belongs to the first rule that matches, so the more specific rules come first.
const RULES: &[(Cause, Rule)] = &[
    (Cause::NON_FINITE, non_finite::rule),
    (Cause::REPLICA_WEIGHTS_DIFFER, replica_weights_differ::rule),
    (Cause::REPLICA_STATISTICS_DIFFER, replica_statistics_differ::rule),
    (Cause::REPLICA_BUFFERS_DIFFER, replica_buffers_differ::rule),
    (Cause::SAME_BATCH_ON_RANKS, same_batch_on_ranks::rule),
    (Cause::KEY_PREFIX, key_prefix::rule),
    (Cause::PRECISION_LOST, precision_lost::rule),
    (Cause::RENAMED, renamed::rule),
    (Cause::SAVE_NOT_COPIED, save_not_copied::rule),
    (Cause::PERMUTED, permuted::rule),
    (Cause::TRANSPOSED, transposed::rule),
    (Cause::LOCAL_BATCH_STATISTICS, local_batch_statistics::rule),
    (Cause::LOSS_WEIGHTING, loss_weighting::rule),
    (Cause::PADDED_EVALUATION, padded_evaluation::rule),
    (Cause::STATISTICS_UPDATED_BY_EVALUATION, statistics_updated_by_evaluation::rule),
    (Cause::EXTRA_OPTIMIZER_STEP, extra_optimizer_step::rule),
    (Cause::PARAMETERS_NOT_OPTIMIZED, parameters_not_optimized::rule),
    (Cause::RANDOMNESS_REPEATS, randomness_repeats::rule),
    (Cause::ONE_REPLICA_KEPT, one_replica_kept::rule),
    (Cause::REPLICAS_AVERAGED, replicas_averaged::rule),
    (Cause::REPLICAS_MIXED, replicas_mixed::rule),
    (Cause::STATISTICS_UPDATED_TWICE, statistics_updated_twice::rule),
    (Cause::EMA_STATISTICS_STALE, ema_statistics_stale::rule),
    (Cause::WEIGHTS_NOT_RESTORED, weights_not_restored::rule),
    (Cause::STATISTICS_NOT_RESTORED, statistics_not_restored::rule),
    (Cause::OPTIMIZER_NOT_RESTORED, optimizer_not_restored::rule),
    (Cause::SCHEDULER_NOT_RESTORED, scheduler_not_restored::rule),
    (Cause::SCALER_NOT_RESTORED, scaler_not_restored::rule),
    (Cause::EMA_NOT_RESTORED, ema_not_restored::rule),
    (Cause::RNG_NOT_RESTORED, rng_not_restored::rule),
    (Cause::DATA_POSITION_NOT_RESTORED, data_position_not_restored::rule),
    (Cause::MODE_NOT_RESTORED, mode_not_restored::rule),
    (Cause::DIFFERENT_STEPS, different_steps::rule),
    (Cause::STATE_NOT_RESTORED, state_not_restored::rule),
    (Cause::MISSING_TENSORS, missing_tensors::rule),
    (Cause::SHAPE_MISMATCH, shape_mismatch::rule),
    (Cause::REDUCTION_ORDER, reduction_order::rule),
    (Cause::ROUNDING, rounding::rule),
    (Cause::STATISTICS_DIFFER, statistics_differ::rule),
    (Cause::SAVED_MID_STEP, saved_mid_step::rule),
    (Cause::SAVE_NOT_ATOMIC, save_not_atomic::rule),
    (Cause::START_DIFFERS, start_differs::rule),
    (Cause::SAMPLES_DIFFER, samples_differ::rule),
    (Cause::RNG_DIFFERS, rng_differs::rule),
    (Cause::GRADIENT_SCALE_DIFFERS, gradient_scale_differs::rule),
    (Cause::SCHEDULE_DIFFERS, schedule_differs::rule),
    (Cause::NONDETERMINISTIC, nondeterministic::rule),
    (Cause::UNEXPLAINED, unexplained::rule),
];

/// Looks for a cause's signs in one checkpoint, with nothing to compare it with.
type Look = fn(&Tensors) -> Result<Option<Clue>>;

pub(super) const CLUES: &[(Cause, Look)] = &[
    (Cause::PRECISION_LOST, precision_lost::clue),
    (Cause::EMA_STATISTICS_STALE, ema_statistics_stale::clue),
    (Cause::SAVE_NOT_COPIED, save_not_copied::clue),
    (Cause::DIFFERENT_STEPS, different_steps::clue),
    (Cause::MISSING_TENSORS, missing_tensors::clue),
];

/// A script may convert or choose what it saves, so nothing else is a fault of a save.
const OF_SAVES: [Cause; 6] = [
    Cause::PRECISION_LOST,
    Cause::ONE_REPLICA_KEPT,
    Cause::REPLICAS_AVERAGED,
    Cause::SAVED_MID_STEP,
    Cause::SAVE_NOT_COPIED,
    Cause::SAVE_NOT_ATOMIC,
];

impl Case<'_> {
    /// Tries every rule in turn. `unexplained` is the last, and takes what is left.
    pub fn solve(&mut self) -> Result<Vec<(Cause, Claim)>> {
        let mut claims = Vec::new();
        if self.all.is_empty() && self.observations.is_empty() {
            return Ok(claims);
        }
        let is_save = matches!(self.occasion, Occasion::Save);
        for &(cause, rule) in RULES.iter().filter(|(cause, _)| !is_save || OF_SAVES.contains(cause))
        {
            if let Some(claim) = rule(self)? {
                self.named.push(cause);
                claims.push((cause, claim));
            }
        }
        Ok(claims)
    }
}

impl Cause {
    /// Every cause, in the order in which they are tried.
    pub fn all() -> impl Iterator<Item = Self> {
        RULES.iter().map(|(cause, _)| *cause)
    }

    /// The cause with this id.
    pub fn from_id(id: &str) -> Option<Self> {
        Self::all().find(|cause| cause.id() == id)
    }

    /// Whether it says that only rounding separates the two sides.
    pub(crate) fn is_rounding(self) -> bool {
        self == Self::ROUNDING || self == Self::REDUCTION_ORDER
    }
}

/// Reads an id as a user types it. The error suggests the nearest one.
impl FromStr for Cause {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = text.trim().to_lowercase().replace(['_', ' '], "-");
        Self::from_id(&id).ok_or_else(|| {
            let hint = did_you_mean(&id, Self::all().map(Self::id));
            let hint = if hint.is_empty() { "; `replicheck explain` lists them" } else { &hint };
            Error::input(format!("`{text}` is not a cause{hint}"))
        })
    }
}
