//! The settings of the emulated machine.

use std::path::PathBuf;
use std::str::FromStr;

pub struct Settings {
    pub devices: usize,
    /// Bytes on each device.
    pub memory: usize,
    /// As `cuDriverGetVersion` gives it.
    pub version: i32,
    /// Ten times the compute capability.
    pub capability: i32,
    pub defect: Option<Defect>,
    /// The log with which every module fails to compile.
    pub jit_error: Option<String>,
    /// Devices come in groups of this many, and only those of one group can be peers.
    pub peers: usize,
    /// A file for the launches, host syncs, peer copies, their bytes and how many went through the
    /// host, as JSON. A copy to or from ordinary host memory counts as a sync.
    pub counts: Option<PathBuf>,
    /// Whether it only counts: every device is like the first, no kernel runs, and all results are 0.
    pub count_only: bool,
}

/// A device on which one kernel flips the lowest bit of all that it stores: `DEVICE:KERNEL:AFTER`.
pub struct Defect {
    pub device: usize,
    pub kernel: String,
    /// How many launches are correct before that.
    pub after: u64,
}

impl FromStr for Defect {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [device, kernel, after] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err(());
        };
        let (device, after) = (device.parse().or(Err(()))?, after.parse().or(Err(()))?);
        Ok(Self { device, kernel: kernel.into(), after })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            devices: 1,
            memory: 4 << 30,
            version: 12_000,
            capability: 75,
            defect: None,
            jit_error: None,
            peers: usize::MAX,
            counts: None,
            count_only: false,
        }
    }
}

impl Settings {
    pub fn from_environment() -> Self {
        let default = Self::default();
        Self {
            devices: variable("STAND_IN_DEVICES").unwrap_or(default.devices),
            memory: variable("STAND_IN_MEMORY").unwrap_or(default.memory),
            version: variable("STAND_IN_VERSION").unwrap_or(default.version),
            capability: variable("STAND_IN_CAPABILITY").unwrap_or(default.capability),
            defect: variable("STAND_IN_DEFECT"),
            jit_error: variable("STAND_IN_JIT_ERROR"),
            peers: variable("STAND_IN_PEERS").unwrap_or(default.peers).max(1),
            counts: variable("STAND_IN_COUNTS"),
            count_only: variable("STAND_IN_COUNT_ONLY").unwrap_or(default.count_only),
        }
    }

    /// The devices differ, so that the host cuts and allocates the same work in different ways.
    fn model(&self, device: usize) -> usize {
        if self.count_only { 0 } else { device % 3 }
    }

    pub fn multiprocessors(&self, device: usize) -> i32 {
        [132, 1, 8][self.model(device)]
    }

    pub fn has_pool(&self, device: usize) -> bool {
        self.model(device) != 2
    }

    pub fn are_peers(&self, [a, b]: [usize; 2]) -> bool {
        a != b && a / self.peers == b / self.peers
    }
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}
