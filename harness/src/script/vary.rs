//! Placeholders that take another value in each run.

use std::ffi::OsString;
use std::str::FromStr;

use crate::support::text::{count, did_you_mean};
use crate::{Error, Result};

/// Those that every run fills in by itself.
const BUILT_IN: [&str; 3] = ["out", "checkpoint", "resume"];

/// A placeholder of the command, and its value in each run. `ranks=1,2` parses to one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vary {
    /// `ranks` stands for `{ranks}`.
    pub name: String,
    /// A value is never split into words. An empty one removes a word that is only the placeholder.
    pub values: Vec<String>,
}

impl Vary {
    /// `{name}` takes each of the values in turn.
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { name: name.into(), values: values.into_iter().map(|one| one.to_string()).collect() }
    }
}

impl FromStr for Vary {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, values) = text
            .split_once('=')
            .ok_or_else(|| Error::input("write a name and its values, such as ranks=1,2"))?;
        Ok(Self::new(name, values.split(',')))
    }
}

/// Refuses lists that do not fit each other, or the `words` of the command.
pub fn validate(vary: &[Vary], words: &[String]) -> Result<()> {
    let Some(first) = vary.first() else { return Ok(()) };
    let used = Vec::from_iter(words.iter().flat_map(|word| pieces(word)).filter_map(Piece::name));
    let is_varied = |name: &str| vary.iter().any(|one| one.name == name);
    let unknown = || used.iter().filter(|name| !is_varied(name) && !BUILT_IN.contains(name));
    for (at, Vary { name, values }) in vary.iter().enumerate() {
        let problem = if !is_name(name) {
            "a name has letters, digits, `_` and `-`, and begins with a letter".into()
        } else if BUILT_IN.contains(&name.as_str()) {
            format!("{{{name}}} has a meaning already, so choose another name")
        } else if vary[..at].iter().any(|earlier| earlier.name == *name) {
            "it is given twice".into()
        } else if values.len() < 2 {
            format!("it needs two values or more, as in {name}=A,B")
        } else if values.len() != first.values.len() {
            format!(
                "it has {} and `{}` has {}. The lists move together, so they must have the same length",
                count(values.len(), "value"),
                first.name,
                first.values.len()
            )
        } else if !used.contains(&name.as_str()) {
            let hint = did_you_mean(name, unknown());
            format!("it is unused, since the command does not mention {{{name}}}{hint}")
        } else {
            continue;
        };
        return Err(Error::input(format!("--vary `{name}`: {problem}")));
    }
    unknown().next().map_or(Ok(()), |name| {
        Err(Error::input(format!(
            "the placeholder {{{name}}} is unknown: add --vary {name}=A,B, or write {{{{{name}}}}} to keep it as text"
        )))
    })
}

/// Such as "ranks=4 accum=1".
pub fn label(vary: &[Vary], setting: usize) -> String {
    let pair = |Vary { name, values }: &Vary| match values[setting].as_str() {
        "" => format!("{name}=''"),
        value => format!("{name}={value}"),
    };
    Vec::from_iter(vary.iter().map(pair)).join(" ")
}

/// A word with the values at `setting`. `None` if nothing is left of it.
pub fn fill(vary: &[Vary], setting: usize, word: &str) -> Option<String> {
    let text = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Placeholder(whole) => {
            let own = vary.iter().find(|one| Some(one.name.as_str()) == piece.name());
            own.map_or(whole, |one| &one.values[setting])
        }
    };
    let filled = String::from_iter(pieces(word).into_iter().map(text));
    (word.is_empty() || !filled.is_empty()).then_some(filled)
}

/// The same for a word that may not be UTF-8.
pub fn fill_word(vary: &[Vary], setting: usize, word: &OsString) -> Option<OsString> {
    word.to_str().map_or(Some(word.clone()), |text| fill(vary, setting, text).map(Into::into))
}

/// Text that [`fill`] gives back as it is.
pub fn escaped(text: &str) -> String {
    let escape = |piece| match piece {
        Piece::Text(text) => text.into(),
        Piece::Placeholder(whole) => format!("{{{whole}}}"),
    };
    text.split_inclusive('}').flat_map(pieces).map(escape).collect()
}

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a str),
    /// With its braces.
    Placeholder(&'a str),
}

impl<'a> Piece<'a> {
    pub fn name(self) -> Option<&'a str> {
        match self {
            Self::Text(_) => None,
            Self::Placeholder(whole) => Some(&whole[1..whole.len() - 1]),
        }
    }
}

/// JSON and `${HOME}` are text, and `{{name}}` is the text `{name}`.
pub fn pieces(word: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (start, _) in word.match_indices('{') {
        let Some(end) = word[start..].find('}').map(|length| start + length + 1) else { break };
        if !is_name(&word[start + 1..end - 1]) || word[..start].ends_with('$') {
            continue;
        }
        let is_escaped = word[done..start].ends_with('{') && word[end..].starts_with('}');
        let (margin, whole) = (usize::from(is_escaped), &word[start..end]);
        pieces.push(Piece::Text(&word[done..start - margin]));
        pieces.push(if is_escaped { Piece::Text(whole) } else { Piece::Placeholder(whole) });
        done = end + margin;
    }
    pieces.push(Piece::Text(&word[done..]));
    pieces
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|one| one.is_ascii_alphanumeric() || "_-".contains(one))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_filled() {
        let vary = ["n=1,{m} é".parse().unwrap(), "m=,x".parse().unwrap()];
        let filled = |setting, word| fill(&vary, setting, word);
        assert_eq!(filled(0, "{n}{n}/{out}").unwrap(), "11/{out}");
        assert_eq!(filled(1, "é{n}{m}").unwrap(), "é{m} éx");
        assert_eq!(filled(0, r#"${n} {{n}} {"a":{n}} {"#).unwrap(), r#"${n} {n} {"a":1} {"#);
        assert_eq!((filled(0, "{m}"), filled(0, "")), (None, Some(String::new())));
    }
}
