//! The frameworks against the native engine, step by step and verdict by verdict.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::{Python, assert_mentions, plant, run, scenario};

pub fn trials() -> Vec<Trial> {
    let each = |framework| {
        [
            Python::trial(framework, "every step agrees with the native engine's", steps),
            Python::trial(framework, "verdicts and causes are the native engine's", verdicts),
        ]
    };
    let changed = Python::trial("torch", "a change of behaviour is found where it begins", change);
    let slope = Python::trial("torch", "a wrong gradient is not taken for a ReLU flip", slope);
    ["torch", "mxnet"].into_iter().flat_map(each).chain([changed, slope]).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The other framework's scenarios run only on the native engine.
fn steps(python: &Python) {
    let report = run(&mut python.command("", "--against"), 0);
    for scenario in list(&report["scenarios"]) {
        let own = scenario["name"].as_str().unwrap().starts_with(python.framework);
        let mut against =
            list(&scenario["checks"]).iter().filter(|check| check["kind"] == "against");
        assert_eq!(against.next().map(|check| &check["verdict"]), own.then_some(&json!("close")));
    }
    assert_mentions(&report["notes"], &["ran only on the native engine", "`strategy`"]);
}

fn verdicts(python: &Python) {
    let path = format!("{}/faults.toml", python.framework);
    let reports =
        [scenario(&path), python.command(&path, "--engine")].map(|mut one| run(&mut one, 0));
    let [native, real] = reports.each_ref().map(|report| &report["scenarios"][0]);
    assert_eq!(real["engine"], python.framework);
    assert_ne!(native["digest"], real["digest"]);
    assert_eq!(list(&native["checks"]).len(), list(&real["checks"]).len());
    let mut rounded = 0;
    for (native, real) in list(&native["checks"]).iter().zip(list(&real["checks"])) {
        if native["verdict"] == "equal" && real["verdict"] == "close" {
            assert_mentions(&real["notes"], &["equal only up to"]);
            rounded += 1;
        } else {
            assert_eq!(
                [&native["verdict"], &native["causes"]],
                [&real["verdict"], &real["causes"]]
            );
        }
    }
    // Two numbers of replicas meet once. All else that is equal is exact on a framework too.
    assert_eq!(rounded, usize::from(python.framework == "torch"));
}

fn change(python: &Python) {
    let report = run(plant(&mut python.command("torch/small.toml", "--against"), "momentum"), 1);
    let check = list(&report["scenarios"][0]["checks"]).last().unwrap();
    let first = ["entry", "step", "replica", "tensor"].map(|key| check["first"][key].clone());
    assert_eq!(first, [json!(2), json!(3), json!(1), json!("model.bn.running_mean")]);
}

fn slope(python: &Python) {
    let report = run(plant(&mut python.command("torch/small.toml", "--against"), "slope"), 1);
    let check = list(&report["scenarios"][0]["checks"]).last().unwrap();
    assert_eq!(check["first"]["tensor"], "grad.linear1.weight");
}
