//! Runs the program as a user would, on a machine that the stand-in's settings describe.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_replicheck");

/// Settings of the stand-in, without their common prefix: `("DEVICES", "3")`.
pub type Machine<'a> = &'a [(&'a str, &'a str)];

/// Machines on which CUDA cannot run, and the reason to be given.
pub const UNFIT: [(Machine, &str); 5] = [
    (&[("DEVICES", "0")], "the NVIDIA driver shows no GPU"),
    (&[("VERSION", "11080")], "too old: it supports CUDA 11.8, and 12.0 is needed"),
    (&[("CAPABILITY", "70")], "too old: its compute capability is 7.0, and 7.5 is needed"),
    (&[("MEMORY", "1000")], "bytes: out of memory"),
    (&[("JIT_ERROR", "ptxas fatal: planted")], "ptxas fatal: planted"),
];

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs a command in the repository's root, on one device unless `machine` has others.
    pub fn of(mut command: Command, machine: Machine) -> Self {
        command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
        command.env("STAND_IN_DEVICES", "1");
        command.envs(machine.iter().map(|(name, value)| (format!("STAND_IN_{name}"), value)));
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        // A trap while memory is freed can reach no exit status.
        assert!(!stderr.contains("stand-in driver: trap"), "{stderr}");
        Self { status: output.status.code().expect("no signal"), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let all = [&self.stdout[..], &self.stderr].concat();
        // Reports wrap their lines.
        assert!(Vec::from_iter(all.split_whitespace()).join(" ").contains(words), "{all}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// The arguments are divided at spaces.
pub fn replicheck(arguments: &str, machine: Machine) -> Outcome {
    let mut command = Command::new(PROGRAM);
    command.args(arguments.split(' '));
    Outcome::of(command, machine)
}

/// One field of each object in a list.
pub fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[field]).collect()
}
