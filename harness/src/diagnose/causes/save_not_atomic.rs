//! A kill in a save leaves nothing to resume from.
//!
//! The second save is killed at up to three points:
//!
//! - In the middle of the largest file, by a limit on the size of files. The limit holds only from
//!   a write under `{out}` to the next write elsewhere.
//! - Between the first change to the checkpoint's files and the next write, renaming or removal.
//! - When rank 0 has written its part and the others have not. If one rank writes three files or
//!   more, it is before the last of them.
//!
//! A temporary file that is renamed is sound, and so is falling back to an older checkpoint. If
//! `--resume-args` names the checkpoint, the newest one fails with an error, and the older one is
//! untouched, the check passes with a note: the user can name the older one.

use crate::Result;
use crate::diagnose::case::{Case, Claim};
use crate::diagnose::observations::claims::observed;
use crate::diagnose::observations::{AfterKill, Fact, Saving};
use crate::finding::{Cause, Description, Fix};

impl Cause {
    pub(crate) const SAVE_NOT_ATOMIC: Self = Self::new(&Description {
        id: "save-not-atomic",
        title: "a kill in a save leaves nothing to resume from",
        signature: "After a kill in a save, the job fails, starts again, or resumes from a mixture \
            of two saves. From a complete save it resumes.",
        meaning: "Jobs are killed at any time, and a large save takes long. Writing over the only \
            checkpoint destroys it before the new one exists. Several files that are replaced one \
            by one are from two different steps in between, and load with no error.",
        fix: Fix::Anywhere(
            "Write to a temporary name in the same folder, and then call `os.replace`. With several \
                files or ranks, fill a new folder, and rename it when all ranks are done. Remove the \
                older checkpoint only after that.",
        ),
    });
}

pub fn rule(case: &mut Case) -> Result<Option<Claim>> {
    let mut kills =
        observed!(case.observations, Fact::Saving(Saving::Killed { point, then }) => (point, then));
    Ok(kills.next().map(|(at, (point, then))| {
        let result = match then {
            AfterKill::Failed(line) => format!("failed: {}", line.trim_end_matches('.')),
            AfterKill::StartedAgain => "began again, with untrained weights".into(),
            AfterKill::Mixed([a, b]) => format!("went on with {a}, but {b}"),
        };
        let evidence =
            format!("The run was killed as it saved {at}, {point}. The next run {result}.");
        Claim::observed(at, "checkpoint", evidence)
    }))
}
