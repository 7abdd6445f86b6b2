//! Which devices reach each other's memory without the host.

use std::collections::HashSet;

use crate::settings::Settings;
use crate::trap::{Result, require};

/// Each pair is a device, and the owner of memory that it may use.
#[derive(Default)]
pub struct Peers {
    contexts: HashSet<[usize; 2]>,
    pools: HashSet<[usize; 2]>,
}

impl Peers {
    pub fn enable_context(&mut self, settings: &Settings, pair: [usize; 2]) -> Result {
        require!(settings.are_peers(pair), Misuse, "devices {pair:?} cannot be peers");
        require!(self.contexts.insert(pair), AlreadyPeers, "peer access is already enabled");
        Ok(())
    }

    pub fn enable_pool(&mut self, settings: &Settings, pair: [usize; 2]) -> Result {
        require!(settings.are_peers(pair), Misuse, "devices {pair:?} cannot be peers");
        self.pools.insert(pair);
        Ok(())
    }

    /// Access to a context does not cover the memory of its pool.
    pub fn reaches(&self, settings: &Settings, pair: [usize; 2]) -> bool {
        if settings.has_pool(pair[1]) { &self.pools } else { &self.contexts }.contains(&pair)
    }
}
