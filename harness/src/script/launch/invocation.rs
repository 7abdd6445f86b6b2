//! One run's command, with all that it takes to start it with the probe inside.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::probe;
use crate::Result;
use crate::support::process::{Tree, search_path_with};

/// Its paths are absolute, since another machine may start it too.
#[derive(Deserialize, Serialize)]
pub struct Invocation {
    pub words: Vec<OsString>,
    /// The folder in which it runs, if that is not the current one.
    pub folder: Option<PathBuf>,
    pub probe: PathBuf,
    pub records: PathBuf,
    pub hash_seed: Option<u32>,
}

impl Invocation {
    pub fn spawn(&self) -> Result<Tree> {
        // Systems differ in the folder from which they find a program such as `./train.sh`.
        let program = Path::new(&self.words[0]);
        let base = self.folder.as_ref().filter(|_| program.iter().count() > 1);
        let mut command = Command::new(base.map_or(program.into(), |base| base.join(program)));
        command.args(&self.words[1..]).env(probe::FOLDER_VARIABLE, &self.records);
        command.env("PYTHONPATH", search_path_with(&self.probe)?);
        command.envs(self.hash_seed.map(|seed| ("PYTHONHASHSEED", seed.to_string())));
        if let Some(folder) = &self.folder {
            command.current_dir(folder).env("PWD", folder);
        }
        Tree::spawn(command)
    }
}
