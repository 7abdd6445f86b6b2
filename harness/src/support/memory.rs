//! How much memory there is, so that work is refused before the system kills it.

use std::sync::OnceLock;

use super::keys::{Checked, Problem};
use super::text::byte_size;

/// Bytes that this process could take, where the system says.
pub fn available_memory() -> u64 {
    static AVAILABLE: OnceLock<u64> = OnceLock::new();
    *AVAILABLE.get_or_init(|| {
        let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
        system.refresh_memory();
        let limits = [
            Some(system.available_memory()),
            system.cgroup_limits().map(|limits| limits.total_memory),
        ];
        limits.into_iter().flatten().filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
    })
}

/// The total of some named sizes in bytes, if that much memory is available.
pub fn require_memory(parts: &[(&str, f64)]) -> Checked<u64> {
    let total = parts.iter().map(|(_, bytes)| bytes).sum::<f64>() as u64;
    if total <= available_memory() {
        return Ok(total);
    }
    let large = parts.iter().filter(|(_, bytes)| *bytes >= total as f64 / 10.0);
    let large: Vec<String> =
        large.map(|(what, bytes)| format!("{} for {what}", byte_size(*bytes as u64))).collect();
    let (total, available) = (byte_size(total), byte_size(available_memory()));
    Err(Problem::new(format!(
        "the scenario needs about {total} of memory ({}), and {available} is available",
        large.join(", ")
    )))
}
