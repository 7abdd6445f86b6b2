//! The ways in which one file gives several runs: its matrix, and settings from outside.

use std::fmt;
use std::str::FromStr;

use toml::{Table, Value};

use crate::support::keys::{Checked, Problem, Within};
use crate::{Error, Result};

const MAX_RUNS: usize = 1024;

/// The keys of a file's top level. Any other that a setting begins with is one of `[training]`.
const TOP_LEVEL: [&str; 11] = [
    "description",
    "seed",
    "snapshot",
    "format",
    "model",
    "data",
    "eval_data",
    "training",
    "jobs",
    "matrix",
    "sequence",
];

/// The same for a file with a `[script]`, which takes any other key.
pub const SCRIPT_TOP_LEVEL: [&str; 7] =
    ["description", "seed", "snapshot", "format", "script", "matrix", "sequence"];

pub fn has_script(file: &Table) -> bool {
    file.contains_key("script")
}

/// A value that replaces a scenario's own, written `KEY=VALUE`.
///
/// The key is a dotted path, and `training.` or `script.` may be left out. In an array it takes a
/// layer's name or a place counted from 1: `gpus=8`, `optimizer.lr=0.01`, `model.layers.bn.momentum=0.5`,
/// `sequence.1.steps=100`. The value is TOML; text needs no quotes.
#[derive(Clone, Debug)]
pub struct Setting {
    written: String,
    path: Vec<String>,
    value: Value,
}

impl FromStr for Setting {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let malformed = || Error::input(format!("`{written}` is not KEY=VALUE, such as gpus=8"));
        let (key, value) = written.split_once('=').ok_or_else(malformed)?;
        // TOML reads the key, so that a part with dots in it can be quoted.
        let mut nested = Value::Table(format!("{key} = 0").parse().map_err(|_| malformed())?);
        let mut path = Vec::new();
        while let Value::Table(table) = nested {
            let (key, inner) = table.into_iter().next().ok_or_else(malformed)?;
            path.push(key);
            nested = inner;
        }
        let value = value.trim().parse().unwrap_or_else(|_| value.trim().into());
        Ok(Self { written: written.into(), path, value })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}

impl Setting {
    /// Gives the path of what it set.
    pub(super) fn apply(&self, file: &mut Table) -> Result<Vec<String>> {
        let (top_level, usual): (&[&str], _) =
            if has_script(file) { (&SCRIPT_TOP_LEVEL, "script") } else { (&TOP_LEVEL, "training") };
        let mut keys = self.path.clone();
        if !top_level.contains(&keys[0].as_str()) {
            keys.insert(0, usual.into());
        }
        // The matrix would otherwise replace it again.
        let key = &keys[usize::from(keys[0] == usual).min(keys.len() - 1)];
        file.get_mut("matrix").and_then(Value::as_table_mut).map(|matrix| matrix.remove(key));

        let absent =
            |key: &str| Error::input(format!("--set {self}: the scenario has no `{key}` there"));
        let empty = || Value::Table(Table::new());
        let mut path = vec![keys[0].clone()];
        let mut place = file.entry(&keys[0]).or_insert_with(empty);
        for key in &keys[1..] {
            place = match place {
                Value::Table(table) => {
                    path.push(key.clone());
                    table.entry(key).or_insert_with(empty)
                }
                Value::Array(array) => {
                    let named = array.iter().position(|element| {
                        element.get("name").and_then(Value::as_str) == Some(key)
                    });
                    let index = named
                        .or_else(|| key.parse::<usize>().ok()?.checked_sub(1))
                        .ok_or_else(|| absent(key))?;
                    path.push(index.to_string());
                    array.get_mut(index).ok_or_else(|| absent(key))?
                }
                _ => return Err(absent(key)),
            };
        }
        *place = self.value.clone();
        Ok(path)
    }
}

/// One value of each of the matrix's keys.
#[derive(Clone, Default)]
pub struct Combination<'a>(pub Vec<Choice<'a>>);

#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub key: &'a str,
    pub index: usize,
    pub value: &'a Value,
}

impl Combination<'_> {
    /// Says in which run a problem lies.
    pub fn locate(&self, problem: Problem) -> Problem {
        match self.label() {
            label if label.is_empty() => problem,
            label => Problem { message: format!("in the run {label}, {problem}"), ..problem },
        }
    }

    /// What follows the scenario's name: `[gpus=2,seed=1]`, or nothing.
    pub fn label(&self) -> String {
        let choice = |choice: &Choice| {
            format!("{}={}", choice.key, choice.value.to_string().replace([' ', '"'], ""))
        };
        let choices: Vec<String> = self.0.iter().map(choice).collect();
        if choices.is_empty() { String::new() } else { format!("[{}]", choices.join(",")) }
    }
}

/// The last key varies fastest.
pub fn combinations(matrix: &Table) -> Checked<Vec<Combination<'_>>> {
    let mut all = vec![Combination::default()];
    for (key, values) in matrix {
        let values = values.as_array().filter(|values| !values.is_empty());
        let values = values.ok_or_else(|| {
            Problem::at(
                key,
                "a key of `[matrix]` takes an array of the values to run, such as [1, 2, 4]",
            )
        })?;
        if all.len() * values.len() > MAX_RUNS {
            return Err(Problem::at(key, format!("a matrix may give {MAX_RUNS} runs at most")));
        }
        if let Some(again) =
            (0..values.len()).find(|&index| values[..index].contains(&values[index]))
        {
            return Err(Problem::at(again, "this value is listed twice")).within(key);
        }
        let choices =
            || values.iter().enumerate().map(|(index, value)| Choice { key, index, value });
        all = all
            .iter()
            .flat_map(|earlier| {
                choices().map(|choice| Combination([&earlier.0[..], &[choice]].concat()))
            })
            .collect();
    }
    Ok(all)
}
