//! When a run saved, found from how the checkpoint's files changed between its passes.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, is_separator};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::Recording;
use super::events::File;
use crate::checkpoint::numeric_order;

/// The files that were written together.
#[derive(Clone, Debug)]
pub struct Save {
    /// Counted from 1.
    pub number: usize,
    /// The first pass that found it complete; one past the last if none did.
    pub completed_at: usize,
    files: BTreeMap<String, File>,
}

impl Save {
    /// The path to resume from. Of one file for each rank, it is the first rank's.
    pub fn root(&self) -> Option<&str> {
        let is_best =
            |root: &str| root.rsplit(is_separator).next().is_some_and(|name| name.contains("best"));
        let roots = self.files.values().map(|file| file.root.as_str());
        roots.min_by(|a, b| is_best(a).cmp(&is_best(b)).then(numeric_order(a, b)))
    }

    /// What the checkpoint's pattern matched, once for each file.
    pub fn roots(&self) -> impl Iterator<Item = &String> {
        self.files.values().map(|file| &file.root)
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.files.values()
    }

    /// Whether its files are still there as they were written.
    pub fn is_unchanged(&self) -> bool {
        self.files().all(|file| list(&glob::Pattern::escape(&file.root)).contains(file))
    }

    /// Whether another run has written this save's files in full.
    pub fn is_in(&self, present: &[File]) -> bool {
        let found =
            |file: &File| present.iter().any(|one| one.path == file.path && !one.is_part_of(file));
        self.files.values().all(found)
    }

    /// Whether `files` are the rest of this save, which was still being written in the background.
    fn continues_with(&self, files: &[&File], pass: usize) -> bool {
        let is_more = |file: &&File| match self.files.get(&file.path) {
            Some(earlier) => earlier.is_part_of(file),
            None => {
                let mut known = self.files.values();
                known.clone().any(|one| one.root == file.root)
                    && !known.any(|one| unnumbered(&one.path) == unnumbered(&file.path))
            }
        };
        pass <= self.completed_at + 2 && files.iter().all(is_more)
    }
}

impl File {
    /// Sizes vary a little from save to save, with the digits of the numbers in them.
    fn is_part_of(&self, whole: &Self) -> bool {
        self.size < whole.size - whole.size / 10
    }

    /// It may be a part of a save, but alone it is a log of the progress.
    fn is_description(&self) -> bool {
        self.path != self.root
            && [".json", ".yaml", ".yml"].iter().any(|end| self.path.ends_with(end))
    }

    /// Logs are often in a checkpoint's folder, and change at every step.
    fn is_saved_state(&self) -> bool {
        let ends = |path: &str, ends: &[&str]| ends.iter().any(|end| path.ends_with(end));
        let unfinished = [".tmp", ".temp", ".part", ".partial", ".lock"];
        let is_log = ends(&self.path, &[".log", ".txt", ".csv", ".tsv", ".jsonl", ".png", ".jpg"])
            || self.path.contains("tfevents");
        !(ends(&self.path, &unfinished)
            || ends(&self.root, &unfinished)
            || is_log && self.path != self.root)
    }
}

/// A name without the step or the rank in it.
pub fn unnumbered(name: &str) -> String {
    name.chars().filter(|character| !character.is_ascii_digit()).collect()
}

