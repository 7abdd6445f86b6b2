//! Starts a run in its folder, waits for it or stops it, and reads its recording.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::invocation::Invocation;
use super::kill::{Kill, Killed, Point};
use super::nodes::Invitation;
use super::probe::{self, Plan};
use super::{command, folders};
use crate::script::Options;
use crate::script::recording::Recording;
use crate::script::recording::saves::{self, Save};
use crate::support::process::{Scratch, Tree, WaitResult};
use crate::{Error, Progress, Result};

/// Where the runs happen. Each run has the same `{out}`, since checkpoints often hold their own path.
pub struct Launcher<'a> {
    options: &'a Options,
    progress: &'a dyn Progress,
    scratch: Scratch,
    probe: PathBuf,
    /// Holds `out`, and each run's folder once that run is over.
    root: PathBuf,
    out: String,
    pattern: String,
    runs: usize,
}

/// A run that is over.
pub struct Run {
    pub recording: Recording,
    pub saves: Vec<Save>,
    /// It was stopped as planned, and did not reach its own end.
    pub halted: bool,
    /// Whether the plan's kill took place.
    pub killed: Killed,
    /// Why it ended early, with its last output.
    pub failure: Option<Error>,
    /// The files of its last save, by their names in `{out}`, and where each is now.
    pub last_files: Vec<(PathBuf, PathBuf)>,
}

impl Run {
    /// The run, unless it failed.
    pub fn succeeded(mut self) -> Result<Self> {
        self.failure.take().map_or(Ok(self), Err)
    }
}

impl<'a> Launcher<'a> {
    pub fn new(options: &'a Options, progress: &'a dyn Progress) -> Result<Self> {
        command::validate(options)?;
        let scratch = match &options.shared {
            Some(shared) => Scratch::private(&folders::existing(shared)?)?,
            None => Scratch::new()?,
        };
        let root = folders::claim(options.keep.as_deref().unwrap_or(scratch.path()))?;
        let probe = scratch.unpack(&["probe"])?.join("probe");
        folders::create(&scratch.path().join("store"))?;
        let out = root.join("out").into_os_string().into_string();
        let out =
            out.map_err(|_| Error::file(&root, "the path of a run's folder must be UTF-8"))?;
        let pattern = command::pattern(&options.filled(0).checkpoint, &out);
        Ok(Self { options, progress, scratch, probe, root, out, pattern, runs: 0 })
    }

    /// A run from the start. Its folder is called `name` afterwards.
    pub fn fresh(&mut self, name: &str, plan: &Plan) -> Result<Run> {
        folders::renew(Path::new(&self.out))?;
        let run = self.run(name, plan, None, None)?;
        self.move_folder(name, run)
    }

    /// A run from the start, whose folder is not needed.
    pub fn unnamed(&mut self, plan: &Plan) -> Result<Run> {
        folders::renew(Path::new(&self.out))?;
        let run = self.run("fresh", plan, None, None);
        let _ = fs::remove_dir_all(&self.out);
        run
    }

    /// A run from the start that stops once `save` is complete, and leaves its folder in place.
    pub fn interrupted(&mut self, name: &str, plan: &Plan, save: &Save) -> Result<Run> {
        folders::renew(Path::new(&self.out))?;
        let run = self.run(name, plan, None, Some(save))?;
        if self.options.keep.is_some() {
            folders::copy(Path::new(&self.out), &self.root.join(name))?;
        }
        Ok(run)
    }

    /// A run in the folder that an interrupted one left, from its last save.
    pub fn resumed(&mut self, name: &str, plan: &Plan, save: &Save) -> Result<Run> {
        let run = self.run(name, plan, save.root(), None)?;
        self.move_folder(name, run)
    }

    /// What `{out}` stands for.
    pub fn out(&self) -> &str {
        &self.out
    }

    /// Whether the command is told of `{out}`. If not, its runs may find each other's files.
    pub fn has_own_folder(&self) -> bool {
        let options = &self.options.filled(0);
        command::words(options, &self.out, None) != command::words(options, "", None)
    }

    /// Keeps the folder that an interrupted run left, so that [`Self::repaired`] can start from it.
    pub fn keep_for_repairs(&self) -> Result<()> {
        folders::duplicate(Path::new(&self.out), &self.scratch.path().join("for-repairs"))
    }

    /// Makes `{out}` as it was when it was kept.
    pub fn restore_kept(&self) -> Result<()> {
        folders::duplicate(&self.scratch.path().join("for-repairs"), Path::new(&self.out))
    }

    /// Another resumed run from the folder that was kept. It replaces the folder of the one before.
    pub fn repaired(&mut self, plan: &Plan, save: &Save) -> Result<Run> {
        self.resumed_again("repaired", plan, save)
    }

    /// The same, in a folder called `name`.
    pub fn resumed_again(&mut self, name: &str, plan: &Plan, save: &Save) -> Result<Run> {
        self.restore_kept()?;
        let _ = fs::remove_dir_all(self.root.join(name));
        self.resumed(name, plan, save)
    }

    /// Removes a run's folder early, unless it is to be kept.
    pub fn discard(&self, name: &str) {
        if self.options.keep.is_none() {
            let _ = fs::remove_dir_all(self.root.join(name));
        }
    }

    /// What `{out}` holds of the run called `name`, for a message.
    pub fn contents(&self, name: &str) -> Vec<String> {
        folders::names(&self.root.join(name))
    }

