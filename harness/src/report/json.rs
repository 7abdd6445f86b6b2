//! The report as JSON. Its fields are an interface: docs/reports.md lists them.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::data::{Finding, Scenario, ScriptCheck, Status};
use super::model::{Body, Listing, ScenarioResult};
use crate::{Error, ErrorKind, finding};

const FORMAT: u32 = 1;

pub fn render(body: &Body) -> Value {
    match body {
        Body::Failure(error) => failure(error),
        Body::Single { check, listings } => {
            answer(check.passed, &check.title, &check.finding, listings)
        }
        Body::Script { checklist, listings } => {
            let passed = checklist.status() == Status::Passed;
            let mut object = answer(passed, &checklist.title, &checklist.summary(), listings);
            object["checks"] =
                checklist.items.iter().map(|item| json!(ScriptCheck::of(item))).collect();
            object
        }
        Body::Run { scenarios, notes } => json!({
            "format": FORMAT,
            "passed": scenarios.iter().all(ScenarioResult::passed),
            "scenarios": scenarios.iter().map(Scenario::of).collect::<Vec<_>>(),
            "notes": notes,
        }),
    }
}

fn failure(error: &Error) -> Value {
    let mut object = json!({"format": FORMAT, "passed": false, "error": error});
    if !error.causes().is_empty() {
        let causes = error.causes().iter();
        object["causes"] = causes.clone().map(|(id, _)| *id).collect();
        object["evidence"] = causes.map(|(id, text)| json!({"id": id, "text": text})).collect();
    }
    object
}

fn answer(passed: bool, title: &str, finding: &finding::Finding, listings: &[Listing]) -> Value {
    let mut object = json!({"format": FORMAT, "passed": passed, "title": title});
    if let (Some(fields), Value::Object(finding)) =
        (object.as_object_mut(), json!(Finding::of(finding)))
    {
        fields.extend(finding);
        fields.extend(listings.iter().map(|listing| (listing.key.into(), rows(listing))));
    }
    object
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = if self.kind() == ErrorKind::Input { "input" } else { "unavailable" };
        json!({"kind": kind, "message": self.to_string()}).serialize(serializer)
    }
}

fn rows(listing: &Listing) -> Value {
    let object =
        |row: &Vec<Value>| listing.columns.iter().copied().zip(row.clone()).collect::<Value>();
    listing.rows.iter().map(object).collect()
}
