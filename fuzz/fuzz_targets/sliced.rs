//! One rank's safetensors file of a distributed checkpoint, beside those of the others.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let name = "shard-00002-model-00001-of-00001.safetensors";
    replicheck_fuzz::fixture("shards/safetensors", name, |_| file.to_vec());
});
