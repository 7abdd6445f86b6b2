//! Scenarios written in a few lines, and the program run on them.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use replicheck::runner::{RunOptions, Snapshots, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const MODEL: &str = r#"
seed = 5
snapshot = false
data = { samples = 50 }
model = { input = [2, 4, 4], layers = [
  { name = "conv", type = "conv2d", out = 4, kernel = 3, padding = 1, bias = false },
  { name = "bn1", type = "batch_norm" },
  { type = "relu" },
  { type = "global_avg_pool" },
  { name = "hidden", type = "linear", out = 4, bias = false },
  { name = "bn2", type = "batch_norm" },
  { name = "drop", type = "dropout", p = 0.25 },
  { name = "fc", type = "linear", out = 3 },
] }
"#;

/// A small model's scenario. Each of `entries` is an action, a job, and any other keys.
pub fn scenario(training: &str, jobs: &str, entries: &[&str]) -> String {
    let optimizer = r#"optimizer = { type = "sgd", lr = 0.1, momentum = 0.9 }"#;
    let comma = if training.is_empty() { "" } else { ", " };
    let training = format!("training = {{ batch = 16, {optimizer}{comma}{training} }}");
    format!("{MODEL}{training}\njobs = {{ {jobs} }}\n{}", sequence(entries))
}

pub fn sequence(entries: &[impl AsRef<str>]) -> String {
    let entry = |entry: &str| {
        let mut words = entry.trim().splitn(3, ' ');
        let (action, job) = (words.next().unwrap(), words.next().unwrap());
        let keys = words.next().map(|keys| format!(", {keys}")).unwrap_or_default();
        format!("  {{ do = '{action}', job = '{job}'{keys} }},\n")
    };
    format!(
        "sequence = [\n{}]\n",
        entries.iter().map(|one| entry(one.as_ref())).collect::<String>()
    )
}

/// The finding of each scenario's last check.
pub fn findings(scenarios: &[String]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    for (number, text) in scenarios.iter().enumerate() {
        fs::write(folder.path().join(format!("{number:06}.toml")), text).unwrap();
    }
    let mut options = RunOptions::default();
    options.snapshots = Snapshots::Ignore;
    options.engine.device = "cpu".parse().unwrap();
    let report = run([folder.path()], &options, &()).unwrap_or_else(|error| panic!("{error}"));
    let report: Value = serde_json::from_str(&report.to_json()).unwrap();
    let results = report["scenarios"].as_array().unwrap();
    assert_eq!(results.len(), scenarios.len());
    let last = |(result, text): (&Value, &String)| {
        assert!(result["error"].is_null(), "{}\n{text}", result["error"]["message"]);
        result["checks"].as_array().unwrap().last().unwrap().clone()
    };
    results.iter().zip(scenarios).map(last).collect()
}

pub fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

/// A safetensors file of vectors of two values.
pub fn checkpoint(tensors: impl IntoIterator<Item = (String, [f32; 2])>) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, values) in tensors {
        header[name] =
            json!({"dtype": "F32", "shape": [2], "data_offsets": [data.len(), data.len() + 8]});
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

/// A folder to run the program in.
pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        Self(folder)
    }

    pub fn run(&self, line: &str, variables: &[(&str, &str)]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_replicheck"));
        for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        command.envs(variables.iter().copied()).current_dir(&self.0).args(line.split(' '));
        command.output().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn printed(&self, line: &str) -> String {
        String::from_utf8(self.run(line, &[]).stdout).unwrap()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}
