//! `--allow` reports a cause without failing, and hides nothing else.

use serde_json::{Value, json};

use crate::support::{Folder, checkpoint, scenario};

fn status(folder: &Folder, line: &str) -> i32 {
    folder.run(line, &[]).status.code().unwrap()
}

/// A job that is restored without `omit`, trains on, and is compared with these `keys`.
fn resumed(omit: &str, keys: &str) -> Folder {
    let load = format!("load b from = 'file', omit = [{omit}]");
    let compare = format!("compare b with = 'a'{keys}");
    let entries = ["train a", "save a to = 'file'", &load, "train a", "train b", &compare];
    Folder::with(&[("s.toml", scenario("", "", &entries).as_bytes())])
}

/// Two checkpoints, `a` and `b`, in which each tensor holds a value and 2.
fn files(a: &[(&str, f32)], b: &[(&str, f32)]) -> Folder {
    let [a, b] = [a, b]
        .map(|side| checkpoint(side.iter().map(|&(name, value)| (name.into(), [value, 2.0]))));
    Folder::with(&[("a", &a), ("b", &b)])
}

#[test]
fn an_allowed_cause_passes_and_is_reported_in_every_form() {
    let folder = resumed("'rng.*'", "");
    assert_eq!(status(&folder, "scenario s.toml"), 1);
    let line = "scenario s.toml --allow rng-not-restored --html page --junit xml";
    assert_eq!(status(&folder, line), 0);
    assert!(folder.printed(line).contains("rng-not-restored (allowed)"));
    assert!(folder.read("page").contains("(allowed)"));
    let xml = folder.read("xml");
    assert!(xml.contains("rng-not-restored (allowed)") && !xml.contains("<failure"), "{xml}");
    let report: Value = serde_json::from_str(&folder.printed(&format!("{line} --json"))).unwrap();
    let check = &report["scenarios"][0]["checks"][0];
    assert_eq!([&report["passed"], &check["verdict"]], [&json!(true), &json!("different")]);
    assert_eq!([&check["causes"], &check["allowed"]], [&json!(["rng-not-restored"]); 2]);
}

#[test]
fn another_cause_still_fails() {
    let folder = resumed("'rng.*', 'optimizer.*'", "");
    let line = "scenario s.toml --allow rng-not-restored";
    assert_eq!(status(&folder, line), 1);
    assert_eq!(status(&folder, &format!("{line},optimizer-not-restored")), 0);
}

#[test]
fn an_expected_cause_that_is_not_found_still_fails() {
    let folder = resumed("'rng.*'", ", expect = 'different', cause = 'permuted'");
    assert_eq!(status(&folder, "scenario s.toml --allow rng-not-restored"), 1);
}

#[test]
fn rounding_beside_an_allowed_cause_needs_a_tolerance() {
    let folder = files(&[("weight", 1.1), ("bias", 3.0)], &[("weight", 1.100001)]);
    assert_eq!(status(&folder, "diff a b --allow missing-tensors"), 1);
    assert_eq!(status(&folder, "diff a b --allow missing-tensors --rtol 1e-4"), 0);
    assert_eq!(status(&folder, "diff a b --allow rounding --rtol 1e-4"), 1);
}

#[test]
fn a_tensor_that_the_allowed_cause_does_not_explain_still_fails() {
    let side = |value| {
        [("model.bn.weight", 1.5), ("model.bn.running_mean", value), ("extra.codes", value)]
    };
    let folder = files(&side(3.0), &side(5.0));
    let line = "diff a b --allow statistics-differ";
    assert_eq!(status(&folder, line), 1, "{}", folder.printed(line));
    assert_eq!(status(&folder, &format!("{line} --except extra.*")), 0);
}

#[test]
fn what_cannot_be_allowed_is_refused_before_any_work() {
    for (line, words) in [
        ("diff a b --allow rng-not-restord", "did you mean `rng-not-restored`?"),
        ("inspect a --allow unexplained", "cannot be allowed"),
        ("scenario s.toml --allow rounding --update", "cannot be used with"),
    ] {
        let output = Folder::with(&[]).run(line, &[]);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{line}");
    }
}
