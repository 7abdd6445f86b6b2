//! What a resumed run produces besides its training: its evaluations, and the names of its saves.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use indexmap::IndexSet;

use crate::diagnose::observations::{At, Evidence, Fact, Observation};
use crate::script::alignment::Alignment;
use crate::script::launch::Run;
use crate::script::recording::saves::Save;
use crate::script::recording::{Evaluation, Rank, Recording};

/// A save in the background may be this many passes late.
const LATE: usize = 3;

/// The results that a second fresh run was seen to repeat. Only those can be held against a resume.
pub struct Repeatable {
    /// Names may hold the time, and a script may save by the clock.
    save_names: bool,
    /// When it writes other files than the checkpoint, such as its best weights.
    save_calls: bool,
    /// The lines that evaluate.
    sites: HashSet<String>,
}

impl Repeatable {
    pub fn between(first: &Run, second: &Run) -> Self {
        let mut saves = first.saves.iter().zip(&second.saves);
        let save_names = saves.all(|(a, b)| a.completed_at.abs_diff(b.completed_at) < LATE)
            && names(&second.saves).is_subset(&names(&first.saves));
        let alignment = Alignment::from_the_start(&first.recording, &second.recording);
        let save_calls = save_names && different_calls(alignment).is_none();
        let pairs = evaluations(alignment);
        let mut sites: HashSet<_> = pairs.iter().map(|(_, [own, _])| own.site.clone()).collect();
        for (_, [own, _]) in pairs.iter().filter(|(_, [own, right])| own.outputs != right.outputs) {
            sites.remove(&own.site);
        }
        Self { save_names, save_calls, sites }
    }

    /// `runs` are the resumed and the straight one, whose save was complete at `saved_at`.
    pub fn add_differences(
        &self,
        evidence: &mut Evidence,
        alignment: Alignment,
        runs: [&Run; 2],
        saved_at: usize,
    ) {
        if alignment.divergence().is_none() {
            evidence.later.push(self.different_evaluation(alignment).into_iter().collect());
        }
        if self.save_names && runs[0].failure.is_none() {
            let may_differ = !self.save_calls || alignment.divergence().is_some();
            let different = different_saves(alignment, runs, saved_at)
                .or_else(|| different_calls(alignment).filter(|_| !may_differ));
            evidence.later.push(different.into_iter().collect());
        }
    }

    fn different_evaluation(&self, alignment: Alignment) -> Option<Observation> {
        let differs = |(_, [own, right]): &(At, [&Evaluation; 2])| {
            own.outputs != right.outputs && self.sites.contains(&own.site)
        };
        let different = evaluations(alignment).into_iter().filter(differs);
        let (at, [own, right]) = different.min_by_key(|(at, _)| at.steps_done)?;
        let (site, same_batch) = (own.site.clone(), own.batch == right.batch);
        Some(at.observe(Fact::DifferentEvaluation { site, same_batch }))
    }
}

/// The evaluations that both runs made from the same lines after the same pass.
fn evaluations(alignment: Alignment<'_>) -> Vec<(At, [&Evaluation; 2])> {
    fn by_offset(rank: &Rank, first: usize) -> BTreeMap<usize, Vec<&Evaluation>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for one in rank.evaluations.iter().filter(|one| one.before > first) {
            groups.entry(one.before - first).or_default().push(one);
        }
        groups
    }
    let mut pairs = Vec::new();
    for (own, rank) in alignment.actual.ranks.iter().zip(&alignment.expected.ranks) {
        let expected = by_offset(rank, alignment.from);
        for (offset, own) in by_offset(own, alignment.start) {
            let Some(right) = expected.get(&offset) else { continue };
            let steps_done = alignment.expected.steps_before(alignment.from + offset);
            let at = At { steps_done, rank: rank.number, ..alignment.at_start() };
            let same_lines = own.iter().zip(right).take_while(|(a, b)| a.site == b.site);
            pairs.extend(same_lines.map(|(&own, &right)| (at, [own, right])));
        }
    }
    pairs
}

fn different_saves(alignment: Alignment, runs: [&Run; 2], saved_at: usize) -> Option<Observation> {
    let Alignment { from, start, .. } = alignment;
    let is_stopped = runs.iter().any(|run| run.halted);
    let end = if is_stopped { alignment.len().saturating_sub(LATE) } else { usize::MAX };
    let written = |run: &Run, after: usize, last: usize| {
        names(run.saves.iter().filter(|save| (after + 1..=last).contains(&save.completed_at)))
    };
    let own = written(runs[0], start, start.saturating_add(end));
    let right = written(runs[1], saved_at.max(from), from.saturating_add(end));
    // A save at the very step of the resume may be made again.
    let could_be = written(runs[1], from.saturating_sub(1), usize::MAX);
    let is_missing = !right.is_subset(&written(runs[0], start, usize::MAX));
    let names = [own, right].map(Vec::from_iter);
    (is_missing || !names[0].iter().all(|name| could_be.contains(name)))
        .then(|| alignment.at_start().observe(Fact::DifferentSaves(names)))
}

/// The first pass before which one run writes more files than the other. Their names may be random.
fn different_calls(alignment: Alignment) -> Option<Observation> {
    fn by_offset(recording: &Recording, first: usize) -> BTreeMap<usize, Vec<String>> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for call in recording.ranks.first().iter().flat_map(|rank| &rank.save_calls) {
            let name = call.path.as_ref().and_then(|path| Path::new(path).file_name());
            if let Some(name) = name.filter(|_| call.before > first) {
                files.entry(call.before - first).or_default().push(name.to_string_lossy().into());
            }
        }
        files
    }
    let runs = [
        by_offset(alignment.actual, alignment.start),
        by_offset(alignment.expected, alignment.from),
    ];
    (1..alignment.len()).find_map(|offset| {
        let names = runs.each_ref().map(|files| files.get(&offset).cloned().unwrap_or_default());
        (names[0].len() != names[1].len()).then(|| {
            let steps_done = alignment.expected.steps_before(alignment.from + offset);
            At { steps_done, ..alignment.at_start() }.observe(Fact::DifferentSaves(names))
        })
    })
}

fn names<'a>(saves: impl IntoIterator<Item = &'a Save>) -> IndexSet<String> {
    let roots = saves.into_iter().flat_map(Save::roots);
    roots.filter_map(|root| Some(Path::new(root).file_name()?.to_string_lossy().into())).collect()
}
