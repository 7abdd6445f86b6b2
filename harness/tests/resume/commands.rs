//! Commands that fail, hang or do not train.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use libtest_mimic::Trial;

use crate::{all_text, resume, with_python};

pub fn trials() -> Vec<Trial> {
    type Test = (&'static str, fn(&Path));
    let tests: [Test; 6] = [
        ("a command that does not train is inconclusive", no_training),
        ("a failed command's last output is shown", failure),
        ("a time-out leaves no process", time_out),
        ("an interrupt leaves no process and no folder", interrupt),
        ("bad usage runs nothing", bad_usage),
        ("runs are kept only in an empty folder", keep),
    ];
    let trial = |(name, test): Test| {
        Trial::test(name, move || {
            test(tempfile::tempdir()?.path());
            Ok(())
        })
    };
    let chained = with_python("the user's own sitecustomize still runs", |python| {
        sitecustomize(python, tempfile::tempdir().unwrap().path());
    });
    let killed = with_python("a script does not train on after replicheck is killed", |python| {
        killed(python, tempfile::tempdir().unwrap().path());
    });
    tests.into_iter().map(trial).chain([chained, killed]).collect()
}

/// `script` gets the run's folder as `$0`.
fn shell(folder: &Path, flags: &[&str], script: &str) -> Command {
    let mut command = resume(folder);
    command.args(flags).args(["--checkpoint", "{out}/last.pt", "--", "sh", "-c", script, "{out}"]);
    command
}

#[track_caller]
fn expect(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let text = all_text(&output);
    assert_eq!(output.status.code(), Some(status), "{text}");
    assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{text}");
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// Starts a second process, notes its number, and waits for it.
const HANG: &str = "sleep 600 & echo $! > new && mv new pid; wait";

fn assert_has_ended(folder: &Path) {
    let pid = fs::read_to_string(folder.join("pid")).unwrap();
    if cfg!(target_os = "linux") {
        let status = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        assert!(status.is_err() || status.unwrap().contains(") Z "));
    }
    assert_eq!(names(folder), ["pid"]);
}

fn no_training(folder: &Path) {
    expect(&mut shell(folder, &[], "echo same > $0/last.pt"), 4, "no training step was seen");
    assert!(names(folder).is_empty());
}

fn failure(folder: &Path) {
    expect(
        &mut shell(folder, &[], "echo KeyError >&2; exit 9"),
        3,
        "(exit status: 9). Its last output: KeyError",
    );
}

fn time_out(folder: &Path) {
    expect(
        &mut shell(folder, &["--timeout", "2s"], HANG),
        3,
        "the straight run timed out after 2s",
    );
    assert_has_ended(folder);
}

fn interrupt(folder: &Path) {
    let mut child = shell(folder, &[], HANG).stdout(Stdio::null()).spawn().unwrap();
    while !folder.join("pid").exists() {
        assert!(child.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(10));
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_has_ended(folder);
}

/// Like a worker of torchrun, it has a session of its own. It does not end when it is asked to.
const ENDLESS: &str = "
import os, signal, time, torch
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
end = time.time() + 120
while time.time() < end:
    torch.ones(1, requires_grad=True).backward()
    if not os.path.islink('pid'):
        os.symlink(str(os.getpid()), 'pid')
    time.sleep(0.01)
";

fn killed(python: &OsStr, folder: &Path) {
    let mut command = shell(folder, &[], "\"$PYTHON\" -c \"$ENDLESS\" & wait");
    let mut child = command.env("PYTHON", python).env("ENDLESS", ENDLESS).spawn().unwrap();
    while !folder.join("pid").is_symlink() {
        assert!(child.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(10));
    }
    let pid = fs::read_link(folder.join("pid")).unwrap();
    let is_running = || {
        let listed = Command::new("ps").args(["-o", "stat=", "-p"]).arg(&pid).output().unwrap();
        listed.stdout.trim_ascii().first().is_some_and(|&state| state != b'Z')
    };
    sleep(Duration::from_millis(200));
    assert!(is_running());
    child.kill().unwrap();
    child.wait().unwrap();
    let mut waits = 0..600;
    while is_running() {
        assert!(waits.next().is_some(), "the script still trains");
        sleep(Duration::from_millis(50));
    }
}

fn bad_usage(folder: &Path) {
    for (flags, words) in [
        (["--steps", "0"], "--steps"),
        (["--timeout", "nan"], "positive time"),
        (["--stop-after-save", "0"], "from 1"),
        (["--resume-args", "--from '{checkpoint}"], "not closed"),
    ] {
        expect(&mut shell(folder, &flags, "touch ran"), 2, words);
    }
    expect(
        resume(folder).args(["--checkpoint", "last.pt", "--", "touch", "ran"]),
        2,
        "not under {out}",
    );
    assert!(names(folder).is_empty());
}

fn keep(folder: &Path) {
    let mut command = shell(folder, &["--keep", "runs"], "echo $$ > $0/note");
    expect(&mut command, 4, "folders are in runs");
    let note = || fs::read(folder.join("runs/straight/note")).unwrap();
    let first = note();
    expect(&mut command, 2, "is not empty");
    assert_eq!(note(), first);
}

fn sitecustomize(python: &OsStr, folder: &Path) {
    fs::write(folder.join("sitecustomize.py"), "MARK = 7\n").unwrap();
    let mut command =
        shell(folder, &[], "\"$PYTHON\" -c 'import sitecustomize as s; assert s.MARK == 7'");
    expect(command.env("PYTHON", python).env("PYTHONPATH", folder), 4, "never imported PyTorch");
}
