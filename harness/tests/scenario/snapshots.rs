//! A snapshot's life: missing, written, held, outdated, damaged and orphaned.

use crate::support::*;

const SNAPSHOT: &str = "snapshots/a.snap";

pub fn recorded() -> Folder {
    let folder =
        Folder::with(&small(&["do = 'train', steps = 3", "do = 'eval', wrapped = false"], ""));
    folder.run("scenario a.toml --update").ends(0, &["wrote snapshots/a.snap"]);
    folder
}

/// The word in a line of the snapshot, which is found by its first words.
fn word(folder: &Folder, start: &[&str], index: usize) -> String {
    let text = folder.read(SNAPSHOT);
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines.rfind(|words| words.starts_with(start)).unwrap()[index].into()
}

#[test]
fn a_missing_one_fails_with_the_command_that_makes_it() {
    let folder = Folder::new();
    folder.write("my scenarios/a.toml", small(&["do = 'train'"], ""));
    let report = folder.report("'my scenarios/a.toml'");
    assert_eq!(report["passed"], false);
    assert!(!folder.path("my scenarios/snapshots").exists());
    let command = report["scenarios"][0]["checks"][0]["replay"].as_str().unwrap();
    folder.run(command.strip_prefix("replicheck ").unwrap()).passes();
    folder.run("scenario 'my scenarios'").passes();
}

#[test]
fn an_update_is_the_same_text_each_time() {
    let (first, second) = (recorded(), recorded());
    assert_eq!(first.read(SNAPSHOT), second.read(SNAPSHOT));
    first.run("scenario a.toml --update --threads 3").ends(0, &["is up to date"]);
}

#[test]
fn changed_arithmetic_is_named_by_step_component_replica_and_tensor() {
    let folder = recorded();
    folder.edit(SNAPSHOT, &word(&folder, &["1", "main", "train", "2"], 5), "00000000");
    folder.edit(SNAPSHOT, &word(&folder, &["model.bn.running_var"], 4), "1:00000000");
    folder.edit(SNAPSHOT, &word(&folder, &["model.bn.running_var"], 1), "1.00000e0");
    let outcome = folder.run("scenario a.toml");
    outcome.ends(
        1,
        &[
            "step 2 of `main`",
            "statistics",
            "was 1.00000e0",
            "the arithmetic has changed",
            "replicheck scenario a.toml",
        ],
    );
    assert!(!outcome.text.contains("--update"));
    let first = &folder.report("a.toml")["scenarios"][0]["checks"][0]["first"];
    assert_eq!(
        (&first["step"], &first["replica"], &first["tensor"]),
        (&2.into(), &1.into(), &"model.bn.running_var".into())
    );
}

#[test]
fn a_changed_scenario_is_told_apart() {
    let folder = recorded();
    folder.edit("a.toml", "lr = 0.01", "lr = 0.02");
    folder.run("scenario a.toml").ends(1, &["has changed since the snapshot", "a.toml --update"]);
}

#[test]
fn comments_and_new_checks_outdate_nothing() {
    let folder = recorded();
    folder.edit("a.toml", "gpus = 2", "gpus   = 2 # two");
    assert!(!folder.run("scenario a.toml").text.contains("edited"));
    folder.edit("a.toml", "  { do = 'eval'", "{ do = 'compare', with = 'main' },\n{ do = 'eval'");
    folder.run("scenario a.toml -v").ends(0, &["has been edited"]);
}

#[test]
fn no_digest_or_figure_can_change_unnoticed() {
    for (start, index) in [
        (&["digest"][..], 1),
        (&["2", "main", "eval"], 11),
        (&["optimizer.fc2.bias.exp_avg"], 2),
        (&["model.fc1.weight"], 3),
    ] {
        let folder = recorded();
        folder.edit(SNAPSHOT, &word(&folder, start, index), "12345678");
        folder.run("scenario a.toml").ends(1, &[]);
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let folder = recorded();
    folder.write(SNAPSHOT, format!("\u{feff}{}", folder.read(SNAPSHOT).replace('\n', "\r\n")));
    folder.run("scenario a.toml").passes();
}

#[test]
fn a_damaged_one_is_refused_and_an_update_mends_it() {
    let whole = recorded().read(SNAPSHOT);
    for damaged in
        ["", &whole[..whole.len() / 2], &whole.replace("\nrun\n", "\n<<<<<<< HEAD\nrun\n")]
    {
        let folder = recorded();
        folder.write(SNAPSHOT, damaged);
        folder.run("scenario a.toml").ends(2, &["a.snap:", "damaged"]);
        folder.run("scenario a.toml --update").passes();
        assert_eq!(folder.read(SNAPSHOT), whole);
    }
}

#[test]
fn a_newer_one_is_neither_read_nor_replaced() {
    for key in ["format", "arithmetic"] {
        let folder = recorded();
        folder.edit(SNAPSHOT, &format!("{key} 1"), &format!("{key} 2"));
        folder.run("scenario a.toml").ends(2, &["needs a newer replicheck"]);
        folder.run("scenario a.toml --update").ends(2, &["needs a newer replicheck"]);
    }
}

#[test]
fn a_scenario_that_fails_gets_none() {
    let folder = Folder::with(&small(&["do = 'train'", "do = 'compare', with = 'replicas'"], ""));
    folder.run("scenario a.toml --update").ends(1, &["was not updated"]);
    assert!(!folder.path(SNAPSHOT).exists());
}

#[test]
fn each_run_of_a_matrix_has_its_own_part_and_odd_names_survive() {
    let folder = Folder::with(&small(
        &[r#"do = 'train', job = "50% of\n# it""#],
        "[matrix]\ngpus = [1, 2]\nsync_batch_norm = [false, true]",
    ));
    folder.edit("a.toml", "\"bn\"", "'b n'");
    folder.run("scenario a.toml --update").passes();
    folder.run("scenario a.toml").ends(0, &["a[gpus=2,sync_batch_norm=false]"]);
    folder.edit("a.toml", "gpus = [1, 2]", "gpus = [2]");
    folder.run("scenario a.toml").ends(0, &["`a[gpus=1,sync_batch_norm=true]` is an orphan"]);
    folder.edit("a.toml", "gpus = [2]", "gpus = [2, 4]");
    folder.run("scenario a.toml").ends(1, &["no snapshot of this run"]);
}

#[test]
fn they_lie_beside_the_scenarios_folder_and_orphans_are_reported() {
    let folder = Folder::new();
    for name in ["scenarios/a.toml", "scenarios/deep/a.toml"] {
        folder.write(name, small(&["do = 'train'"], ""));
    }
    folder
        .run("scenario scenarios --update")
        .ends(0, &["snapshots/a.snap", "snapshots/deep/a.snap"]);
    assert!(
        folder
            .command("scenario a.toml")
            .current_dir(folder.path("scenarios/deep"))
            .output()
            .unwrap()
            .status
            .success()
    );
    folder
        .run("scenario a --snapshots elsewhere")
        .ends(1, &["a.toml --update --snapshots elsewhere"]);
    std::fs::remove_file(folder.path("scenarios/deep/a.toml")).unwrap();
    folder.run("scenario scenarios").ends(0, &["snapshots/deep/a.snap is an orphan"]);
}

#[test]
fn two_scenarios_never_share_one() {
    let folder = Folder::new();
    ["x/a.toml", "y/a.toml"]
        .iter()
        .for_each(|name| folder.write(name, small(&["do = 'train'"], "")));
    folder.run("scenario x y --update --snapshots s").ends(2, &["would share the snapshot"]);
    folder.run("scenario x y --update").ends(0, &["x/a", "y/a"]);
}
