//! A scenario's command: its words, and the placeholders in them.
//!
//! The text is split first and filled afterwards, so a value is always a part of one word.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use crate::Progress;
use crate::script::vary::{Piece, escaped, is_name, pieces};
use crate::script::{Options, Vary};
use crate::support::keys::{Checked, Problem};
use crate::support::text::{command_line, did_you_mean, is_plain_word, listed};

const OPERATORS: [&str; 9] = ["&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "fish", "ash"];

/// The words of a command, or of some of its arguments.
pub struct Words(Vec<String>);

impl Words {
    pub fn split(text: &str) -> Checked<Self> {
        let words = shlex::split(text).ok_or_else(|| Problem::new("a quotation is not closed"))?;
        let is_operator = |word: &&String| {
            OPERATORS.contains(&word.as_str()) && text.split_whitespace().any(|bare| bare == *word)
        };
        match words.iter().find(is_operator) {
            Some(operator) => Err(Problem::new(format!(
                "no shell runs this command, so `{operator}` would be an argument: put the commands in a script of their own"
            ))),
            None => Ok(Self(words)),
        }
    }

    /// As [`Self::split`], for text that begins with a program.
    pub fn of_command(text: &str) -> Checked<Self> {
        let words = Self::split(text)?;
        match words.0.first() {
            None => Err(Problem::new("there is no command to run")),
            Some(word) if word.split_once('=').is_some_and(|(name, _)| is_name(name)) => {
                Err(Problem::new(format!("no shell runs this command: write `env {word} …`")))
            }
            Some(_) => Ok(words),
        }
    }

    /// A path, which is not split.
    pub fn one(text: &str) -> Self {
        Self(vec![text.into()])
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.0.iter().any(|word| mentions(word, name))
    }

    /// Each name once, in order.
    pub fn placeholders(&self) -> IndexSet<&str> {
        self.0.iter().flat_map(|word| pieces(word)).filter_map(Piece::name).collect()
    }

    /// Refuses a value that [`Self::filled`] would refuse.
    pub fn check(&self, name: &str, value: &str) -> Checked<()> {
        let mut places = (0..self.0.len()).filter(|&index| mentions(&self.0[index], name));
        places.try_for_each(|index| self.check_value(index, name, value))
    }

    /// The placeholders of `later` and of `vary` stay, for each run to fill. An empty value removes
    /// a word that is only its placeholder.
    pub fn filled(
        &self,
        values: &IndexMap<String, String>,
        later: &[&str],
        vary: &[Vary],
    ) -> Checked<Vec<String>> {
        let stays = |name| later.contains(&name) || vary.iter().any(|one| one.name == name);
        let as_text = |text: &str| if vary.is_empty() { text.into() } else { escaped(text) };
        let mut words = Vec::new();
        for (index, word) in self.0.iter().enumerate() {
            let mut filled = String::new();
            for piece in pieces(word) {
                let (Piece::Text(text) | Piece::Placeholder(text)) = piece;
                match piece.name() {
                    None => filled += &as_text(text),
                    Some(name) if stays(name) => filled += text,
                    Some(name) => {
                        let value = values.get(name).ok_or_else(|| unknown(name, values, later))?;
                        self.check_value(index, name, value)?;
                        filled += &as_text(value);
                    }
                }
            }
            words.extend((word.is_empty() || !filled.is_empty()).then_some(filled));
        }
        Ok(words)
    }

    /// A shell that the command itself starts must not get a value that it would interpret.
    fn check_value(&self, index: usize, name: &str, value: &str) -> Checked<()> {
        let is_shell = |word: &String| {
            Path::new(word).file_stem().is_some_and(|name| SHELLS.iter().any(|one| name == *one))
        };
        let is_code = self.0[..index].split_last().is_some_and(|(flag, before)| {
            let is_short = flag.starts_with('-') && !flag.starts_with("--");
            is_short && flag.contains('c') && before.iter().any(is_shell)
        });
        if is_code && !is_plain_word(value) {
            return Err(Problem::new(format!(
                "the shell would read {value:?}, the value of {{{name}}}, as code. Give it as an argument: sh -c '… \"$1\"' sh {{{name}}}"
            )));
        }
        Ok(())
    }
}

/// Tells the user what is about to run.
pub fn announce(options: &Options, progress: &dyn Progress) {
    let folder = options.folder.as_deref().unwrap_or(Path::new("."));
    for own in (0..options.settings()).map(|setting| options.filled(setting)) {
        let mut line = command_line(own.command.iter().map(|word| word.to_string_lossy()));
        if !own.resume_args.is_empty() {
            line += &format!("  # resumes with {}", command_line(&own.resume_args));
        }
        progress.announce(&line, folder);
    }
}

fn mentions(word: &str, name: &str) -> bool {
    pieces(word).into_iter().any(|piece| piece.name() == Some(name))
}

fn unknown(name: &str, values: &IndexMap<String, String>, later: &[&str]) -> Problem {
    let known = || values.keys().map(String::as_str).chain(later.iter().copied());
    Problem::new(format!(
        "the placeholder {{{name}}} has no value{}\nThere are {}. Add `{name} = …` to [script], or write {{{{{name}}}}} for the text itself",
        did_you_mean(name, known()),
        listed(known(), 16)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str, value: &str) -> Checked<Vec<String>> {
        Words::of_command(text)?.filled(&[("a".into(), value.into())].into(), &["out"], &[])
    }

    #[test]
    fn a_value_stays_inside_its_word() {
        let value = "x y; '{a}' $(z)";
        let words = filled("t --a={a} {a}{a} {out}/f", value).unwrap();
        assert_eq!(words, ["t", &format!("--a={value}"), &value.repeat(2), "{out}/f"]);
    }

    #[test]
    fn other_braces_are_text() {
        let words = filled(r#"t '{"k": {a}}' ${b} {{b}} {} { '&&'"#, "1").unwrap();
        assert_eq!(words, ["t", r#"{"k": 1}"#, "${b}", "{b}", "{}", "{", "&&"]);
    }

    #[test]
    fn a_shell_gets_no_value_as_code() {
        assert!(filled("env /bin/bash -ec 't {a}'", "1e-3").is_ok());
        assert!(filled("sh -c 't \"$1\"' sh {a}", "1; rm x").is_ok());
        assert!(filled("env /bin/bash -ec 't {a}'", "1; rm x").is_err());
    }
}
