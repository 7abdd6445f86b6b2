//! One file for each check. A check says which runs to make, and which evidence to diagnose.

pub mod checklist;
pub mod compare;
mod comparison;
mod crash;
pub mod exact;
mod findings;
mod hash_seed;
mod interruption;
mod ranks;
mod repair;
mod repeat;
pub mod resume;
mod runs;
mod save;
mod training;
mod varied_resume;
