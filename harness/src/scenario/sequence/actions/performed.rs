//! What an action gives, beside the changed replicas.

use super::checkpoint::Checkpoint;
use crate::state::history::Event;

pub struct Performed {
    pub event: Event,
    /// The checkpoint, if the action was a save.
    pub checkpoint: Option<Checkpoint>,
    /// What a load skipped, in words.
    pub remark: Option<String>,
}

impl From<Event> for Performed {
    fn from(event: Event) -> Self {
        Self { event, checkpoint: None, remark: None }
    }
}
