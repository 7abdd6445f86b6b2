//! The report as JSON. Its fields are an interface: docs/reports.md lists them.

use serde_json::{Map, Value, json};

use super::model::{Body, Listing, ScenarioResult};
use crate::compare::{Difference, Gap};
use crate::finding::{Check, Explanation, Finding, First};
use crate::{Error, ErrorKind};

const FORMAT: u32 = 1;

pub fn render(body: &Body) -> Value {
    match body {
        Body::Failure(failure) => {
            json!({"format": FORMAT, "passed": false, "error": error(failure)})
        }
        Body::Answer(answer) => {
            let head = json!({"format": FORMAT, "passed": answer.passed, "title": answer.title});
            let listings =
                answer.listings.iter().map(|listed| (listed.key.to_owned(), listing(listed)));
            joined([head, finding(&answer.finding), listings.collect()])
        }
        Body::Run { scenarios, notes } => json!({
            "format": FORMAT,
            "passed": scenarios.iter().all(ScenarioResult::passed),
            "scenarios": scenarios.iter().map(scenario).collect::<Value>(),
            "notes": notes,
        }),
    }
}

fn joined(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = |object| if let Value::Object(fields) = object { fields } else { Map::new() };
    objects.into_iter().flat_map(fields).collect()
}

fn error(error: &Error) -> Value {
    let kind = if error.kind() == ErrorKind::Input { "input" } else { "unavailable" };
    json!({"kind": kind, "message": error.to_string()})
}

fn scenario(scenario: &ScenarioResult) -> Value {
    json!({
        "name": scenario.name,
        "passed": scenario.passed(),
        "description": scenario.description,
        "path": scenario.path,
        "engine": scenario.engine,
        "device": scenario.device,
        "against": scenario.against.as_ref().map(|run| {
            json!({"engine": run.engine, "device": run.device, "on_gpu": run.on_gpu})
        }),
        "digest": scenario.digest,
        "checks": scenario.checks.iter().map(check).collect::<Value>(),
        "notes": scenario.notes,
        "error": scenario.error.as_ref().map(error),
    })
}

fn check(check: &Check) -> Value {
    let head = json!({
        "kind": check.kind.name(),
        "entry": check.entry,
        "line": check.line,
        "passed": check.passed,
        "title": check.title,
        "expected": check.expected,
        "replay": check.replay,
    });
    joined([head, finding(&check.finding)])
}

fn finding(finding: &Finding) -> Value {
    let ids = |list: &[Explanation]| list.iter().map(|one| one.cause.id()).collect::<Value>();
    let evidence = finding
        .causes
        .iter()
        .chain(&finding.remarks)
        .map(|one| json!({"id": one.cause.id(), "text": one.evidence, "tensors": one.tensors}));
    json!({
        "verdict": finding.verdict.name(),
        "causes": ids(&finding.causes),
        "remarks": ids(&finding.remarks),
        "evidence": evidence.collect::<Value>(),
        "first": finding.first.as_ref().map(first),
        "effects": finding.effects,
        "notes": finding.notes,
        "compared": finding.compared,
        "tensors": finding.tensors.iter().map(tensor).collect::<Value>(),
    })
}

fn first(first: &First) -> Value {
    let layer = first.layer.as_ref().map(|layer| {
        json!({"name": layer.name, "pass": if layer.backward { "backward" } else { "forward" }})
    });
    json!({
        "job": first.job,
        "entry": first.entry,
        "step": first.step,
        "replica": first.replica,
        "tensor": first.tensor,
        "layer": layer,
    })
}

fn tensor(tensor: &Difference) -> Value {
    let head = json!({
        "name": tensor.name,
        "component": tensor.component().name(),
        "verdict": tensor.verdict.name(),
        "replicas": tensor.replicas(),
    });
    let gap = match &tensor.gap {
        Gap::Values { dtypes, distance } => json!({
            "gap": "values",
            "dtypes": dtypes.map(|dtype| dtype.name()),
            "elements": distance.elements,
            "differing": distance.differing,
            "largest": distance.largest,
            "scale": distance.scale,
            "index": distance.first.map(|(index, _)| index),
        }),
        Gap::Texts(texts) => json!({"gap": "text", "texts": texts}),
        Gap::Shapes(shapes) => json!({"gap": "shape", "shapes": shapes}),
        Gap::OnlyInSubject => json!({"gap": "only-in-first"}),
        Gap::OnlyInReference => json!({"gap": "only-in-second"}),
        Gap::Described(text) => json!({"gap": "other", "text": text}),
    };
    joined([head, gap])
}

fn listing(listing: &Listing) -> Value {
    let object =
        |row: &Vec<Value>| listing.columns.iter().copied().zip(row.clone()).collect::<Value>();
    listing.rows.iter().map(object).collect()
}
