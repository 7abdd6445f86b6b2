//! A file's text, and where each key lies in it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table};

use crate::support::keys::Problem;
use crate::support::text::{decode, read_at_most};
use crate::{Error, Result};

const MAX_MEBIBYTES: u64 = 32;

pub struct ScenarioText {
    pub path: PathBuf,
    /// The keys that came from the command line instead, each with its `KEY=VALUE`.
    pub overridden: Vec<(Vec<String>, String)>,
    text: String,
    line_ends: Vec<usize>,
    places: Place,
}

#[derive(Default)]
struct Place {
    span: Range<usize>,
    /// By key, or by index as text.
    inside: HashMap<String, Place>,
}

impl ScenarioText {
    pub fn read(path: &Path) -> Result<(Self, Table)> {
        let too_large = format!(
            "a scenario may be {MAX_MEBIBYTES} MiB at most; large data belongs in a file that `data.file` names"
        );
        let bytes = read_at_most(path, MAX_MEBIBYTES << 20)
            .map_err(|error| Error::file(path, format!("cannot be read: {error}")))?
            .ok_or_else(|| Error::file(path, too_large))?;
        let not_text = "this is not text in UTF-8 or UTF-16, as a scenario is; `inspect` and `diff` read checkpoints";
        let text = decode(&bytes).ok_or_else(|| Error::file(path, not_text))?;
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut source = Self {
            path: path.into(),
            overridden: Vec::new(),
            text,
            line_ends,
            places: Place::default(),
        };
        let syntax =
            |error: toml::de::Error| Error::input(source.quote(error.span(), error.message()));
        let table = source.text.parse().map_err(syntax)?;
        let spanned = DeTable::parse(&source.text).map_err(syntax)?.into_inner();
        source.places = Place::of(0..0, &DeValue::Table(spanned));
        Ok((source, table))
    }

    /// A path that the file names.
    pub fn beside(&self, named: &str) -> PathBuf {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let literal = folder.join(named);
        // A scenario written on Windows still finds its files.
        if literal.exists() { literal } else { folder.join(named.replace('\\', "/")) }
    }

    /// The line on which a key or an array's element begins.
    pub fn line(&self, path: &[String]) -> Option<usize> {
        self.span(path).map(|span| self.line_ends.partition_point(|&end| end < span.start) + 1)
    }

    pub fn error(&self, problem: &Problem) -> Error {
        Error::input(self.describe(&problem.path, &problem.message))
    }

    /// A message, with the text that it is about.
    pub fn describe(&self, path: &[String], message: &str) -> String {
        let concerns =
            |set: &[String]| path.starts_with(set) || set.starts_with(path) && !self.holds(path);
        match self.overridden.iter().rfind(|(set, _)| concerns(set)) {
            Some((_, setting)) => format!("--set {setting}: {message}"),
            None => self.quote(self.span(path), message),
        }
    }

    fn holds(&self, path: &[String]) -> bool {
        path.iter().try_fold(&self.places, |place, key| place.inside.get(key)).is_some()
    }

    /// The place of the innermost part of `path` that the file holds.
    fn span(&self, path: &[String]) -> Option<Range<usize>> {
        let mut place = &self.places;
        let found =
            path.iter().map_while(|key| place.inside.get(key).inspect(|inner| place = inner));
        found.last().map(|place| place.span.clone())
    }

    fn quote(&self, span: Option<Range<usize>>, message: &str) -> String {
        let path = self.path.display().to_string();
        let Some(span) = span else { return format!("{path}: {message}") };
        let start = self.text.floor_char_boundary(span.start);
        let first_line = self.text[start..].lines().next().unwrap_or_default();
        let end = self.text.floor_char_boundary(span.end.clamp(start, start + first_line.len()));
        let snippet = Snippet::source(&self.text)
            .path(&path)
            .annotation(AnnotationKind::Primary.span(start..end));
        let quoted =
            Renderer::plain().render(&[Level::ERROR.primary_title(message).element(snippet)]);
        quoted.strip_prefix("error: ").unwrap_or(&quoted).into()
    }
}

impl Place {
    fn of(span: Range<usize>, value: &DeValue) -> Self {
        let nested =
            |value: &Spanned<DeValue>| value.get_ref().is_table() || value.get_ref().is_array();
        let inside = match value {
            DeValue::Table(table) => table
                .iter()
                .map(|(key, value)| {
                    let span = key.span().start.min(value.span().start)
                        ..key.span().end.max(value.span().end);
                    (key.get_ref().to_string(), Self::of(span, value.get_ref()))
                })
                .collect(),
            // Each number of a long row of data is not worth a place of its own.
            DeValue::Array(array) if array.len() <= 64 || array.iter().any(nested) => {
                let element = |(index, value): (usize, &Spanned<DeValue>)| {
                    (index.to_string(), Self::of(value.span(), value.get_ref()))
                };
                array.iter().enumerate().map(element).collect()
            }
            _ => HashMap::new(),
        };
        Self { span, inside }
    }
}
