//! `doctor`, and the machines on which CUDA cannot run.

use std::process::Command;

use crate::program::{Outcome, PROGRAM, UNFIT, column, replicheck};

crate::tests![
    doctor_passes_a_sound_device_and_calls_it_an_emulator,
    doctor_names_the_device_and_kernel_at_fault,
    a_machine_that_cannot_run_cuda_gives_the_reason,
    a_machine_with_no_driver_says_so,
];

fn doctor_passes_a_sound_device_and_calls_it_an_emulator() {
    let outcome = replicheck("doctor --json", &[]).exits(0).says("says nothing of a real GPU");
    let report = outcome.json();
    assert_eq!(column(&report["devices"], "kind"), ["cpu", "emulator"]);
    assert_eq!(report["devices"][1]["name"], "cuda:0 (PTX emulator, not a GPU)");
    assert_eq!(column(&report["frameworks"], "name"), ["torch", "mxnet"]);
    let kernels = replicheck_kernels::verify::names().flat_map(|name| [name; 2]);
    assert_eq!(column(&report["kernels"], "kernel"), Vec::from_iter(kernels.chain(["peer_copy"])));
}

fn doctor_names_the_device_and_kernel_at_fault() {
    // Only the widest tile is wrong, which a large GPU takes for large tensors alone.
    let machine = [("DEVICES", "4"), ("DEFECT", "3:product_128x128:0")];
    let outcome = replicheck("doctor --device cuda:3 --json", &machine).exits(1);
    let report =
        outcome.says("kernel conv on cuda:3 (PTX emulator, not a GPU) differs from").json();
    assert_eq!(column(&report["devices"], "result"), ["failed"]);
    assert_eq!(column(&report["kernels"], "kernel")[..3], ["conv", "conv_input_gradient", "map"]);
    assert_eq!(column(&report["kernels"], "result")[..3], ["failed", "failed", "passed"]);
}

fn a_machine_that_cannot_run_cuda_gives_the_reason() {
    for (machine, reason) in UNFIT {
        replicheck("doctor --device cuda", machine).exits(3).says(reason);
    }
    let absent = replicheck("doctor --device cuda:0,2", &[("DEVICES", "2")]);
    absent.exits(3).says("there is no cuda:2, only cuda:0 to cuda:1");
}

fn a_machine_with_no_driver_says_so() {
    let mut command = Command::new(PROGRAM);
    command.args(["doctor", "--device", "cuda"]);
    command.env_remove("LD_LIBRARY_PATH").env("CUDA_VISIBLE_DEVICES", "");
    let outcome = Outcome::of(command, &[]).exits(3);
    // Where a real driver is installed, it loads and finds every GPU hidden.
    let reasons = ["no NVIDIA driver was found", "error: the NVIDIA driver "];
    assert!(reasons.iter().any(|reason| outcome.stderr.contains(reason)), "{}", outcome.stderr);
}
