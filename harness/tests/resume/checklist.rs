//! `check`'s checklist: which checks run, its exit status, and its report forms.

use std::ffi::OsStr;
use std::fs;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::cases::SCRIPTS;
use crate::{all_text, fork_server, program, with_python};

pub fn trials() -> Vec<Trial> {
    let without_python = Trial::test("check refuses bad usage, and needs training", || {
        bad_usage();
        Ok(())
    });
    vec![
        without_python,
        with_python("check writes a checklist in every form", forms),
        with_python("check does not take a resumed run for a fresh one", shared_folder),
        with_python("a sound resume also answers repeat", three_runs),
    ]
}

fn bad_usage() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, status, words) in [
        ("--only rnaks", 2, "did you mean `ranks`?"),
        ("--only save --skip save", 2, "no check to run"),
        ("--resume-args=--resume", 2, "needs --checkpoint"),
        ("--checkpoint {out}/last.pt", 2, "does not mention {out}"),
        ("--skip crash", 4, "6 not run"),
    ] {
        let mut command = program("check", folder.path());
        let output = command.args(flags.split(' ')).args(["--", "true"]).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{}", all_text(&output));
        assert!(all_text(&output).contains(words), "{}", all_text(&output));
    }
}

fn shared_folder(python: &OsStr) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program("check", folder.path());
    command.envs(fork_server::ENVIRONMENT).args(["--only", "repeat", "--steps", "4", "--"]);
    command.arg(fork_server::stand_in(python)).args([&format!("{SCRIPTS}/unrepeatable.py"), "."]);
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(4), "{}", all_text(&output));
}

fn three_runs(python: &OsStr) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program("check", folder.path());
    command.envs(fork_server::ENVIRONMENT).args(["--only", "repeat,resume"]);
    command.args(["--checkpoint", "{out}/net.pt", "--", "sh", "-c", r#"echo >>runs; exec "$@""#]);
    command.arg("sh").arg(fork_server::stand_in(python));
    let output = command.args([&format!("{SCRIPTS}/unrepeatable.py"), "{out}"]).output().unwrap();
    assert!(all_text(&output).contains("(2 passed, 4 not run)"), "{}", all_text(&output));
    assert_eq!(fs::read_to_string(folder.path().join("runs")).unwrap().lines().count(), 3);
}

fn forms(python: &OsStr) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program("check", folder.path());
    command.envs(fork_server::ENVIRONMENT);
    command.args("--json --html r.html --junit r.xml --only ranks,repeat,resume".split(' '));
    command.args(["--checkpoint", "{out}/step*.pt", "--"]).arg(fork_server::stand_in(python));
    let output =
        command.args([&format!("{SCRIPTS}/flat.py"), "{out}", "no-optimizer"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", all_text(&output));

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["causes"], Value::from(["optimizer-not-restored"]));
    let statuses = report["checks"].as_array().unwrap().iter().map(|check| check["status"].clone());
    let expected = ["not-run", "not-run", "not-run", "passed", "failed", "not-run"];
    assert_eq!(Value::from_iter(statuses), Value::from(expected));

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let (page, xml) = (read("r.html"), read("r.xml"));
    assert!(page.contains("training loss") && page.contains("difference between the losses"));
    assert_eq!([xml.matches("<skipped").count(), xml.matches("<failure").count()], [4, 1]);
}
