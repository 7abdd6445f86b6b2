//! `ci/gpu-nightly.sh`: what its summary says, and that it cannot pass without a real GPU.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Completion, Trial};

use crate::program::{Machine, Outcome, PROGRAM};

crate::tests![
    the_nightly_fails_without_a_real_gpu,
    the_nightly_shows_the_jit_log_and_does_not_call_the_gpu_absent,
    the_nightlys_shards_take_one_seed,
    a_nightly_rehearsal_says_where_each_stage_ran,
];

const SCENARIO: &str = "harness/tests/cuda/every_layer.toml";

fn nightly(out: &Path, flags: &[&str], machine: Machine) -> Outcome {
    let mut command = Command::new("bash");
    command.args(["ci/gpu-nightly.sh", "--binary", PROGRAM, "--scenarios", SCENARIO]);
    command.args(["--seconds", "3000"]).args(flags).arg("--out").arg(out);
    let mocks = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cuda/mocks");
    let usual = env::var_os("PATH").unwrap();
    command
        .env("PATH", env::join_paths([mocks].into_iter().chain(env::split_paths(&usual))).unwrap());
    command.env_remove("TORCH_PYTHON").env("OMP_NUM_THREADS", "1");
    Outcome::of(command, machine)
}

/// A stage's line of the summary.
fn line(out: &Path, stage: &str) -> String {
    let summary = fs::read_to_string(out.join("summary.txt")).unwrap();
    summary.lines().find(|line| line.starts_with(stage)).expect(&summary).into()
}

fn the_nightly_fails_without_a_real_gpu() {
    let out = tempfile::tempdir().unwrap();
    for devices in ["0", "1"] {
        let outcome = nightly(out.path(), &[], &[("DEVICES", devices)]);
        outcome.exits(3).says("FAILED: there is no real GPU");
    }
}

fn the_nightly_shows_the_jit_log_and_does_not_call_the_gpu_absent() {
    let out = tempfile::tempdir().unwrap();
    nightly(out.path(), &[], &[("JIT_ERROR", "ptxas fatal: planted")]).exits(1);
    let summary = fs::read_to_string(out.path().join("summary.txt")).unwrap();
    assert!(
        summary.contains("ptxas fatal: planted") && !summary.contains("no real GPU"),
        "{summary}"
    );
}

fn the_nightlys_shards_take_one_seed() {
    let seed = |shard| {
        let out = tempfile::tempdir().unwrap();
        let outcome = nightly(out.path(), &["--shard", shard], &[("DEVICES", "0")]);
        outcome.stdout.lines().next().unwrap().to_owned()
    };
    // Midnight can fall between two of them, and not between all.
    let seeds = ["1/3", "2/3", "3/3"].map(seed);
    assert!(seeds[0] == seeds[1] || seeds[1] == seeds[2], "{seeds:?}");
}

fn a_nightly_rehearsal_says_where_each_stage_ran() {
    let out = tempfile::tempdir().unwrap();
    let outcome = nightly(out.path(), &["--rehearse", "--archive"], &[]).exits(1);
    // The mock of compute-sanitizer exits with 0, and runs nothing.
    let outcome = outcome.says("memcheck FAILED: its report names no device");
    outcome.says("This was a rehearsal").says("--track-stream-ordered-races all");
    for stage in ["doctor", "snapshots", "repeats", "against-cpu", "timings"] {
        let line = line(out.path(), stage);
        assert!(line.contains("passed"), "{line}");
        assert!(line.ends_with("; ran on cuda:0 (PTX emulator, not a GPU)"), "{line}");
    }
    assert!(line(out.path(), "resume").contains("skipped"));
    assert_eq!(fs::read_dir(&out).unwrap().count(), 2);
    let mut list = Command::new("tar");
    list.arg("-tzf").arg(out.path().join("reports.tar.gz"));
    Outcome::of(list, &[]).exits(0).says("against-cpu.html");
}

/// PyTorch cannot use the stand-in, so each of its stages agrees on the CPU, and none may pass.
pub fn with_pytorch() -> Trial {
    Trial::ignorable_test("the_nightly_with_pytorch_on_the_cpu_does_not_pass", || {
        let Some(python) = env::var("TORCH_PYTHON").ok().filter(|_| crate::stand_in::WORKS_HERE)
        else {
            return Ok(Completion::ignored_with("it needs Linux and TORCH_PYTHON"));
        };
        let out = tempfile::tempdir()?;
        let outcome = nightly(out.path(), &["--rehearse", "--python", &python], &[]).exits(1);
        outcome
            .says("torch-one-gpu FAILED: PyTorch ran only on the CPU; PyTorch used a GPU in 0 of 1 runs")
            .says("resume FAILED: PyTorch ran only on the CPU; ran on the CPU")
            .says("against-torch inconclusive: it agrees with PyTorch on the CPU");
        Ok(Completion::Completed)
    })
}
