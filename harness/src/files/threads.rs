//! The threads that read files.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Each may hold about 16 MiB of a transposed or compressed pair of tensors, and more threads
/// would only wait for the disk.
const MAX_THREADS: usize = 8;

/// Runs `work` on few enough threads that memory stays small on a machine of any size.
pub fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        ThreadPoolBuilder::new().num_threads(count).build().ok()
    });
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
