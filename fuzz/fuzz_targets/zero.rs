//! The pickle of one of DeepSpeed's files, beside the sound others. The first byte says which.
#![no_main]

const FILES: [(&str, &str); 4] = [
    ("shards/zero1", "mp_rank_00_model_states.pt"),
    ("shards/zero1", "zero_pp_rank_0_mp_rank_00_optim_states.pt"),
    ("shards/zero3", "zero_pp_rank_0_mp_rank_00_model_states.pt"),
    ("shards/zero3", "zero_pp_rank_0_mp_rank_00_optim_states.pt"),
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((&which, pickle)) = data.split_first() {
        let (folder, name) = FILES[usize::from(which) % FILES.len()];
        replicheck_fuzz::fixture(folder, name, |sound| replicheck_fuzz::with_pickle(sound, pickle));
    }
});
