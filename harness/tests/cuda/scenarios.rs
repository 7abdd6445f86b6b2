//! Scenarios on one device and on three: their bits, and what is said when a device is unfit.

use std::process::Command;

use serde_json::Value;

use crate::program::{Machine, Outcome, PROGRAM, UNFIT, column, replicheck};

crate::tests![
    bundled_scenarios_match_their_snapshots_on_one_device,
    bundled_scenarios_match_their_snapshots_on_three_devices,
    a_graph_file_matches_its_snapshot_on_three_devices,
    any_choice_of_devices_gives_the_cpus_digest,
    against_cpu_names_the_step_layer_device_and_kernel,
    against_cpu_names_a_wrong_digest,
    the_nightly_repeats_find_a_defect_that_no_snapshot_covers,
    cuda_never_falls_back,
    auto_says_what_it_took_and_what_it_left_out,
    auto_opens_no_gpu_for_small_steps,
    auto_chooses_for_each_scenario,
    auto_checks_only_the_one_gpu_that_it_needs,
];

/// The bundled scenarios that an interpreter gets through in seconds.
const SMALL: &str = "data_parallel_statistics one_gpu_to_three exact_resume";

const EVERY_LAYER: &str = "harness/tests/cuda/every_layer.toml";

const LARGE: &str = "harness/tests/cuda/large.toml";

const THREE: (&str, &str) = ("DEVICES", "3");

fn every_layer(options: &str, machine: Machine) -> Outcome {
    replicheck(&format!("scenario {EVERY_LAYER} --json {options}"), machine)
}

fn large(options: &str, machine: Machine) -> Outcome {
    replicheck(&format!("scenario {LARGE} --json {options}"), machine)
}

fn only_result(outcome: Outcome) -> Value {
    outcome.json()["scenarios"][0].take()
}

fn match_snapshots(machine: Machine, device: &str) {
    let outcome = replicheck(&format!("scenario {SMALL} --device cuda --json"), machine);
    let report = outcome.exits(0).json();
    let results = report["scenarios"].as_array().unwrap();
    assert!(results.len() >= SMALL.split(' ').count());
    for result in results {
        assert_eq!(result["device"], device);
        assert!(column(&result["checks"], "kind").contains(&&Value::from("snapshot")), "{result}");
    }
}

fn bundled_scenarios_match_their_snapshots_on_one_device() {
    match_snapshots(&[], "cuda:0 (PTX emulator, not a GPU)");
}

fn bundled_scenarios_match_their_snapshots_on_three_devices() {
    match_snapshots(&[THREE], "cuda:0,1,2 (PTX emulator, not a GPU)");
}

fn a_graph_file_matches_its_snapshot_on_three_devices() {
    let command = "scenario harness/tests/scenario/released/graph1 --device cuda --json";
    let result = only_result(replicheck(command, &[THREE]).exits(0));
    assert_eq!(result["device"], "cuda:0,1,2 (PTX emulator, not a GPU)");
    assert_eq!(column(&result["checks"], "kind"), ["snapshot"]);
}

fn any_choice_of_devices_gives_the_cpus_digest() {
    let digest = |options| only_result(every_layer(options, &[THREE]).exits(0))["digest"].take();
    let expected = digest("--device cpu");
    for options in ["--device cuda:1", "--device cuda:2,0", "--device cuda --against cpu"] {
        assert_eq!(digest(options), expected, "{options}");
    }
    // The last device does real work: a defect in it shows.
    let defective = every_layer("--device cuda", &[THREE, ("DEFECT", "2:normalize:0")]);
    assert_ne!(only_result(defective)["digest"], expected);
}

fn against_cpu_names_the_step_layer_device_and_kernel() {
    let machine = [THREE, ("DEFECT", "2:normalize:2")];
    let outcome = every_layer("--device cuda --against cpu", &machine).exits(1);
    let outcome = outcome.says("after 2 training steps").says("`bn`");
    let outcome = outcome.says("kernel normalize on cuda:2 (PTX emulator, not a GPU) differs from");
    let result = only_result(outcome.says("element 0 of y"));
    assert_eq!(column(&result["checks"], "kind"), ["against"]);
}

fn against_cpu_names_a_wrong_digest() {
    let outcome = every_layer("--device cuda --against cpu", &[("DEFECT", "0:digest:2")]);
    outcome.exits(1).says("kernel digest on cuda:0");
}

fn the_nightly_repeats_find_a_defect_that_no_snapshot_covers() {
    let repeats = |machine: Machine| {
        let mut command = Command::new("bash");
        command.args(["ci/same-digests.sh", PROGRAM, "scenario", EVERY_LAYER]);
        Outcome::of(command, machine)
    };
    repeats(&[THREE]).exits(0).says("digests on cuda:0: 1");
    repeats(&[THREE, ("DEFECT", "2:normalize:0")])
        .exits(1)
        .says("on cuda:0 differs from the first");
}

fn cuda_never_falls_back() {
    for (machine, reason) in UNFIT {
        every_layer("--device cuda", machine).exits(3).says(reason);
    }
}

fn auto_says_what_it_took_and_what_it_left_out() {
    let outcome = large("--device auto", &[THREE, ("DEFECT", "1:max_pool:0")]).exits(0);
    let outcome = outcome.says("fails its self-check, since kernel max_pool on cuda:1");
    assert_eq!(only_result(outcome)["device"], "cuda:0,2 (PTX emulator, not a GPU)");
    for (machine, reason) in UNFIT {
        let result = only_result(large("--device auto", machine).exits(0).says(reason));
        assert!(result["device"].as_str().unwrap().starts_with("cpu"), "{result}");
    }
}

fn auto_opens_no_gpu_for_small_steps() {
    // A GPU that was opened would be reported as unfit.
    let outcome = replicheck("scenario digits_rank0 --json", &[THREE, ("JIT_ERROR", "opened")]);
    let outcome = outcome.exits(0).says("took the CPU for 1 run with less than 1 GFLOP in a step");
    assert!(!outcome.stdout.contains("opened"), "{}", outcome.stdout);
    assert!(only_result(outcome)["device"].as_str().unwrap().starts_with("cpu"));

    let checked = only_result(every_layer("--against cpu", &[]).exits(0));
    assert_eq!(checked["device"], "cuda:0 (PTX emulator, not a GPU)");
}

fn auto_chooses_for_each_scenario() {
    let report =
        large(EVERY_LAYER, &[("DEVICES", "2")]).exits(0).says("took the CPU for 1 run").json();
    let mut devices = column(&report["scenarios"], "device");
    devices.sort_by_key(|device| device.as_str());
    assert!(devices[0].as_str().unwrap().starts_with("cpu"), "{report}");
    assert_eq!(devices[1], "cuda:0,1 (PTX emulator, not a GPU)");
}

fn auto_checks_only_the_one_gpu_that_it_needs() {
    let defect_in = |defect| large("--set batch=8", &[THREE, ("DEFECT", defect)]).exits(0);
    let outcome = defect_in("1:max_pool:0").says("took one GPU for 1 run");
    assert!(!outcome.stdout.contains("self-check"), "{}", outcome.stdout);
    assert_eq!(only_result(outcome)["device"], "cuda:0 (PTX emulator, not a GPU)");
    let outcome = defect_in("0:max_pool:0").says("fails its self-check");
    assert_eq!(only_result(outcome)["device"], "cuda:1 (PTX emulator, not a GPU)");
}
