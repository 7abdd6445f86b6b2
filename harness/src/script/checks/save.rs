//! Does the file hold the live state of one step?

use std::path::Path;

use super::findings::{inconclusive, joined, with_notes};
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::observations::Saving;
use crate::finding::{Finding, wording};
use crate::script::full_command::how_to_resume;
use crate::script::launch::{Plan, Run};
use crate::script::observe::save_timing::{self, EarlySave};
use crate::script::observe::saved_values;
use crate::script::recording::{Kind, Rank, Recording, SaveCall};

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    let straight = runs.straight.clone();
    let has_checkpoint = !runs.options.checkpoint.is_empty();
    let advice = (!has_checkpoint)
        .then(|| how_to_resume(runs.options, &straight, runs.launcher.out()))
        .flatten();
    let ranks = straight.recording.ranks.iter();
    let saves: Vec<_> =
        ranks.clone().flat_map(|rank| checkpoints(&straight, rank, has_checkpoint)).collect();
    let kept = save_timing::kept_without_copy(&straight.recording);
    let kept =
        kept.map(|(pass, saving)| diagnosis(&straight.recording, pass, saving)).transpose()?;
    if saves.is_empty()
        && kept.is_none()
        && ranks.clone().all(|rank| rank.background_saves.is_empty())
    {
        let reason = if has_checkpoint {
            "No save of the checkpoint by torch.save, safetensors, torch.distributed.checkpoint or NumPy was seen."
        } else {
            "No save with an optimizer's state was seen. With --checkpoint, one without it counts too."
        };
        return Ok(Outcome::NotRun(
            [reason.into()].into_iter().chain(advice).collect::<Vec<_>>().join(" "),
        ));
    }
    let findings = [
        values(runs, &saves)?,
        timing(runs, &saves)?,
        background(runs)?.into_iter().chain(kept).max_by_key(|one| one.verdict),
    ];
    let mut findings: Vec<_> = findings.into_iter().flatten().collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
    let finding =
        findings.into_iter().reduce(joined).unwrap_or_else(|| Finding::new(Verdict::Equal));
    Ok(Outcome::Ran(with_notes(finding, advice)))
}

/// The calls with which one rank wrote one checkpoint.
struct Checkpoint<'a> {
    rank: &'a Rank,
    calls: Vec<&'a SaveCall>,
    /// The pass that followed.
    pass: usize,
}

/// A script also saves what is not meant to be resumed from, such as weights for export.
fn checkpoints<'a>(run: &Run, rank: &'a Rank, has_checkpoint: bool) -> Vec<Checkpoint<'a>> {
    let checkpoint = |calls: &'a [SaveCall]| {
        let (pass, mut calls) = (calls[0].before, Vec::from_iter(calls));
        if has_checkpoint {
            let save = run.saves.iter().find(|save| save.completed_at == pass)?;
            let is_in_save = |call: &SaveCall| {
                let path = call.path.as_ref();
                path.is_some_and(|path| save.paths().any(|own| Path::new(own).starts_with(path)))
            };
            // A file that is renamed later has a path that says nothing.
            if calls.iter().filter(|call| is_in_save(call)).count() >= save.paths().count() {
                calls.retain(|call| is_in_save(call));
            }
        } else if !calls.iter().any(|call| call.holds.contains(&Kind::Optimizer)) {
            return None;
        }
        Some(Checkpoint { rank, calls, pass })
    };
    rank.save_calls.chunk_by(|a, b| a.before == b.before).filter_map(checkpoint).collect()
}

