//! The probe's own tests, which are in Python.

use std::process::Command;

use libtest_mimic::Trial;

use crate::{all_text, with_python};

pub fn trials() -> Vec<Trial> {
    let trial = |file: &'static str| {
        with_python(format!("probe {file}"), move |python| {
            let root = env!("CARGO_MANIFEST_DIR");
            let mut command = Command::new(python);
            command.arg("-B").arg(format!("{root}/tests/resume/probe/{file}.py"));
            let output =
                command.env("PYTHONPATH", format!("{root}/python/probe")).output().unwrap();
            assert!(output.status.success(), "{}", all_text(&output));
        })
    };
    ["test_frames", "test_recording"].map(trial).into()
}
