//! `compare`: its refusals, a run that fails, and its report forms. `cases.toml` has its verdicts.

use std::ffi::OsStr;
use std::fs;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::cases::SCRIPTS;
use crate::{all_text, fork_server, program, with_python};

pub fn trials() -> Vec<Trial> {
    let without_python =
        Trial::test("compare refuses bad usage, and says which run failed", || {
            bad_usage();
            Ok(())
        });
    vec![without_python, with_python("compare reports each run in every form", forms)]
}

fn bad_usage() {
    let folder = tempfile::tempdir().unwrap();
    for (line, status, words) in [
        ("compare -- true", 2, "--vary"),
        ("compare --vary n -- true {n}", 2, "such as ranks=1,2"),
        ("compare --vary n=1 -- true {n}", 2, "two values or more"),
        (
            "compare --vary ranks=1,2 -- true {rank}",
            2,
            "does not mention {ranks}; did you mean `rank`?",
        ),
        ("compare --vary n=1,2 -- true {n} {m}", 2, "{m} is unknown"),
        (
            "compare --vary n=1,2 --vary m=1,2,3 -- true {n} {m}",
            2,
            "`m`: it has 3 values and `n` has 2",
        ),
        ("compare --vary n=1,2 --vary n=3,4 -- true {n}", 2, "given twice"),
        ("compare --vary out=1,2 -- true {out}", 2, "has a meaning already"),
        ("compare --vary p=true, -- {p}", 2, "no command to run"),
        ("compare --vary p=false,true -- {p}", 3, "the first run with p=false"),
        ("compare --vary p=true,false -- {p}", 3, "the compared run with p=false"),
        (
            "compare --vary p=true,./absent -- {p}",
            3,
            "run with p=./absent, `./absent` cannot be started",
        ),
        ("compare --vary n=1,2 -- true {n} {{m}} ${m}", 4, "no training step was seen"),
        ("check --vary n=1,2 -- true {n}", 2, "needs --checkpoint"),
        ("resume --vary n=1,2,3 --checkpoint {out} -- true {n} {out}", 2, "takes two values"),
    ] {
        let (command, rest) = line.split_once(' ').unwrap();
        let output = program(command, folder.path()).args(rest.split(' ')).output().unwrap();
        let text = all_text(&output).split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(output.status.code(), Some(status), "{line}: {text}");
        assert!(text.contains(words), "{line}: {text}");
    }
}

fn forms(python: &OsStr) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program("compare", folder.path());
    command.envs(fork_server::ENVIRONMENT);
    command.args("--json --html r.html --junit r.xml --steps 3 --keep runs".split(' '));
    command.args(["--vary", "w=accum=1,accum=2,fails,shrinks", "--"]);
    command.arg(fork_server::stand_in(python));
    let output = command.args([&format!("{SCRIPTS}/varied.py"), "{out}", "{w}"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", all_text(&output));

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let rows = checks.map(|one| ["run", "status", "verdict"].map(|key| one[key].as_str().unwrap()));
    let expected = [
        ["w=accum=2", "passed", "close"],
        ["w=fails", "error", "inconclusive"],
        ["w=shrinks", "failed", "different"],
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_eq!(report["first"]["tensor"], "model.last.weight");
    assert!(report["checks"][1]["error"].to_string().contains("this setting cannot train"));

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(
        read("r.xml").contains(r#"tests="3""#) && read("r.xml").contains(r#"name="w=shrinks""#)
    );
    assert!(read("r.html").contains("w=shrinks against w=accum=1"));
    for run in ["first", "compared-2", "compared-4"] {
        assert!(folder.path().join("runs").join(run).join("last.pt").exists(), "{run}");
    }
}
