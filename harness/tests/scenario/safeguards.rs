//! Outputs never replace the user's files, and a check that cannot fail says so.

use std::fs;

use crate::support::{Folder, small};

const TRAIN: &str = r#"do = "train", steps = 2"#;

#[test]
fn a_report_replaces_only_a_report_of_its_kind() {
    let scenario = small(&[TRAIN], "");
    let folder = Folder::with(&scenario);
    folder.write("b.toml", &scenario);
    folder.write("index.html", "<!doctype html><title>my page</title>");
    for command in ["--junit a.toml b.toml", "--html a.toml b.toml", "--html index.html a.toml"] {
        folder.run(&format!("scenario --no-snapshot {command}")).ends(2, &["not overwritten"]);
    }
    assert_eq!(fs::read_to_string(folder.path("a.toml")).unwrap(), scenario);

    folder.write("notes.md", "## replicheck: what we found\n");
    folder.write("model.json", r#"{ "format": 1, "inputs": [] }"#);
    for command in ["--markdown notes.md", "--markdown b.toml", "--json-file model.json"] {
        folder.run(&format!("scenario a.toml {command}")).ends(2, &["not overwritten"]);
    }

    folder.write("r.html", "");
    let forms = "--html r.html --junit r.xml --markdown r.md --json-file r.json";
    for _ in 0..2 {
        folder.run(&format!("scenario a.toml --no-snapshot {forms}")).ends(0, &[]);
    }
    assert_eq!(folder.read("r.json"), folder.run("scenario a.toml --no-snapshot --json").text);
    folder.run("scenario a.toml --no-snapshot --junit r.html").ends(2, &["not a JUnit report"]);
}

#[test]
fn a_dump_replaces_only_a_dump_that_is_not_read() {
    let folder = Folder::with(&small(&[TRAIN], ""));
    for _ in 0..2 {
        folder.run("scenario a.toml --no-snapshot --dump out").ends(0, &[]);
    }
    folder.write("a.toml", small(&[r#"do = "load", from = "out/a/main.safetensors""#, TRAIN], ""));
    folder.run("scenario a.toml --no-snapshot --dump out").ends(2, &["the scenario reads it"]);
    folder.write("a.toml", small(&[TRAIN], ""));
    folder.write("out/a/main.safetensors", "my weights");
    folder.run("scenario a.toml --no-snapshot --dump out").ends(2, &["is not a dump"]);
}

#[test]
fn an_update_leaves_the_snapshot_of_another_tool() {
    let folder = Folder::with(&small(&[TRAIN], ""));
    folder.write("snapshots/a.snap", "---\nsource: tests/a.rs\n---\n");
    folder.run("scenario a.toml --update").ends(2, &["is not a replicheck snapshot"]);
}

#[test]
fn comparisons_that_cannot_fail_get_a_warning() {
    let other = r#"do = "train", job = "other""#;
    for (entries, more, warning) in [
        (&[TRAIN, r#"do = "compare", with = "main""#][..], "", "compared with itself"),
        (&[TRAIN, r#"do = "compare", with = "replicas""#], "[jobs.main]\ngpus = 1", "one replica"),
        (&[other, r#"do = "compare", with = "replicas""#], "", "has not been trained"),
        (
            &[TRAIN, r#"do = "compare", with = "replicas", only = ["model.fc1.*", "accuracy"]"#],
            "",
            "`accuracy` in `only` matches no tensor",
        ),
    ] {
        let folder = Folder::with(&small(entries, more));
        folder.write("b.toml", small(&[TRAIN], ""));
        for files in ["a.toml", "a.toml b.toml"] {
            folder.run(&format!("scenario {files} --no-snapshot")).ends(0, &["warning", warning]);
        }
    }
}

#[test]
fn an_added_sweep_fails_no_snapshot_and_hides_no_change() {
    let [short, long] = [2, 3].map(|steps| format!(r#"do = "sweep", steps = {steps}"#));
    let folder = Folder::with(&small(&[TRAIN, &short], ""));
    folder.run("scenario a.toml --update").ends(0, &[]);
    for (entries, status) in [
        (&[&*long, TRAIN, &short][..], 0),
        (&[TRAIN, &long, &short, &short], 0),
        (&[TRAIN, &long], 1),
        (&[&long, TRAIN, &short, TRAIN], 1),
    ] {
        folder.write("a.toml", small(entries, ""));
        folder.run("scenario a.toml").ends(status, &[]);
    }
}
