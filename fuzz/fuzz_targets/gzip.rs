//! A file that is compressed with gzip.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus {
    let is_gzip = data.starts_with(b"\x1f\x8b");
    replicheck_fuzz::file(data, is_gzip)
});
