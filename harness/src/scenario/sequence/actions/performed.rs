//! What an action gives, beside the changed replicas.

use super::checkpoint::Checkpoint;
use crate::state::history::Event;

pub struct Performed {
    pub event: Event,
    /// A save's.
    pub checkpoint: Option<Checkpoint>,
    /// What a load passed over, in words.
    pub remark: Option<String>,
}

impl From<Event> for Performed {
    fn from(event: Event) -> Self {
        Self { event, checkpoint: None, remark: None }
    }
}
