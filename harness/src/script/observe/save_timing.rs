//! Where in its step a save comes, and whether the training waits for it.

use crate::diagnose::observations::{At, Evidence, Fact, Relation, Saving};
use crate::script::recording::{Kind, Part, Pass, Rank, Recording, SaveCall, Trait};

/// The evidence of something that was seen of a save before `pass`.
pub fn evidence(recording: &Recording, pass: usize, saving: Saving) -> Evidence {
    let steps_done = recording.steps_before(pass.saturating_sub(1));
    let mut evidence = Evidence::new(Relation::Saved, 1);
    let at = At { steps_done, rank: 0, has_ranks: false };
    evidence.observations.push(at.observe(Fact::Saving(saving)));
    evidence
}

/// The first save whose tensors changed while another thread wrote them, and the pass that found it.
pub fn changed_while_written(recording: &Recording, was_delayed: bool) -> Option<(usize, Saving)> {
    let mut saves = recording.ranks.iter().flat_map(|rank| &rank.background_saves);
    let save = saves.find(|save| save.has_changed)?.clone();
    let (site, objects, tensors) = (save.site, save.objects, save.shared);
    Some((save.before, Saving::ChangedWhileWritten { site, objects, tensors, was_delayed }))
}

/// The first save of tensors that were kept from an earlier step and not copied, and the pass after it.
pub fn kept_without_copy(recording: &Recording) -> Option<(usize, Saving)> {
    recording.ranks.iter().flat_map(|rank| &rank.save_calls).find_map(|call| {
        let ((taken_at, steps_then), site) = (call.kept.clone()?, call.site.clone());
        Some((call.before, Saving::KeptWithoutCopy { site, taken_at, steps_then }))
    })
}

/// A save that came before all of its step was done. That is harmless if a resumed run does the rest.
pub struct EarlySave<'a> {
    rank: &'a Rank,
    call: &'a SaveCall,
    next: &'a Pass,
    /// What was still as in the pass before, and changed before the next.
    behind: Vec<(Part, &'a str)>,
    /// The passes since the last step.
    accumulated: &'a [Pass],
}

impl<'a> EarlySave<'a> {
    pub fn of(rank: &'a Rank, call: &'a SaveCall) -> Option<Self> {
        let (last, next) =
            (rank.passes.get(call.before.checked_sub(1)?)?, rank.passes.get(call.before)?);
        let is_behind = |&(part, object): &(Part, &str)| {
            let saved = call.digest(part, object);
            // State that was never loaded would look the same as the first pass's.
            saved == last.digest(part, object)
                && saved != rank.passes[0].digest(part, object)
                && !rank.is_plain_copy(object, next)
        };
        let changed = |part| last.differing(next, part).map(move |object| (part, object));
        let behind: Vec<_> =
            changed(Part::Parameters).chain(changed(Part::State)).filter(is_behind).collect();
        let before = &rank.passes[..call.before];
        let accumulated = &before[before.partition_point(|pass| pass.steps < next.steps)..];
        (!behind.is_empty() || !accumulated.is_empty()).then_some(Self {
            rank,
            call,
            next,
            behind,
            accumulated,
        })
    }

    pub fn pass(&self) -> usize {
        self.call.before
    }

    /// What one run shows: the file holds a scheduler or a scaler, whose update ends each step.
    pub fn in_file(&self) -> Option<Saving> {
        let is_in_file = |object: &str| {
            self.rank
                .kind(object)
                .is_some_and(|kind| kind != Kind::Optimizer && self.call.holds.contains(&kind))
                && !self.call.stepped_early.iter().any(|early| early == object)
        };
        // A resumed run may well repeat a step that had not begun to change the model.
        let has_stepped =
            !self.behind.iter().any(|(_, object)| self.rank.has(object, Trait::Trained));
        self.before_update(|_, object| has_stepped && is_in_file(object), false)
    }

    /// What the first pass of a run that resumed from this save shows. Both stored their full state.
    pub fn after_resume(&self, resumed: &Rank) -> Option<Saving> {
        let first = resumed.first_after_load()?;
        let last = &self.rank.passes[self.call.before - 1];
        let step =
            self.rank.passes[..self.call.before].iter().filter(|pass| pass.steps == last.steps);
        let goes_back = |pass: &Pass| {
            let mut weights = pass.differing(first, Part::Parameters);
            pass.batch == first.batch
                && !weights.any(|object| self.rank.has(object, Trait::Trained))
        };
        if step.into_iter().any(goes_back) {
            return None;
        }
        let is_as_saved =
            |part, object: &str| first.digest(part, object) == self.call.digest(part, object);
        let has_gradients = |pass: &Pass| {
            pass.values.iter().flatten().any(|value| value.part == Part::PendingGradients)
        };
        let is_lost = !self.accumulated.is_empty()
            && has_gradients(self.next)
            && first.values.is_some()
            && !has_gradients(first);
        let (site, passes) = (self.call.site.clone(), self.accumulated.len());
        self.before_update(is_as_saved, true)
            .or(is_lost.then_some(Saving::InsideAccumulation { site, passes }))
    }

    fn before_update(
        &self,
        counts: impl Fn(Part, &str) -> bool,
        was_resumed: bool,
    ) -> Option<Saving> {
        let behind = self.behind.iter().filter(|(part, object)| counts(*part, object));
        let objects: Vec<_> = behind.map(|(_, object)| object.to_string()).collect();
        (!objects.is_empty()).then(|| Saving::BeforeUpdate {
            site: self.call.site.clone(),
            objects,
            was_resumed,
        })
    }
}
