//! A report's findings, read from Rust.

use replicheck::files::{DiffOptions, diff};
use replicheck::report::data::{Gap, Verdict};
use replicheck::report::exit_status;
use replicheck::runner::{RunOptions, run};

use crate::support::{Folder, checkpoint, scenario};

#[test]
fn a_diff_gives_its_verdict_causes_and_tensors() {
    let a = checkpoint([("weight".into(), [1.0, 2.0]), ("bias".into(), [3.0, 4.0])]);
    let b = checkpoint([("weight".into(), [1.0, 2.5])]);
    let folder = Folder::with(&[("a", &a), ("b", &b)]);
    let report = diff(folder.path("a"), folder.path("b"), &DiffOptions::default(), &()).unwrap();
    let [finding] = &report.findings()[..] else { panic!("{report}") };
    assert_eq!((finding.verdict, finding.compared), (Verdict::Different, 2));
    assert_eq!(finding.evidence[0].cause.id(), "missing-tensors");
    assert_eq!(finding.evidence[0].tensors, ["bias"]);
    let gap = |name: &str| &finding.tensors.iter().find(|tensor| tensor.name == name).unwrap().gap;
    assert!(matches!(gap("weight"), Gap::Values { largest: 0.5, index: Some(1), .. }));
    assert!(matches!(gap("bias"), Gap::OnlyInFirst));
    assert!(report.scenarios().is_empty());

    let report = report.allow(finding.causes.clone());
    assert_eq!(finding.causes[1].id(), "unexplained");
    assert_eq!(report.exit_status(), exit_status::FAILED, "`unexplained` cannot be allowed");
}

#[test]
fn a_scenario_gives_its_checks_and_the_layer_to_blame() {
    let entries = ["train a", "train b", "compare a with = 'replicas'", "compare b with = 'a'"];
    let folder = Folder::with(&[("s.toml", scenario("", "b = { gpus = 4 }", &entries).as_bytes())]);
    let mut options = RunOptions::default();
    options.engine.device = "cpu".parse().unwrap();
    let report = run([folder.path("s.toml")], &options, &()).unwrap();
    let [scenario] = &report.scenarios()[..] else { panic!("{report}") };
    let [passed, failed] = &scenario.checks[..] else { panic!("{report}") };
    assert!(passed.passed && passed.finding.sources.is_empty() && !scenario.passed);
    assert_eq!(failed.finding.causes, ["local-batch-statistics".parse().unwrap()]);
    assert_eq!(failed.finding.sources, ["bn1"]);
    let first = failed.finding.first.as_ref().unwrap();
    assert_eq!((first.step, first.layer.as_ref().unwrap().pass), (Some(1), "forward"));
    assert_eq!(report.findings().len(), 2);

    assert!(report.to_json().contains(r#""sources": []"#));
    assert!(folder.printed("scenario s.toml --html page").contains("source   bn1\n"));
    assert!(folder.read("page").contains("<dt>Source</dt><dd>bn1</dd>"));
}
