//! The worker processes: where they listen, how they fail, and that none is left.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use libtest_mimic::Trial;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Python, assert_mentions, plant, report, run, scenario, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("a worker that fails as it starts is quoted", fails_to_start),
        trial("a worker that hangs is ended and quoted", hangs),
        trial("a connection without the secret is not a worker", no_secret),
        Python::trial("torch", "its absence is status 3, with the install command", absent),
        Python::trial("torch", "a rank that dies ends the run, and all listened on loopback", dies),
        Python::trial("torch", "two launchers come to one report", two_launchers),
        Python::trial("torch", "TF32 is off, whatever the environment says", no_tf32),
        Python::trial("torch", "a driver that is too old is named", old_driver),
    ]
}

/// Runs it with a temporary folder of its own, and sees that nothing that knew of it is left.
#[track_caller]
fn leaves_nothing(command: &mut Command, status: i32) -> Value {
    let folder = TempDir::new().unwrap();
    let mark = folder.path().to_str().unwrap();
    let report = run(command.env("TMPDIR", mark), status);
    assert_eq!(fs::read_dir(mark).unwrap().count(), 0);
    for process in fs::read_dir("/proc").unwrap().flatten() {
        let environment = fs::read(process.path().join("environ")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&environment).contains(mark), "{process:?} still runs");
    }
    report
}

/// The report of a run whose interpreter is a shell script.
#[track_caller]
fn with_script(script: &str, flags: &[&str]) -> Value {
    let folder = TempDir::new().unwrap();
    let [draft, path] = ["draft", "python"].map(|name| folder.path().join(name));
    fs::write(&draft, format!("#!/usr/bin/env bash\n{script}\n")).unwrap();
    // A file that this process has written may still be open in another test's fork, and so busy.
    assert!(Command::new("cp").args([&draft, &path]).status().unwrap().success());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = scenario("torch/small.toml");
    leaves_nothing(command.args(["--engine", "torch", "--python"]).arg(path).args(flags), 3)
}

fn fails_to_start() {
    let report = with_script("sleep 600 & echo 'libtorch.so is missing' >&2; exit 7", &[]);
    assert_mentions(&report, &["exit status: 7", "libtorch.so is missing"]);
}

fn greeting(secret: &str) -> String {
    format!(
        "read -r port secret <<<\"$REPLICHECK_CONNECTION\"; exec 3<>/dev/tcp/127.0.0.1/$port
        printf '%s\\1\\0\\0\\0\\0\\0\\0\\0' {secret} >&3; echo 'waiting for rank 1'; sleep 600"
    )
}

fn hangs() {
    let report = with_script(&greeting("$secret"), &["--timeout", "3"]);
    assert_mentions(&report, &["gave no answer in 3s", "waiting for rank 1"]);
}

fn no_secret() {
    let report = with_script(&greeting("${secret//?/x}"), &["--timeout", "2"]);
    assert_mentions(&report, &["timed out after 2s while starting"]);
}

fn absent(python: &Python) {
    let path = shlex::try_quote(&python.path).unwrap();
    let report = with_script(&format!("exec {path} -E -S \"$@\""), &[]);
    assert_mentions(&report, &["has no torch", "-m pip install torch"]);
}

fn dies(python: &Python) {
    let report =
        leaves_nothing(plant(&mut python.command("torch/small.toml", "--engine"), "death"), 3);
    assert_mentions(&report, &["the torch worker failed", "listening on {'127.0.0.1'}", "rank 1"]);
}

fn no_tf32(python: &Python) {
    let mut command = python.command("torch/small.toml", "--engine");
    run(plant(&mut command, "tf32").env("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1"), 0);
}

fn old_driver(python: &Python) {
    let reason = ["cannot use CUDA here", "driver on your system is too old"];
    let report = run(plant(&mut python.command("torch/small.toml", "--against"), "driver"), 0);
    assert_mentions(&report["notes"], &["PyTorch ran on the CPU"]);
    assert_mentions(&report["notes"], &reason);
    assert_eq!(
        report["scenarios"][0]["against"],
        json!({"engine": "torch", "device": "the CPU with gloo", "on_gpu": false})
    );
    let mut command = python.command("torch/small.toml", "--engine");
    assert_mentions(&run(plant(&mut command, "driver").args(["--device", "cuda"]), 3), &reason);
}

fn two_launchers(python: &Python) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let launch = |machine: usize| {
        let options = format!(
            "--nnodes 2 --node-rank {machine} --master-addr 127.0.0.1 --master-port {port}"
        );
        let mut command = python.command("torch/small.toml", "--against");
        command.args(["--device", "cpu", "--torchrun", &options]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let [first, second] =
        [0, 1].map(launch).map(|child| report(child.wait_with_output().unwrap(), 0));
    assert_eq!(first, second);
    assert_mentions(&first, &["in 4 calls, the largest error"]);
}
