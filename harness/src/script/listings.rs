//! What a report says of the runs themselves: where they were interrupted, and what was watched.

use serde_json::{Value, json};

use super::Options;
use super::recording::{Kind, Object, Recording, Trait};
use crate::finding::Finding;
use crate::report::Listing;
use crate::support::text::count;

/// One interruption, and its result.
pub struct Interruption {
    pub save: usize,
    pub step: u64,
    pub finding: Finding,
}

/// Such as "train.py on 2 ranks, resumed after step 24".
pub fn title(options: &Options, recording: &Recording, interruptions: &[Interruption]) -> String {
    let mut title = script(&options.filled(0));
    if recording.ranks.len() > 1 {
        title += &format!(" on {} ranks", recording.ranks.len());
    }
    if !options.vary.is_empty() {
        title += &format!(", from {} to {}", options.label(0), options.label(1));
    }
    match interruptions {
        [] => title,
        [only] => format!("{title}, resumed after step {}", only.step),
        _ => format!("{title}, resumed after each of {}", count(interruptions.len(), "save")),
    }
}

/// The command's script, or else its program.
pub fn script(options: &Options) -> String {
    let words: Vec<_> = options.command.iter().map(|word| word.to_string_lossy()).collect();
    let script = words.iter().flat_map(|word| word.split(' ')).find(|word| word.ends_with(".py"));
    script.unwrap_or(&words[0]).to_owned()
}

pub fn interruptions(interruptions: &[Interruption]) -> Listing {
    let row = |Interruption { save, step, finding }: &Interruption| {
        let causes = finding.causes.iter().map(|one| one.cause.id()).collect();
        vec![json!(save), json!(step), json!(finding.verdict.name()), causes]
    };
    Listing {
        key: "interruptions",
        title: "Interruptions".into(),
        columns: vec!["save", "step", "verdict", "causes"],
        rows: interruptions.iter().map(row).collect(),
        brief: if interruptions.len() > 1 { 20 } else { 0 },
    }
}

pub fn watched(recording: &Recording) -> Listing {
    let mut objects: Vec<&Object> = Vec::new();
    for object in recording.ranks.iter().flat_map(|rank| rank.objects.values()) {
        if objects.iter().all(|known| known.name != object.name) {
            objects.push(object);
        }
    }
    objects.sort_by_key(|object| object.kind);
    let row = |object: &Object| -> Vec<Value> {
        vec![json!(object.name), json!(role(object)), json!(object.class)]
    };
    let versions = recording.ranks.first().map(|rank| format!(" ({})", rank.versions));
    Listing {
        key: "watched",
        title: format!("Watched{}", versions.unwrap_or_default()),
        columns: vec!["name", "role", "class"],
        rows: objects.into_iter().map(row).collect(),
        brief: 16,
    }
}

fn role(object: &Object) -> &'static str {
    match object.kind {
        Kind::Model if object.traits.contains(&Trait::Trained) => "model",
        Kind::Model => "frozen module",
        Kind::Parameter => "parameter",
        Kind::Average | Kind::Shadow => "copy of a model",
        Kind::Optimizer => "optimizer",
        Kind::Scheduler => "scheduler",
        Kind::Scaler => "scaler",
        Kind::Sampler => "sampler",
        Kind::Generator => "generator",
    }
}
