//! Scenarios with a `[script]`, as far as they need no Python. `tests/resume` has the rest.

use crate::support::*;

/// A scenario whose command leaves the file `ran`.
fn scenario(top: &str, script: &str) -> String {
    format!("{top}\n[script]\ncommand = 'touch ran {{out}}'\n{script}\n")
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let command = |text: &str| format!("[script]\ncommand = '''{text}'''\n");
    let entry = |keys: &str| scenario(&format!("sequence = [{{ {keys} }}]"), "");
    let varied =
        |keys: &str| format!("sequence = [{{ {keys} }}]\n{}", command("touch ran {a} {b}"));
    for (text, words) in [
        (varied("do = 'compare', vary = { a = [1, 2], b = [1, 2, 3] }"), "`b` must have 2 values"),
        (varied("do = 'compare', vary = { a = [1, 2] }"), "{b} has no value"),
        (varied("do = 'compare', vary = { a = [1] }"), "two values or more"),
        (varied("do = 'check', vary = { a = [1, 2], b = [1, 2] }"), "go with a `checkpoint`"),
        (entry("do = 'compare', vary = { c = [1, 2] }"), "`c` is unused"),
        (entry("do = 'compare'"), "say what differs"),
        (command("touch ran {sead}"), "{sead} has no value; did you mean `seed`?"),
        (command("touch ran && true"), "no shell runs this command"),
        (command("A=1 touch ran"), "write `env A=1"),
        (command("touch \"ran"), "a quotation is not closed"),
        (command(" "), "there is no command"),
        (command("sh -c 'touch {a}'") + "a = 'x; touch ran'", "as code"),
        (command("touch ran {a}") + "a = [1]", "text, a number"),
        ("[script]\nsteps = 1".into(), "`command`"),
        ("script = 'touch ran'".into(), "a.toml:1"),
        (
            scenario("", "stpes = 3"),
            "`stpes` is unused: the command has no {stpes}; did you mean `steps`?",
        ),
        (scenario("", "gpus = 2"), "`gpus` is unused"),
        (scenario("seed = 1", ""), "`seed` is unused"),
        (scenario("", "steps = 0"), "`steps` must be 1 or more"),
        (scenario("", "timeout = -1"), "positive"),
        (scenario("", "out = 'x'"), "replicheck fills it"),
        (scenario("", "checkpoint = 'last.pt'"), "not under {out}"),
        (scenario("", "resume_args = '--resume'"), "`resume_args` needs `checkpoint`"),
        (scenario("", "[matrix]\nlr = [1, 2]"), "in the run [lr=1], `lr` is unused"),
        (scenario("", "[model]"), "[model] or [script]"),
        (scenario("", "[training]"), "there is no key `training`"),
        (scenario("format = 2", ""), "needs a newer replicheck"),
        (scenario("snapshot = false", ""), "nothing is checked"),
        (entry("do = 'train'"), "is not one of check"),
        (entry("do = 'check', only = ['rnaks']"), "did you mean `ranks`?"),
        (entry("do = 'check', only = ['resume']"), "has a `checkpoint`"),
        (entry("do = 'check', allow = ['non-finit']"), "did you mean `non-finite`?"),
        (entry("do = 'check', cause = 'non-finite'"), "expect = \"different\""),
    ] {
        let folder = Folder::with(&text);
        folder.run("scenario a.toml --update").ends(2, &[words]);
        assert!(!folder.path("ran").exists(), "{text}");
    }
}

#[cfg(unix)]
#[test]
fn the_command_is_shown_and_runs_in_the_files_folder_with_each_value_as_one_word() {
    let folder = Folder::new();
    folder.write(
        "in/a.toml",
        "[script]\ncommand = 'touch {name}-{gpus} {flag}'\nname = 'a'\nflag = ''",
    );
    let outcome = folder.run("scenario in/a.toml --set 'name=$(b) c;d' --set gpus=3");
    outcome.ends(4, &["running in in: touch '$(b) c;d-3'", "no training step was seen"]);
    assert!(folder.path("in/$(b) c;d-3").exists());
    folder.run("scenario in/a.toml --seed 1").ends(2, &["--set seed=1: `seed` is unused"]);
}

#[cfg(unix)]
#[test]
fn a_command_that_fails_on_one_value_is_named_and_gets_no_snapshot() {
    let folder = Folder::with("[script]\ncommand = 'test {n} = 1'\n[matrix]\nn = [1, 2]");
    folder.run("scenario a.toml --update").ends(3, &["FAIL a[n=2] error: the recorded run failed"]);
    assert!(!folder.path("snapshots").exists());
}

#[cfg(unix)]
#[test]
fn a_varied_value_is_shown_and_named_and_other_values_stay_text() {
    let sequence = "sequence = [{ do = 'compare', vary = { n = [1, 2] } }]\nsnapshot = false";
    let script = "command = 'test {n}{v}{{w}} = 1{v}{{w}}'\nv = '{n}{{x}}'";
    let outcome = Folder::with(&format!("{sequence}\n[script]\n{script}")).run("scenario a.toml");
    outcome.ends(3, &["test 2{n}{{x}}{w} = 1{n}{{x}}{w}", "entry 1:", "with n=2 failed"]);
}

#[test]
fn a_snapshot_that_is_missing_damaged_or_newer_fails_with_no_run() {
    let folder = Folder::with(&scenario("", ""));
    folder.run("scenario a.toml").ends(1, &["there is no snapshot", "a.toml --update"]);
    folder.copy(
        "harness/tests/scenario/released/script1/snapshots/training.snap",
        "snapshots/a.snap",
    );
    folder.edit("snapshots/a.snap", "\nfigures\n", "\n<<<<<<< HEAD\n");
    folder.run("scenario a.toml").ends(2, &["the snapshot is damaged here"]);
    folder.edit("snapshots/a.snap", "script-format 1", "script-format 2");
    folder.run("scenario a.toml --update").ends(2, &["needs a newer replicheck"]);
    assert!(!folder.path("ran").exists());
}

#[test]
fn new_writes_a_starter_and_the_example_and_runs_neither() {
    let folder = Folder::new();
    let command = r#"touch ran 'a "b"\' {seed} {gpus}"#;
    let new = format!("new --script {}", shlex::try_quote(command).unwrap());
    folder.run(&new).ends(0, &["scenario training.toml --update"]);
    let written: toml::Table = folder.read("training.toml").parse().unwrap();
    assert_eq!(written["script"]["command"].as_str(), Some(command));
    assert!(!folder.path("ran").exists());
    folder.run(&new).ends(2, &["already exists"]);
    folder.run("new --script 'a | b' other").ends(2, &["no shell runs"]);

    folder
        .run("new --from ddp_digits x/")
        .ends(0, &["x/ddp_digits.py", "x/data/digits-train", "--update"]);
    assert!(!folder.path("x/snapshots").exists());
}
