//! What the keys of a scenario file may hold, and how to say that one is wrong.

use std::fmt::Display;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::pattern::Pattern;
use crate::support::text::{did_you_mean, listed};

/// The maximum number of elements in a tensor or a sample, and of any other count.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// Labels and indices travel as `f32`, which holds every whole number up to here.
pub const MAX_EXACT: usize = 1 << 24;

/// A wrong value, and its path through the file's tables and arrays.
#[derive(Clone, Debug)]
pub struct Problem {
    /// Keys, and array indices as text.
    pub path: Vec<String>,
    pub message: String,
}

pub type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn new(message: impl Display) -> Self {
        Self { path: Vec::new(), message: message.to_string() }
    }

    pub fn at(key: impl Display, message: impl Display) -> Self {
        Self { path: vec![key.to_string()], ..Self::new(message) }
    }
}

impl Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// Places a problem inside the table or array element that holds it.
pub trait Within<T> {
    fn within(self, key: impl Display) -> Checked<T>;
}

impl<T> Within<T> for Checked<T> {
    fn within(self, key: impl Display) -> Self {
        self.map_err(|mut problem| {
            problem.path.insert(0, key.to_string());
            problem
        })
    }
}

impl<T> Within<T> for crate::Result<T> {
    fn within(self, key: impl Display) -> Checked<T> {
        self.map_err(|error| Problem::at(key, error))
    }
}

/// Unless `holds`, says that `key` must be as `rule` says.
pub fn require(holds: bool, key: &str, rule: impl Display) -> Checked<()> {
    if holds { Ok(()) } else { Err(Problem::at(key, format!("`{key}` must {rule}"))) }
}

pub fn between(key: &str, value: usize, range: RangeInclusive<usize>) -> Checked<usize> {
    let rule = format_args!("be between {} and {}, and is {value}", range.start(), range.end());
    require(range.contains(&value), key, rule).map(|()| value)
}

pub fn count(key: &str, value: usize) -> Checked<usize> {
    between(key, value, 1..=MAX_ELEMENTS)
}

pub fn not_negative(key: &str, value: f64) -> Checked<()> {
    require(
        value >= 0.0 && value.is_finite(),
        key,
        format_args!("be a finite number, 0 or more, and is {value}"),
    )
}

pub fn fraction(key: &str, value: f64) -> Checked<()> {
    require((0.0..=1.0).contains(&value), key, format_args!("be between 0 and 1, and is {value}"))
}

/// The first few of some names, and how many more there are.
pub fn some_of(names: &[impl Display]) -> String {
    listed(names, 4)
}

/// Lists a checkpoint's missing and unexpected keys, if there are any.
pub fn mismatch(missing: &[impl Display], unexpected: &[impl Display]) -> Option<String> {
    let missing = (!missing.is_empty()).then(|| format!("it lacks {}", some_of(missing)));
    let unexpected = (!unexpected.is_empty())
        .then(|| format!("there is no place for its {}", some_of(unexpected)));
    missing.into_iter().chain(unexpected).reduce(|first, second| format!("{first}, and {second}"))
}

/// One size for both axes, or `[height, width]`.
#[derive(Clone, Copy, Debug, serde::Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number, or [height, width]")]
pub enum Pair {
    Both(usize),
    Each([usize; 2]),
}

impl Pair {
    pub fn checked(self, key: &str, least: usize) -> Checked<[usize; 2]> {
        let [height, width] = match self {
            Pair::Both(size) => [size; 2],
            Pair::Each(sizes) => sizes,
        };
        Ok([
            between(key, height, least..=MAX_ELEMENTS)?,
            between(key, width, least..=MAX_ELEMENTS)?,
        ])
    }
}

/// Names in which `*` matches any text, dots included.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "OneOrMany")]
pub struct Patterns(#[schemars(with = "OneOrMany")] pub Vec<Pattern>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of patterns, such as [\"model.*\"]")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Patterns {
    fn from(written: OneOrMany) -> Self {
        match written {
            OneOrMany::One(text) => Self(vec![Pattern(text)]),
            OneOrMany::Many(texts) => Self(texts.into_iter().map(Pattern).collect()),
        }
    }
}

impl Patterns {
    pub fn matches(&self, name: &str) -> bool {
        Pattern::any(&self.0, name)
    }

    /// Refuses a pattern that matches none of `names`, since it is probably a typo.
    pub fn check(&self, key: &str, names: &[&str]) -> Checked<()> {
        let idle =
            self.0.iter().position(|pattern| !names.iter().any(|name| pattern.matches(name)));
        let Some(index) = idle else { return Ok(()) };
        let text = &self.0[index].0;
        let starts = names
            .iter()
            .flat_map(|name| name.match_indices('.').map(|(dot, _)| format!("{}.*", &name[..dot])));
        let hint = did_you_mean(text, starts.chain(names.iter().map(ToString::to_string)));
        Err(Problem::at(index, format!("`{text}` in `{key}` matches no tensor{hint}"))).within(key)
    }
}

/// A number, or arrays of numbers to any depth.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or an array of numbers")]
pub enum Numbers {
    One(f64),
    Many(Vec<Numbers>),
}

impl Numbers {
    pub fn flat(&self) -> Vec<f64> {
        match self {
            Numbers::One(value) => vec![*value],
            Numbers::Many(rows) => rows.iter().flat_map(Numbers::flat).collect(),
        }
    }

    pub fn shape(&self) -> Checked<Vec<usize>> {
        let Numbers::Many(rows) = self else { return Ok(Vec::new()) };
        let first = rows.first().map_or(Ok(Vec::new()), |row| row.shape().within(0))?;
        for (index, row) in rows.iter().enumerate().skip(1) {
            let shape = row.shape().within(index)?;
            if shape != first {
                return Err(Problem::at(
                    index,
                    format!("this row has the shape {shape:?}, and the first has {first:?}"),
                ));
            }
        }
        Ok([&[rows.len()], first.as_slice()].concat())
    }
}

/// Defaults, as `serde` wants them.
pub fn yes() -> bool {
    true
}

pub fn one() -> usize {
    1
}