    fn run(
        &mut self,
        name: &str,
        plan: &Plan,
        checkpoint: Option<&str>,
        awaited: Option<&Save>,
    ) -> Result<Run> {
        self.runs += 1;
        let label = name.split('-').next().unwrap_or(name);
        let label = match self.options.label(plan.setting) {
            values if values.is_empty() => format!("the {label} run"),
            values => format!("the {label} run with {values}"),
        };
        self.progress.describe(&label);
        let records = self.scratch.path().join(format!("records-{}", self.runs));
        let store = self.scratch.path().join("store");
        let mut plan_file = serde_json::json!(plan);
        plan_file["checkpoint"] = self.pattern.as_str().into();
        plan_file["store"] = store.to_string_lossy().into();
        folders::create(&records)?;
        fs::write(records.join("plan.json"), plan_file.to_string())
            .map_err(|error| folders::unwritable(&records, error))?;

        let words = command::words(&self.options.filled(plan.setting), &self.out, checkpoint);
        let folder = self.options.folder.as_deref().map(folders::existing).transpose()?;
        let (probe, hash_seed) = (self.probe.clone(), plan.hash_seed);
        let invocation = Invocation { words, folder, probe, records: records.clone(), hash_seed };
        let _lifeline = probe::lifeline(&records);
        let mut tree = invocation
            .spawn()
            .map_err(|error| error.reworded(|text| format!("in {label}, {text}")))?;
        let others = self.options.shared.as_ref().map(|_| Invitation::write(&invocation));
        let others = others.transpose()?;
        let failure_elsewhere = || others.as_ref().and_then(Invitation::failure);
        let is_halted = || all_halted(&records) || Killed::is_due(&records);
        let ending =
            tree.wait(self.options.timeout, || is_halted() || failure_elsewhere().is_some());
        let halted = ending == WaitResult::Ready && is_halted();
        let waits_for_rank_0 =
            plan.kill.as_ref().is_some_and(|kill| matches!(kill.point, Point::BetweenRanks));
        if let Some(save) =
            awaited.filter(|_| halted && (waits_for_rank_0 || !Killed::is_due(&records)))
        {
            self.await_save(&mut tree, &Recording::read(&records, &store)?, save);
        }
        others.iter().for_each(|others| others.await_others(ending));
        let elsewhere = failure_elsewhere();
        let has_died = elsewhere.is_some() || tree.status().is_some_and(|status| !status.success());
        let is_cut = plan.kill.as_ref().is_some_and(Kill::has_cut_a_file);
        let killed = Killed::read(&records, has_died || is_cut);
        let succeeded = halted || matches!(ending, WaitResult::Exited(_)) && !has_died;

        let failure = (!succeeded).then(|| {
            let elsewhere = elsewhere.map(|text| format!("\n{text}")).unwrap_or_default();
            tree.failure(format!("{label} {ending}")).reworded(|text| format!("{text}{elsewhere}"))
        });
        tree.end();
        drop(others);
        self.progress.advance(1);
        let recording = Recording::read(&records, &store)?;
        let saves = saves::of(&recording, &saves::list(&self.pattern));
        // This also releases any rank that is out of the tree's reach.
        let _ = fs::remove_dir_all(&records);
        Ok(Run { recording, saves, halted, killed, failure, last_files: Vec::new() })
    }

    /// A save in the background may finish after the ranks have stopped. The straight run has shown
    /// what it looks like when it is complete.
    fn await_save(&self, tree: &mut Tree, recording: &Recording, save: &Save) {
        let everything = glob::Pattern::escape(&self.out);
        let (mut known, mut since) = (Vec::new(), Instant::now());
        tree.wait(Some(self.options.timeout.unwrap_or(Duration::from_secs(600))), || {
            let files = saves::list(&everything);
            if files != known {
                (known, since) = (files, Instant::now());
            }
            let present = saves::list(&self.pattern);
            let is_complete =
                saves::of(recording, &present).len() >= save.number && save.is_in(&present);
            since.elapsed() > Duration::from_millis(if is_complete { 250 } else { 10_000 })
        });
    }

    fn move_folder(&self, name: &str, mut run: Run) -> Result<Run> {
        let (out, folder) = (Path::new(&self.out), self.root.join(name));
        // A link such as `last.pt` may hold the path that the folder is about to lose.
        let moved = |path: &String| {
            let target = fs::canonicalize(path).ok()?;
            let inside = fs::canonicalize(out)
                .ok()
                .and_then(|out| Some(folder.join(target.strip_prefix(out).ok()?)));
            Some((Path::new(path).strip_prefix(out).ok()?.to_owned(), inside.unwrap_or(target)))
        };
        run.last_files =
            run.saves.last().iter().flat_map(|save| save.paths()).filter_map(moved).collect();
        folders::create(out)?;
        fs::rename(out, &folder).map_err(|error| folders::unwritable(&folder, error))?;
        Ok(run)
    }
}

/// Each rank that stops leaves a file `halted-RANK-of-RANKS`.
fn all_halted(records: &Path) -> bool {
    let names = folders::names(records);
    let ranks = |name: &String| name.strip_prefix("halted-")?.rsplit('-').next()?.parse().ok();
    let halted: Vec<usize> = names.iter().filter_map(ranks).collect();
    halted.iter().max().is_some_and(|&ranks| halted.len() >= ranks)
}
