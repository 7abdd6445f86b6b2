//! Can the job resume after a kill at any point of a save?
//!
//! Each of at most three points takes two runs. If one ends badly, two more show what the script
//! makes of a complete save, so that no other fault is blamed on the kill.

use std::path::Path;

use super::findings::{inconclusive, with_notes};
use super::repeat;
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::observations::{AfterKill, Saving};
use crate::finding::Finding;
use crate::script::launch::{Kill, Killed, Plan, Point, Run};
use crate::script::observe::recovery::{History, Piece};
use crate::script::observe::save_timing;
use crate::script::recording::saves::Save;
use crate::support::text::list;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    let straight = runs.straight.clone();
    if runs.options.checkpoint.is_empty() {
        return Ok(Outcome::NotRun("It needs --checkpoint.".into()));
    }
    if !cfg!(unix) {
        return Ok(Outcome::NotRun("It needs Linux or macOS.".into()));
    }
    let mut saves = straight.saves.iter().filter(|save| save.completed_at > 0);
    let (Some(older), Some(save)) = (saves.next(), saves.next()) else {
        return Ok(Outcome::NotRun(
            "It needs two saves: train for longer, or save more often.".into(),
        ));
    };
    Ok(Outcome::Ran(Checker { runs, straight: &straight, older, save, restored: None }.finding()?))
}

struct Checker<'a, 'b> {
    runs: &'a mut Runs<'b>,
    straight: &'a Run,
    older: &'a Save,
    /// The one to kill.
    save: &'a Save,
    /// What the script restores from a complete save, once that is known.
    restored: Option<Vec<Piece>>,
}

impl Checker<'_, '_> {
    fn finding(&mut self) -> Result<Finding> {
        let (mut survived, mut notes) = (Vec::new(), Vec::new());
        for (number, point) in self.points().into_iter().enumerate() {
            let killed = self.kill(number + 1, point)?;
            let point = match &killed.killed {
                Killed::At(point) => point.clone(),
                Killed::No => {
                    killed.succeeded()?;
                    continue;
                }
                Killed::Unseen => {
                    killed.succeeded()?;
                    return Ok(inconclusive(
                        "The probe cannot see the checkpoint being written, so it could not kill the save.",
                    ));
                }
            };
            let (chosen, can_go_back) = self.choice(&killed);
            let resumed = self.runs.resume(
                &format!("restarted-{}", number + 1),
                chosen,
                &Plan::start_only(),
            )?;
            if resumed.failure.is_some() && can_go_back {
                notes = vec![
                    "The newest checkpoint may then fail to load: resume from the one before it."
                        .into(),
                ];
            } else if self.fault(&killed, &resumed, None).is_some() {
                let restored = self.restored()?;
                if restored.is_empty() {
                    return Ok(inconclusive(
                        "The script does not resume from a complete save either.",
                    ));
                }
                if let Some(then) = self.fault(&killed, &resumed, Some(&restored)) {
                    return self.diagnosis(Saving::Killed { point, then });
                }
            }
            survived.push(point);
        }
        notes.insert(0, match survived.as_slice() {
            [] => "The save writes no file in place, and replaces the checkpoint in one operation.".into(),
            points => format!("The job can resume after a kill {}.", list(points, 3)),
        });
        Ok(with_notes(Finding::new(Verdict::Equal), notes))
    }

    fn points(&self) -> Vec<Point> {
        let out = self.runs.launcher.out();
        let files = || self.save.files();
        let in_file = files().max_by_key(|file| file.size).map(|largest| {
            let mut spared = self.runs.launcher.contents("straight");
            spared.retain(|name| !Path::new(&largest.path).starts_with(Path::new(out).join(name)));
            Point::InFile { bytes: largest.size / 2, spared }
        });
        let paths = self.older.paths().chain(self.save.paths()).cloned().collect();
        let others = &self.straight.recording.ranks[1..];
        let last = if others
            .iter()
            .any(|rank| !rank.save_calls.is_empty() || !rank.background_saves.is_empty())
        {
            Some(Point::BetweenRanks)
        } else {
            let newest = files().max_by_key(|file| file.written).filter(|_| files().count() > 2);
            let name = newest.and_then(|file| Path::new(&file.path).file_name()?.to_str());
            name.map(|name| Point::BeforeFile { name: name.into() })
        };
        [in_file, Some(Point::AfterFirstChange { files: paths }), last]
            .into_iter()
            .flatten()
            .collect()
    }