/// Are the saved tensors the live ones?
fn values(runs: &mut Runs, saves: &[Checkpoint]) -> Result<Option<Finding>> {
    let recording = &runs.straight.clone().recording;
    let mut sampled =
        saves.iter().filter(|save| save.calls.iter().any(|call| !call.live.is_empty()));
    let Some(first) = sampled.clone().next() else { return Ok(None) };
    let sources = |save: &Checkpoint| save.calls.iter().map(|call| call.site.clone()).collect();
    let diagnose =
        |save: &Checkpoint| saved_values::of_rank(recording, save.rank, &save.calls)?.diagnose();
    let (mut save, mut finding) = (first, diagnose(first)?);
    while finding.tensors.is_empty()
        && let Some(next) = sampled.next()
    {
        (save, finding) = (next, diagnose(next)?);
    }
    // Only a run in which every rank is sampled shows where a saved buffer comes from.
    let pass = if finding.tensors.is_empty() { first.pass } else { save.pass };
    let is_open = !finding.tensors.is_empty() || saved_values::have_own_buffers(recording, pass);
    if is_open
        && finding.causes.is_empty()
        && recording.ranks.len() > 1
        && pass < recording.passes()
    {
        let plan = Plan { sample_at: Some(pass), stop_at_pass: Some(pass), ..Plan::default() };
        let run = runs.fresh(&plan)?.succeeded()?;
        if let Some(reason) = &run.recording.incomplete {
            return Ok(Some(inconclusive(format!("In a second run, {reason}."))));
        }
        let of_buffers = saved_values::of_buffers(&run.recording, pass)?.diagnose()?;
        if !of_buffers.causes.is_empty() {
            finding = of_buffers;
        }
    }
    if !finding.causes.is_empty() {
        return Ok(Some(Finding { sources: sources(save), ..finding }));
    }
    // A script may save its best weights on purpose, or convert them.
    let note = match finding.tensors.as_slice() {
        [] if finding.compared == 0 => {
            Some("No saved tensor could be paired with a live one.".into())
        }
        [] => None,
        tensors => Some(format!(
            "The save does not hold the live values of {}.",
            wording::tensors(tensors)
        )),
    };
    Ok(Some(with_notes(
        Finding { compared: finding.compared, ..Finding::new(Verdict::Equal) },
        note,
    )))
}

/// Does a save come before its step is over? Only a resumed run shows whether the rest is lost.
fn timing(runs: &mut Runs, saves: &[Checkpoint]) -> Result<Option<Finding>> {
    let straight = runs.straight.clone();
    let mut early = saves
        .iter()
        .filter_map(|save| EarlySave::of(save.rank, save.calls.last()?).map(|early| (save, early)));
    if runs.options.checkpoint.is_empty() {
        let seen = early.find_map(|(_, early)| Some((early.pass(), early.in_file()?)));
        return seen.map(|(pass, saving)| diagnosis(&straight.recording, pass, saving)).transpose();
    }
    let Some((checkpoint, _)) = early.next() else { return Ok(None) };
    let pass = checkpoint.pass;
    let Some(save) = straight.saves.iter().find(|save| save.completed_at == pass) else {
        return Ok(None);
    };
    let plan = Plan { full_state_at: vec![pass], stop_at_pass: Some(pass), ..Plan::default() };
    let next = Plan { full_state_at: vec![0], full_state_after_load: true, ..Plan::start_only() };
    let (saver, resumed) = runs.resume_briefly("save", save, [&plan, &next])?;
    let rank = |run: &'_ Run| {
        run.recording.ranks.iter().position(|rank| rank.number == checkpoint.rank.number)
    };
    let (Some(own), Some(other)) = (rank(&saver), rank(&resumed)) else {
        return Ok(Some(inconclusive(
            "A save comes before its step is over, and no run could be resumed from it.",
        )));
    };
    let (own, site) =
        (&saver.recording.ranks[own], &checkpoint.calls[checkpoint.calls.len() - 1].site);
    let call = own.save_calls.iter().rfind(|call| call.before == pass && call.site == *site);
    let saving = call
        .and_then(|call| EarlySave::of(own, call)?.after_resume(&resumed.recording.ranks[other]));
    saving.map(|saving| diagnosis(&saver.recording, pass, saving)).transpose()
}

/// Does another thread write live tensors? If the save was too quick to tell, a run delays it.
fn background(runs: &mut Runs) -> Result<Option<Finding>> {
    let recording = &runs.straight.clone().recording;
    let saves = recording.ranks.iter().flat_map(|rank| &rank.background_saves);
    let mut seen = save_timing::changed_while_written(recording, false);
    if seen.is_none()
        && let Some(save) = saves.clone().find(|save| save.shared > 0)
    {
        // The thread may start later than it did the first time.
        let stop_at_step = Some(recording.steps_before(save.before) + 16);
        let run = runs
            .fresh(&Plan { delay_background_save: true, stop_at_step, ..Plan::default() })?
            .succeeded()?;
        seen = save_timing::changed_while_written(&run.recording, true);
    }
    if let Some((pass, saving)) = seen {
        runs.has_torn_saves = true;
        return diagnosis(recording, pass, saving).map(Some);
    }
    let note =
        "Of a save in the background, only whether the training changes its tensors is checked.";
    Ok((saves.count() > 0).then(|| with_notes(Finding::new(Verdict::Equal), [note.into()])))
}

fn diagnosis(recording: &Recording, pass: usize, saving: Saving) -> Result<Finding> {
    let sources = saving.sources().into_iter().collect();
    Ok(Finding { sources, ..save_timing::evidence(recording, pass, saving).diagnose()? })
}