/// A run's saves in order. `at_end` lists the files that it left.
pub fn of(recording: &Recording, at_end: &[File]) -> Vec<Save> {
    // A rank's writes are over when it reaches its next pass, and no rank gets past that pass
    // before all have reached it. So a version dates from the first pass that saw it.
    let mut first_seen: HashMap<&File, usize> = HashMap::new();
    let passes = recording.ranks.iter().flat_map(|rank| &rank.passes);
    let seen = passes.map(|pass| (pass.index, pass.files.as_slice()));
    for (pass, files) in seen.chain([(recording.passes(), at_end)]) {
        for file in files.iter().filter(|file| file.is_saved_state()) {
            first_seen.entry(file).and_modify(|seen| *seen = pass.min(*seen)).or_insert(pass);
        }
    }
    let mut completions: BTreeMap<usize, Vec<&File>> = BTreeMap::new();
    first_seen.into_iter().for_each(|(file, pass)| completions.entry(pass).or_default().push(file));
    let mut saves: Vec<Save> = Vec::new();
    for (completed_at, mut files) in completions {
        files.sort_by_key(|file| (file.written, file.size));
        let earlier = saves.pop_if(|save| save.continues_with(&files, completed_at));
        if earlier.is_none() && files.iter().all(|file| file.is_description()) {
            continue;
        }
        let mut all = earlier.map(|save| save.files).unwrap_or_default();
        all.extend(files.into_iter().map(|file| (file.path.clone(), file.clone())));
        saves.push(Save { number: saves.len() + 1, completed_at, files: all });
    }
    saves
}

/// The files that match `pattern` or are in a folder that does, as the probe lists them.
pub fn list(pattern: &str) -> Vec<File> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let mut files = Vec::new();
    for root in glob::glob_with(pattern, options).into_iter().flatten().flatten() {
        add_files(&root, &mut files);
    }
    files.sort();
    files
}

fn add_files(root: &Path, files: &mut Vec<File>) {
    for entry in WalkDir::new(root).into_iter().flatten() {
        // A link to a file counts as that file.
        let Ok(facts) = fs::metadata(entry.path()) else { continue };
        if !facts.is_dir() {
            let since = facts
                .modified()
                .ok()
                .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
            let [root, path] = [root, entry.path()].map(|path| path.to_string_lossy().into_owned());
            let written = since.map_or(0, |since| since.as_nanos() as i64);
            files.push(File { path, root, size: facts.len(), written });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::recording::{Pass, Rank};

    /// Each entry is a rank, a pass, a path, a size and a time.
    fn completions(seen: &[(usize, usize, &str, u64, i64)]) -> Vec<(usize, usize)> {
        let passes = (0..20).map(|index| Pass { index, ..Pass::default() }).collect();
        let mut recording = Recording {
            ranks: vec![Rank { passes, ..Rank::default() }; 2],
            ..Recording::default()
        };
        for &(rank, pass, path, size, written) in seen {
            let root = path.split('/').next().unwrap().into();
            recording.ranks[rank].passes[pass].files.push(File {
                path: path.into(),
                root,
                size,
                written,
            });
        }
        of(&recording, &[]).iter().map(|save| (save.completed_at, save.files.len())).collect()
    }

    #[test]
    fn a_rank_that_sees_a_file_half_written_adds_no_save() {
        let seen = [(1, 4, "a", 10, 1), (0, 4, "a", 99, 2), (1, 5, "a", 99, 2), (0, 5, "a", 99, 3)];
        assert_eq!(completions(&seen[..3]), [(4, 1)]);
        assert_eq!(completions(&seen), [(4, 1), (5, 1)]);
    }

    #[test]
    fn a_save_in_the_background_is_complete_with_its_last_file() {
        let seen = [(0, 4, "c/data", 10, 1), (0, 5, "c/data", 99, 2), (0, 6, "c/index", 5, 3)];
        assert_eq!(completions(&seen), [(6, 2)]);
    }

    #[test]
    fn numbered_files_in_a_folder_are_saves_and_logs_are_not() {
        let seen = [(0, 4, "c/s4.pt", 9, 1), (0, 5, "c/s5.pt", 9, 2), (0, 9, "c/loss.csv", 5, 3)];
        assert_eq!(completions(&seen), [(4, 1), (5, 1)]);
        assert_eq!(completions(&[(0, 4, "c/s.pt", 9, 1), (0, 9, "c/loss.json", 5, 2)]), [(4, 1)]);
    }
}
