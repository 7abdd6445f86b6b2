//! A JSON file beside sound weights.
#![no_main]

const WEIGHTS: &[u8] = include_bytes!("../../harness/tests/files/fixtures/indexed/a.safetensors");

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    replicheck_fuzz::folder(&[("config.json", json), ("model.safetensors", WEIGHTS)], ".");
});
