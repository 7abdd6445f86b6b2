//! How many launches, waits and copies a training step costs. These are counts, and not timings.

use std::path::Path;

use serde::Deserialize;

use crate::program::{Machine, replicheck};

crate::tests![
    a_resnet_step_on_one_gpu_keeps_to_its_counts,
    a_resnet_step_on_four_gpus_keeps_to_its_counts,
    copies_go_through_the_host_only_between_devices_that_are_no_peers,
];

#[derive(Debug, Deserialize)]
struct Counts {
    launches: u64,
    host_syncs: u64,
    peer_copies: u64,
    copies_through_host: u64,
}

/// The stand-in's counts for a whole scenario, and the scenario's digest.
fn run(scenario: &Path, machine: Machine) -> (Counts, serde_json::Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let machine = [machine, &[("COUNTS", file.path().to_str().unwrap())]].concat();
    let arguments = format!("scenario {} --device cuda --json", scenario.display());
    let digest = replicheck(&arguments, &machine).exits(0).json()["scenarios"][0]["digest"].take();
    (serde_json::from_reader(file).unwrap(), digest)
}

/// What a second step adds to a run of one.
fn resnet_step(gpus: &str) -> Counts {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = [1, 2].map(|steps| {
        let text = include_str!("../../../benchmarks/resnet18.toml")
            .replace("gpus = 1", &format!("gpus = {gpus}"))
            .replace("steps = 10", &format!("steps = {steps}"));
        let path = folder.path().join("resnet18.toml");
        std::fs::write(&path, text).unwrap();
        run(&path, &[("DEVICES", gpus), ("COUNT_ONLY", "true")]).0
    });
    let step = Counts {
        launches: two.launches - one.launches,
        host_syncs: two.host_syncs - one.host_syncs,
        peer_copies: two.peer_copies - one.peer_copies,
        copies_through_host: two.copies_through_host - one.copies_through_host,
    };
    // Each of the 21 products and 20 BatchNorms runs forward and backward.
    assert!(step.launches >= 82, "{step:?}");
    step
}

fn a_resnet_step_on_one_gpu_keeps_to_its_counts() {
    let step = resnet_step("1");
    assert!(step.launches <= 200 && step.host_syncs == 1 && step.peer_copies == 0, "{step:?}");
}

fn a_resnet_step_on_four_gpus_keeps_to_its_counts() {
    let step = resnet_step("4");
    assert!((1..=4).contains(&step.host_syncs), "{step:?}");
    assert!((1..=300).contains(&step.peer_copies) && step.copies_through_host == 0, "{step:?}");
}

/// The third device has no memory pool, so both kinds of access are needed.
fn copies_go_through_the_host_only_between_devices_that_are_no_peers() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = &folder.path().join("every_layer.toml");
    let on_every_device = include_str!("every_layer.toml").replace("[9, 1, 0, 10]", "[9, 1, 4, 6]");
    std::fs::write(scenario, on_every_device).unwrap();
    let [(all, first), (some, second), (none, third)] =
        ["3", "2", "1"].map(|peers| run(scenario, &[("DEVICES", "3"), ("PEERS", peers)]));
    assert!(first.is_string() && first == second && first == third);
    assert_eq!(all.copies_through_host, 0);
    assert!((1..some.peer_copies).contains(&some.copies_through_host), "{some:?}");
    assert_eq!(none.copies_through_host, none.peer_copies);
}
