//! A tar archive of a folder.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus {
    let is_tar = data.get(257..262) == Some(b"ustar");
    replicheck_fuzz::file(data, is_tar)
});
