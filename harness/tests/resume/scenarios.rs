//! Scenarios with a `[script]`: their snapshots, the bundled example, and the released format.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{all_text, fork_server, program, with_python};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SCRIPT: &str = include_str!("scripts/snapshotted.py");
const HOOK: &str = "step += 0";

pub fn trials() -> Vec<Trial> {
    vec![
        with_python("scenario: a change of one element is found at its step", one_element),
        with_python("scenario: a renamed variable or an added print is no change", no_change),
        with_python("scenario: another environment is judged by the figures", other_environment),
        with_python("scenario: a script that does not repeat gets no snapshot", unrepeatable),
        with_python("scenario: a snapshot of script-format 1", released),
        with_python("scenario: examples/ddp_digits", example),
    ]
}

/// The exit status, and the runs of the report.
fn run(python: &OsStr, folder: &Path, arguments: &[&str]) -> (i32, Value) {
    let mut command = program("scenario", folder);
    command.envs(fork_server::ENVIRONMENT).env("GLOO_SOCKET_IFNAME", fork_server::LOOPBACK);
    command.args(arguments).args(["--json", "--python"]).arg(fork_server::stand_in(python));
    let output = command.output().unwrap();
    println!("{}", all_text(&output));
    let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
    (output.status.code().unwrap(), report["scenarios"].take())
}

struct Project<'a> {
    python: &'a OsStr,
    folder: TempDir,
}

impl<'a> Project<'a> {
    fn new(python: &'a OsStr) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.toml"), "[script]\ncommand = '{python} a.py'").unwrap();
        Self { python, folder }
    }

    fn with_snapshot(python: &'a OsStr) -> Self {
        let project = Self::new(python);
        assert_eq!(project.run(&[], &["--update"]).0, 0);
        project
    }

    fn snapshot(&self) -> Option<String> {
        fs::read_to_string(self.folder.path().join("snapshots/a.snap")).ok()
    }

    /// The exit status and the one check, after each text of the script is replaced.
    fn run(&self, edits: &[(&str, &str)], flags: &[&str]) -> (i32, Value) {
        let edit = |script: String, (old, new): &(&str, &str)| {
            assert!(script.contains(old), "{old}");
            script.replace(old, new)
        };
        fs::write(self.folder.path().join("a.py"), edits.iter().fold(SCRIPT.into(), edit)).unwrap();
        let (status, mut runs) =
            run(self.python, self.folder.path(), &[&["a.toml"], flags].concat());
        (status, runs[0]["checks"].get_mut(0).map(Value::take).unwrap_or_default())
    }
}

fn one_element(python: &OsStr) {
    let project = Project::with_snapshot(python);
    let before = project.snapshot();
    for (place, step, tensor, name) in [
        (HOOK, 3, "net[0].weight", "model.0.weight"),
        (HOOK, 1, "net[1].running_var", "model.1.running_var"),
        (HOOK, 6, "optimizer.state[net[3].bias]['exp_avg']", "optimizer.3.bias.exp_avg"),
        (HOOK, 4, "ema['0.weight']", "ema.0.weight"),
        ("optimizer.zero_grad()", 5, "inputs", "batch"),
    ] {
        let nudged = format!("{place}; step == {step} and nudge({tensor})");
        let (status, check) = project.run(&[(place, &nudged)], &[]);
        let first = &check["first"];
        assert_eq!((status, &first["step"], &first["tensor"]), (1, &json!(step), &json!(name)));
    }
    assert_eq!(project.snapshot(), before);
}

fn no_change(python: &OsStr) {
    let project = Project::with_snapshot(python);
    let prints = "old = [one.grad.clone() for one in net.parameters()]; net.eval(); \
                  print(loss.item(), net(inputs).sum(), len(old)); net.train()";
    let unused = "weights = {k: v.clone() for k, v in net.state_dict().items()}\n    optimizer =";
    let renames = [("net", "average"), ("ema", "slow"), ("optimizer", "adam")];
    for edits in [&renames[..], &[(HOOK, prints), ("optimizer =", unused)]] {
        let (status, check) = project.run(edits, &[]);
        assert_eq!((status, &check["verdict"]), (0, &json!("equal")));
    }
}

fn other_environment(python: &OsStr) {
    let project = Project::with_snapshot(python);
    let threads = ("torch.manual_seed(0)", "torch.manual_seed(0); torch.set_num_threads(2)");
    let rounding = ("mse_loss(net(inputs), targets)", "mse_loss(net(inputs * 1.0000001), targets)");
    let (status, check) = project.run(&[threads, rounding], &[]);
    assert_eq!((status, &check["verdict"]), (0, &json!("close")));
    assert!(check["warnings"].to_string().contains("`threads` is 2 (was 1)"));

    let change = ("optimizer.zero_grad()", "optimizer.zero_grad(); targets *= 1 + (step > 3) / 50");
    let (status, check) = project.run(&[threads, rounding, change], &[]);
    assert_eq!((status, &check["first"]["step"]), (1, &json!(4)));
}

fn unrepeatable(python: &OsStr) {
    let project = Project::new(python);
    let (status, check) = project.run(&[("torch.manual_seed(0)", "torch.seed()")], &["--update"]);
    assert_eq!((status, &check["causes"]), (1, &json!(["nondeterministic"])));
    assert_eq!((&check["sources"], project.snapshot()), (&json!(["torch"]), None));
}

fn released(python: &OsStr) {
    let path = format!("{ROOT}/harness/tests/scenario/released/script1");
    let (status, runs) = run(python, tempfile::tempdir().unwrap().path(), &[&path]);
    let snapshots = [0, 1].map(|at| runs[at]["checks"][1]["verdict"].as_str());
    assert_eq!((status, snapshots), (0, [Some("equal"); 2]));
}

fn example(python: &OsStr) {
    let (folder, path) = (tempfile::tempdir().unwrap(), format!("{ROOT}/examples/ddp_digits.toml"));
    let (status, runs) = run(python, folder.path(), &[&path]);
    let (snapshot, entries) = runs[0]["checks"].as_array().unwrap().split_last().unwrap();
    assert!(snapshot["kind"] == "snapshot" && entries.iter().all(|check| check["passed"] == true));
    // The snapshot may be of another processor, whose rounding need not begin in the first step.
    let is_elsewhere = snapshot["notes"].to_string().contains("The environment has changed");
    assert!(status == 0 || status == 4 && is_elsewhere);

    assert_eq!(entries.last().unwrap()["causes"], json!(["local-batch-statistics"]));

    let faulty = |entry: &str| {
        let sequence = format!("sequence=[{{ do = 'check', only = ['ranks'], {entry} }}]");
        run(python, folder.path(), &[&path, "--set", "fault=same-batch", "--set", &sequence]).0
    };
    assert_eq!(faulty("allow = ['non-finite']"), 1);
    assert_eq!(faulty("allow = ['same-batch-on-ranks']"), 0);
    assert_eq!(faulty("expect = 'different', cause = 'same-batch-on-ranks'"), 0);
    assert_eq!(faulty("expect = 'different', cause = 'non-finite'"), 1);
}
