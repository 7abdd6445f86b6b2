//! Where the probe ends a run in the middle of a save, and what it reports of that.

use std::fs;
use std::path::Path;

use serde::Serialize;
use walkdir::WalkDir;

#[derive(Clone, Debug, Serialize)]
pub struct Kill {
    /// The probe damages no file outside this folder.
    pub out: String,
    /// The kill is in the first save after this pass.
    pub from_pass: usize,
    #[serde(flatten)]
    pub point: Point,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "point", rename_all = "snake_case")]
pub enum Point {
    /// When a file reaches this size, unless it is among these entries of `out`.
    InFile { bytes: u64, spared: Vec<String> },
    /// Before whatever follows the first change to one of these files.
    AfterFirstChange { files: Vec<String> },
    /// Before a file with this in its name appears.
    BeforeFile { name: String },
    /// When rank 0 has written all that it can, and the others nothing.
    BetweenRanks,
}

impl Kill {
    /// Whether a file ends at the limit. That shows a kill whose exit status a shell has hidden.
    pub fn has_cut_a_file(&self) -> bool {
        let Point::InFile { bytes, .. } = self.point else { return false };
        let entries = WalkDir::new(&self.out).into_iter().flatten();
        entries
            .filter_map(|entry| entry.metadata().ok())
            .any(|one| one.is_file() && one.len() == bytes)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Killed {
    /// The probe saw no change to a file.
    #[default]
    Unseen,
    /// The save has no such point.
    No,
    /// Such as "just before it removed `last.pt`".
    At(String),
}

impl Killed {
    /// From the files that the probe leaves. `has_died` says whether a process was seen to die.
    pub fn read(records: &Path, has_died: bool) -> Self {
        let read = |name| fs::read_to_string(records.join(name)).ok();
        match read("killed").or_else(|| read("killed-if-dead").filter(|_| has_died)) {
            Some(point) => Self::At(point),
            None if read("kill-was-ready").is_some() => Self::No,
            None => Self::Unseen,
        }
    }

    /// Whether a rank waits at its point.
    pub fn is_due(records: &Path) -> bool {
        records.join("killed").exists()
    }
}
