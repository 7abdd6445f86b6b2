//! What was seen of a save. Each `site` is the line that made it, such as `train.py:148`.

#[derive(Clone, Debug)]
pub enum Saving {
    /// These objects were updated between the save and the next pass.
    BeforeUpdate {
        site: String,
        objects: Vec<String>,
        /// A resumed run went on without that update. Otherwise none was made.
        was_resumed: bool,
    },
    /// Gradients were waiting for a step, and a resumed run went on without them.
    InsideAccumulation { site: String, passes: usize },
    /// Another thread was writing live tensors of these objects when the training changed them.
    ChangedWhileWritten { site: String, objects: Vec<String>, tensors: usize, was_delayed: bool },
    /// It was given the result of an earlier `state_dict()`, which the training has changed since.
    KeptWithoutCopy { site: String, taken_at: String, steps_then: u64 },
    /// What a run made of the files after a kill. It resumes well from a complete save.
    Killed { point: String, then: AfterKill },
}

#[derive(Clone, Debug)]
pub enum AfterKill {
    /// With the line of its output that says why.
    Failed(String),
    StartedAgain,
    /// Two parts of its state that fit no one step, each with a phrase on where it is from.
    Mixed([String; 2]),
}

impl Saving {
    /// The lines and objects to blame.
    pub fn sources(&self) -> Vec<String> {
        match self {
            Self::BeforeUpdate { site, objects, .. } => {
                [site].into_iter().chain(objects).cloned().collect()
            }
            Self::InsideAccumulation { site, .. } | Self::ChangedWhileWritten { site, .. } => {
                vec![site.clone()]
            }
            Self::KeptWithoutCopy { taken_at, .. } => vec![taken_at.clone()],
            Self::Killed { .. } => Vec::new(),
        }
    }
}
