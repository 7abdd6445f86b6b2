//! The worker's Python, as a folder that an interpreter can run.

use crate::support::process::Sources;

macro_rules! worker {
    ($($path:literal,)*) => {
        &[
            ("__main__.py", include_str!("../../../python/worker/main.py")),
            ("graph/__init__.py", include_str!("../../../python/graph/__init__.py")),
            ("graph/forward.py", include_str!("../../../python/graph/forward.py")),
            ("graph/operations.py", include_str!("../../../python/graph/operations.py")),
            $((concat!("worker/", $path), include_str!(concat!("../../../python/worker/", $path))),)*
        ]
    };
}

pub const SOURCES: &Sources = worker![
    "__init__.py",
    "gluon/__init__.py",
    "gluon/job.py",
    "gluon/layers.py",
    "gluon/session.py",
    "gluon/tensors.py",
    "gluon/trainer.py",
    "outline.py",
    "pytorch/__init__.py",
    "pytorch/data_parallel.py",
    "pytorch/ddp.py",
    "pytorch/imported.py",
    "pytorch/launcher.py",
    "pytorch/layers.py",
    "pytorch/net.py",
    "pytorch/passes.py",
    "pytorch/relay.py",
    "pytorch/replica.py",
    "pytorch/schedule.py",
    "pytorch/session.py",
    "pytorch/stand_ins.py",
    "pytorch/sync_batch_norm.py",
    "pytorch/tensors.py",
    "wire.py",
];
