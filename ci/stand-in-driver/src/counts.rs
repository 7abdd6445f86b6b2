//! How much the host asked of the driver. These counts are the same on a real GPU.

use std::collections::HashMap;
use std::fmt::{self, Display};

#[derive(Default)]
pub struct Counts {
    pub launches: u64,
    pub host_syncs: u64,
    pub peer_copies: u64,
    pub peer_bytes: u64,
    /// The peer copies between devices that have no access to each other.
    pub copies_through_host: u64,
    /// The streams that were given work since the host last waited for them.
    busy: HashMap<usize, bool>,
}

impl Counts {
    pub fn work(&mut self, stream: usize) {
        self.busy.insert(stream, true);
    }

    /// A second wait with no work in between costs nothing, and does not count.
    pub fn wait(&mut self, stream: usize) {
        self.host_syncs += u64::from(self.busy.insert(stream, false) == Some(true));
    }
}

/// As a JSON object.
impl Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let fields = [
            ("launches", self.launches),
            ("host_syncs", self.host_syncs),
            ("peer_copies", self.peer_copies),
            ("peer_bytes", self.peer_bytes),
            ("copies_through_host", self.copies_through_host),
        ];
        let fields = fields.map(|(name, count)| format!("\"{name}\": {count}"));
        writeln!(formatter, "{{{}}}", fields.join(", "))
    }
}
