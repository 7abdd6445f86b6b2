//! What users stored with a release opens whole in every later one. The files under `released`
//! are never edited or written again: a new format adds a folder beside them.

use crate::support::*;

#[test]
fn a_scenario_a_snapshot_and_a_checkpoint_of_format_1() {
    matches_its_snapshots("format1");
}

#[test]
fn a_graph_file_of_format_1() {
    matches_its_snapshots("graph1");
}

fn matches_its_snapshots(name: &str) {
    let folder = Folder::new();
    folder.copy(&format!("harness/tests/scenario/released/{name}"), name);
    let report = folder.report(name);
    assert_eq!(report["passed"], true, "{report:#}");
    for scenario in report["scenarios"].as_array().unwrap() {
        let snapshot = scenario["checks"].as_array().unwrap().last().unwrap();
        // A note would say that the scenario no longer has the fingerprint on record.
        assert_eq!(
            (&snapshot["kind"], &snapshot["notes"]),
            (&"snapshot".into(), &serde_json::json!([]))
        );
    }
}

#[test]
fn parameter_groups_and_their_schedules() {
    let folder = Folder::new();
    folder.copy("harness/tests/scenario/released/schedules", "schedules");
    folder.run("scenario schedules").passes();
}
