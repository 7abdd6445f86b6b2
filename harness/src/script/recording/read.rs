//! Reads the journals that the probe wrote, one for each process.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::de::DeserializeOwned;

use super::events::{Event, Header, VERSION};
use super::{Rank, Recording};
use crate::{Error, Result};

impl Recording {
    /// Of several processes with one rank, the one with the most passes counts.
    pub fn read(folder: &Path, store: &Path) -> Result<Self> {
        let mut recording = Self { store: store.to_owned(), ..Self::default() };
        let (mut ranks, mut world_size) = (BTreeMap::<usize, Rank>::new(), 0);
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|end| end == "jsonl")) {
            let (rank, size) = recording.read_journal(&path).map_err(|error| {
                let path = path.display();
                Error::unavailable(format!("the recording {path} cannot be read: {error}"))
            })?;
            if rank.passes.len() > ranks.get(&rank.number).map_or(0, |known| known.passes.len()) {
                world_size = world_size.max(size);
                ranks.insert(rank.number, rank);
            }
        }
        recording.ranks = ranks.into_values().collect();
        let seen = recording.ranks.len();
        if seen == 0 {
            recording.incomplete.get_or_insert_with(|| why_no_step(folder));
        } else if seen != world_size {
            recording.incomplete = Some(format!(
                "{seen} of its {world_size} ranks were seen to train, and all must be"
            ));
        }
        Ok(recording)
    }

    /// One process's rank, and its world size.
    fn read_journal(&mut self, path: &Path) -> io::Result<(Rank, usize)> {
        let mut lines = BufReader::new(fs::File::open(path)?).split(b'\n');
        if let Some(Header { version }) = parse(lines.next())?
            && version != VERSION
        {
            let problem = format!("its version is {version}, and this release reads {VERSION}");
            return Err(io::Error::other(problem));
        }
        let (mut rank, mut world_size) = (Rank::default(), 1);
        while let Some(event) = parse(lines.next())? {
            match (event, rank.passes.last_mut()) {
                (Event::Start { rank: number, ranks, versions }, _) => {
                    (rank.number, rank.versions, world_size) = (number, versions, ranks);
                }
                (Event::Objects { objects }, _) => {
                    rank.objects.extend(objects.into_iter().map(|one| (one.name.clone(), one)));
                }
                (Event::Save(call), _) => rank.save_calls.push(*call),
                (Event::BackgroundSave(save), _) => rank.background_saves.push(save),
                (Event::Samples { live }, _) => rank.samples = live,
                (Event::Variables(variables), _) => rank.variables.push(*variables),
                (Event::StoredBatch { file }, _) => rank.stored_batches.push(file),
                (Event::Repaired, _) => rank.is_repaired = true,
                (Event::TrialOutputs(outputs), _) => rank.trial_outputs = Some(outputs),
                (Event::ExactStep(step), _) => rank.exact_steps.push(*step),
                (Event::Load(load), _) => rank.loads.push(load),
                (Event::Evaluation(evaluation), _) => rank.evaluations.push(evaluation),
                (Event::Sign(sign), _) => rank.signs.push(sign),
                (Event::Lockstep(event), _) => event.add_to(&mut rank.steps),
                (Event::Epoch(epoch), _) => rank.epochs.push(epoch),
                (Event::FinalParameters { values }, _) => rank.final_parameters = values,
                (Event::Failure { text, in_pass }, _) => {
                    if in_pass {
                        self.incomplete =
                            Some(format!("the probe could not read the script's state: {text}"));
                    }
                    self.failures.insert(text);
                }
                (Event::Pass(pass), _) => rank.passes.push(*pass),
                (Event::Layers(layers), Some(pass)) => pass.layers = layers,
                (Event::GeneratorsDrawn { names }, _) => rank.generators_drawn = names,
                (Event::Update(update), Some(pass)) => pass.updates.push(update),
                (Event::ChangedAfterLoad { parameters }, Some(pass)) => {
                    pass.changed_after_load = parameters;
                }
                (Event::GeneratorsSet { sites }, Some(pass)) => pass.generators_set = sites,
                (Event::Counters { changed }, Some(pass)) => pass.counters = changed,
                (Event::Files { changed }, Some(pass)) => pass.files = changed,
                (Event::Unknown, _) | (_, None) => {}
            }
        }
        Ok((rank, world_size))
    }
}

/// `None` at the end, and for a line that the process was killed in the middle of.
fn parse<T: DeserializeOwned>(line: Option<io::Result<Vec<u8>>>) -> io::Result<Option<T>> {
    let Some(line) = line else { return Ok(None) };
    match serde_json::from_slice(&line?) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_eof() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The probe leaves a file for each stage that it reaches.
fn why_no_step(folder: &Path) -> String {
    if let Ok(reason) = fs::read_to_string(folder.join("refused")) {
        format!("the probe cannot be installed in {reason}. It needs PyTorch 2.0 or later")
    } else if folder.join("torch").exists() {
        "no training step was seen: the command imported PyTorch, and made no backward pass".into()
    } else if folder.join("python").exists() {
        "no training step was seen: the command ran Python, and never imported PyTorch".into()
    } else {
        "no training step was seen: no Python 3.8 or later loaded the probe. It comes in through \
         PYTHONPATH, which the command must not replace, ignore (-E, -I, -S) or leave behind in a container"
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(journal: &str) -> Result<Recording> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.jsonl"), journal).unwrap();
        Recording::read(folder.path(), folder.path())
    }

    #[test]
    fn new_events_and_fields_are_skipped_and_so_is_a_cut_line() {
        let journal = r#"{"version": 1}
            {"event": "pass", "index": 0, "new_field": 1}
            {"event": "new_event", "size": 3}
            {"event": "counters", "changed": {"step": 7}}
            {"event": "pass", "ind"#;
        let recording = read(journal).unwrap();
        assert_eq!((recording.passes(), recording.ranks[0].counter("step", 0)), (1, Some(7)));
    }

    #[test]
    fn another_version_is_refused() {
        let error = read("{\"version\": 2}\n").unwrap_err().to_string();
        assert!(error.contains("its version is 2"), "{error}");
    }
}
