//! The values of [`Report::exit_status`](super::Report::exit_status), which the program exits with.

/// Every check passed.
pub const PASSED: u8 = 0;
/// A check failed.
pub const FAILED: u8 = 1;
/// The input or the usage is wrong, on any machine.
pub const BAD_INPUT: u8 = 2;
/// The work cannot run here: no GPU, no such framework, or the user's command failed.
pub const UNAVAILABLE: u8 = 3;
/// Nothing was observed that could support a verdict.
pub const INCONCLUSIVE: u8 = 4;
/// The program was interrupted. No report has this status.
pub const INTERRUPTED: u8 = 130;
