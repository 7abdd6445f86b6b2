//! The archive of `torch.save`, of an `.npz` file or of a folder.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus { replicheck_fuzz::file(data, data.starts_with(b"PK")) });
