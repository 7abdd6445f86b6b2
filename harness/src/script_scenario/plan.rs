//! From the keys to a plan for each run of the matrix, with its commands filled in.

use toml::{Table, Value};

use super::keys::{Scenario, ScriptEntry, ScriptEntryKind};
use super::template::{Host, Template, as_keys};
use crate::finding::Cause;
use crate::scenario::format::Expectation;
use crate::scenario::{self, Combination, ScenarioText};
use crate::script::checks::checklist::CheckOptions;
use crate::script::{Options, Vary, vary};
use crate::support::keys::{self, Checked, Problem, Within};

/// One run of the matrix.
pub struct Plan {
    /// Such as `[gpus=2]`.
    pub label: String,
    pub description: String,
    pub has_snapshot: bool,
    pub uses_python: bool,
    /// The command whose steps the snapshot holds.
    pub options: Options,
    pub entries: Vec<PlannedEntry>,
}

pub struct PlannedEntry {
    /// Counted from 1.
    pub number: usize,
    pub line: Option<usize>,
    pub keys: ScriptEntry,
    pub options: Options,
    pub cause: Option<Cause>,
    pub allowed: Vec<Cause>,
}

pub fn plans(source: &ScenarioText, file: &Table, host: &Host) -> crate::Result<Vec<Plan>> {
    let all = || {
        scenario::check_version(file)?;
        if file.contains_key("model") {
            return Err(Problem::at("model", "a scenario has [model] or [script], and not both"));
        }
        let matrix = scenario::read_keys::<Scenario>(file)?.matrix;
        let in_run = |combination: &Combination| {
            plan(source, file, combination, host).map_err(|problem| combination.locate(problem))
        };
        scenario::combinations(&matrix).within("matrix")?.iter().map(in_run).collect()
    };
    all().map_err(|problem| source.error(&problem))
}

fn plan(source: &ScenarioText, file: &Table, choices: &Combination, host: &Host) -> Checked<Plan> {
    let mut file = file.clone();
    for choice in &choices.0 {
        let table = match (choice.key, file.get_mut("script")) {
            ("seed", _) => Some(&mut file),
            (_, script) => script.and_then(Value::as_table_mut),
        };
        table.map(|table| table.insert(choice.key.into(), choice.value.clone()));
    }
    // What is wrong with a value of the matrix is shown there.
    plan_one(source, &file, choices.label(), host).map_err(|mut problem| {
        let is_chosen = |key: &String| choices.0.iter().any(|choice| choice.key == key);
        if let [key] | [_, key] = &problem.path[..]
            && is_chosen(key)
        {
            problem.path = vec!["matrix".into(), key.clone()];
        }
        problem
    })
}

fn plan_one(source: &ScenarioText, file: &Table, label: String, host: &Host) -> Checked<Plan> {
    let scenario: Scenario = scenario::read_keys(file)?;
    let rule = "hold an entry where there is no snapshot, or else nothing is checked";
    keys::require(scenario.snapshot || !scenario.sequence.is_empty(), "sequence", rule)?;
    let mut template = Template::new(&scenario.script, source, host).within("script")?;
    if scenario.seed.is_some() {
        template.require_use("seed")?;
    }
    template.values.insert("seed".into(), scenario.seed.unwrap_or(0).to_string());

    let mut varied = Vec::new();
    for (index, entry) in scenario.sequence.iter().enumerate() {
        let vary = template.vary(&entry.vary).within("vary").within(index).within("sequence")?;
        for Vary { name, values } in &vary {
            template.values.entry(name.clone()).or_insert_with(|| values[0].clone());
        }
        varied.push(vary);
    }
    let options = template.options(Vec::new()).within("script")?;
    let entry = |(index, (keys, vary)): (usize, (&ScriptEntry, Vec<Vary>))| {
        let line = source.line(&["sequence".into(), index.to_string()]);
        let options = template.options(vary).within("script")?;
        planned(keys, index + 1, line, options).within(index).within("sequence")
    };
    Ok(Plan {
        label,
        description: scenario.description.clone(),
        has_snapshot: scenario.snapshot,
        uses_python: template.command.mentions("python"),
        options,
        entries: scenario
            .sequence
            .iter()
            .zip(varied)
            .enumerate()
            .map(entry)
            .collect::<Checked<_>>()?,
    })
}

fn planned(
    keys: &ScriptEntry,
    number: usize,
    line: Option<usize>,
    options: Options,
) -> Checked<PlannedEntry> {
    let cause = keys.cause.as_deref().map(str::parse::<Cause>).transpose().within("cause")?;
    let rule =
        "go with `expect = \"different\"` or `\"close\"`: where all is equal, nothing has a cause";
    let has_difference = keys.expect.is_some_and(|expect| expect != Expectation::Equal);
    keys::require(cause.is_none() || has_difference, "cause", rule)?;
    let allowed = keys.allow.iter().map(|id| id.parse()).collect::<crate::Result<Vec<Cause>>>();
    let allowed = allowed.within("allow")?;
    let rule = "not hold `unexplained`, which can be any fault";
    keys::require(!allowed.contains(&Cause::UNEXPLAINED), "allow", rule)?;
    let rule = "not go with `expect = \"different\"`, which passes on any cause";
    keys::require(
        allowed.is_empty() || keys.expect != Some(Expectation::Different),
        "allow",
        rule,
    )?;

    let runs = options.vary.first().map_or(0, |vary| vary.values.len());
    match &keys.kind {
        ScriptEntryKind::Compare => {
            keys::require(
                runs > 0,
                "vary",
                "say what differs between the runs: { gpus = [1, 2] }",
            )?;
            let rule = "change the command itself, since `compare` resumes no run";
            let words = Vec::from_iter(
                options.command.iter().map(|word| word.to_string_lossy().into_owned()),
            );
            keys::require(vary::validate(&options.vary, &words).is_ok(), "vary", rule)?;
        }
        ScriptEntryKind::Check(check) => {
            keys::require(runs <= 2, "vary", "have two values: one saves, and one resumes")?;
            let rule = "go with a `checkpoint` in [script]: one value saves, and one resumes";
            keys::require(runs == 0 || !options.checkpoint.is_empty(), "vary", rule)?;
            let resumes = check.only.iter().any(|name| name == "resume" || name == "crash");
            let rule = "not name `resume` or `crash` unless [script] has a `checkpoint`";
            keys::require(!resumes || !options.checkpoint.is_empty(), "only", rule)?;
            let chosen = CheckOptions::choosing(options.clone(), &check.only, &check.skip);
            chosen.validate().map_err(|error| Problem::new(as_keys(&error.to_string())))?;
        }
    }
    Ok(PlannedEntry { number, line, keys: keys.clone(), options, cause, allowed })
}