    fn kill(&mut self, number: usize, point: Point) -> Result<Run> {
        let out = self.runs.launcher.out().into();
        let kill = Some(Kill { out, from_pass: self.older.completed_at, point });
        let plan = Plan { kill, stop_at_pass: Some(self.save.completed_at), ..Plan::default() };
        self.runs.interrupt(&format!("killed-{number}"), self.save, &plan)
    }

    /// The newest checkpoint that is there, and whether the user could name an older, complete one.
    fn choice<'c>(&self, killed: &'c Run) -> (&'c Save, bool)
    where
        Self: 'c,
    {
        let older =
            killed.saves.iter().find(|save| save.number == self.older.number).unwrap_or(self.older);
        let is_there = |save: &&Save| save.root().is_some_and(|root| Path::new(root).exists());
        let newest = [self.save]
            .into_iter()
            .chain(killed.saves.iter().rev())
            .find(is_there)
            .unwrap_or(older);
        let is_named =
            self.runs.options.resume_args.iter().any(|word| word.contains("{checkpoint}"));
        (newest, is_named && newest.root() != older.root() && older.is_unchanged())
    }

    /// `pieces` are those that count: by default, all.
    fn fault(&self, killed: &Run, resumed: &Run, pieces: Option<&[Piece]>) -> Option<AfterKill> {
        if let Some(failure) = &resumed.failure {
            return Some(AfterKill::Failed(error_line(&failure.to_string())));
        }
        let (straight, last) = (&self.straight.recording, self.save.completed_at);
        if resumed.recording.incomplete.is_some() {
            // The save may be the last, and leave nothing to do.
            return (last < straight.passes())
                .then(|| AfterKill::Failed("it made no training step".into()));
        }
        let last_is_unknown =
            last >= straight.passes() || !repeat::agree(straight, &killed.recording);
        let history = History { runs: vec![straight, &killed.recording], last, last_is_unknown };
        history.fault(&resumed.recording, pieces.unwrap_or(&history.pieces(&resumed.recording)))
    }

    fn restored(&mut self) -> Result<Vec<Piece>> {
        if self.restored.is_none() {
            let last = self.older.completed_at;
            let plan = Plan { stop_at_pass: Some(last), ..Plan::default() };
            let (saver, resumed) =
                self.runs.resume_briefly("crash", self.older, [&plan, &Plan::start_only()])?;
            let history = History { runs: vec![&saver.recording], last, last_is_unknown: false };
            self.restored = Some(if resumed.failure.is_some() {
                Vec::new()
            } else {
                history.restored(&resumed.recording)
            });
        }
        Ok(self.restored.clone().unwrap_or_default())
    }

    fn diagnosis(&self, saving: Saving) -> Result<Finding> {
        let (recording, pass) = (&self.straight.recording, self.save.completed_at);
        let calls = recording.ranks.iter().flat_map(|rank| &rank.save_calls);
        let sources =
            calls.filter(|call| call.before == pass).map(|call| call.site.clone()).collect();
        Ok(Finding { sources, ..save_timing::evidence(recording, pass, saving).diagnose()? })
    }
}

/// The first sentence of the first line that names an exception, or else of the last line.
fn error_line(output: &str) -> String {
    let is_exception =
        |word: &str| ["Error:", "Exception:", "EOFError"].iter().any(|end| word.ends_with(end));
    let named = output.lines().find(|line| line.split_whitespace().take(2).any(is_exception));
    let line = named.or(output.lines().last()).unwrap_or_default().trim();
    line.split(". ").next().unwrap_or(line).chars().take(200).collect()
}
