//! The graph file of an imported model. Its weights are missing, so nothing is trained.
#![no_main]

use std::fs;

use replicheck::runner;

const CONSTANTS: &[u8] =
    include_bytes!("../../harness/tests/scenario/released/graph1/constants.safetensors");
const SCENARIO: &[u8] =
    include_bytes!("../../harness/tests/scenario/released/graph1/every_operation.toml");

libfuzzer_sys::fuzz_target!(|graph: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let files = [("model.json", graph), ("constants.safetensors", CONSTANTS), ("a.toml", SCENARIO)];
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let report = runner::run([folder.path().join("a.toml")], &Default::default(), &());
    assert!(!report.is_ok_and(|report| report.passed()));
});
