//! Numbers, lists and users' text, formatted for messages.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// "1 tensor", "1,024 tensors".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// "1,024".
pub fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// "512 B", "1.50 GiB".
pub fn byte_size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    let decimals = if power == 0 { 0 } else { 2 };
    format!("{:.decimals$} {unit}", bytes as f64 / 1024_f64.powi(power as i32))
}

/// A value to three significant digits; whole numbers in full.
pub fn number(value: f64) -> String {
    to_digits(value, 3)
}

/// Two values, with enough digits to show the difference.
pub fn told_apart(values: [f64; 2]) -> [String; 2] {
    let mut texts = (3..=17).map(|digits| values.map(|value| to_digits(value, digits)));
    texts.find(|[a, b]| a != b).unwrap_or_else(|| values.map(number))
}

fn to_digits(value: f64, digits: usize) -> String {
    if !value.is_finite() || value.fract() == 0.0 && value.abs() < 1e15 {
        return value.to_string();
    }
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if (1e-3..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// A fraction: "12%", or "3e-7" where a percentage would be all zeros.
pub fn fraction(value: f64) -> String {
    match value {
        0.095..1e4 => format!("{:.0}%", value * 100.0),
        1e-4..0.095 => format!("{}%", to_digits(value * 100.0, 2)),
        _ => to_digits(value, 2),
    }
}

/// "a, b and c", or "a, b and 5 more" where there are more than `most`.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> =
        items.by_ref().take(most).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{} more", grouped(more))),
    }
    match shown.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// Sorted numbers as runs: "0, 2-5". After `most` runs the rest are only counted.
pub fn runs(numbers: &[usize], most: usize) -> String {
    let runs: Vec<&[usize]> = numbers.chunk_by(|a, b| a + 1 == *b).collect();
    let text = |run: &&[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let shown = runs.iter().take(most).map(text).collect::<Vec<_>>().join(", ");
    match runs.iter().skip(most).map(|run| run.len()).sum() {
        0 => shown,
        more => format!("{shown} and {} more", grouped(more)),
    }
}

/// "replica 2", "replicas 1-3".
pub fn replicas(numbers: &[usize]) -> String {
    format!("replica{} {}", if numbers.len() == 1 { "" } else { "s" }, runs(numbers, 4))
}

/// For a message: the first of some names, and how many more there are.
pub fn listed(names: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(most).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "; did you mean `x`?" for the candidate nearest to `word`, or nothing if none is near.
pub fn did_you_mean(word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let word: String = word.chars().take(200).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let contained = word.len() > 2
            && candidate.len() > 2
            && (candidate.contains(&word) || word.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&word, &candidate)
            + if contained { 0.3 } else { 0.0 }
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate.as_ref()), candidate));
    let best = scored
        .filter(|(score, _)| *score >= 0.5)
        .reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.map_or(String::new(), |(_, candidate)| format!("; did you mean `{}`?", candidate.as_ref()))
}

/// `text` with nothing left in it that a terminal would obey. Line breaks stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        // Besides controls: the marks that reorder text, and the two that XML forbids.
        let hidden = character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        if hidden && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// As [`printable`], on one line.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// Words as one line that a shell would split into them again. A placeholder gets no quotes.
pub fn command_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let shown = |word: &str| match !word.is_empty() && is_plain_word(&word.replace(['{', '}'], ""))
    {
        true => word.into(),
        false => shlex::try_quote(word).unwrap_or_default().into_owned(),
    };
    one_line(&Vec::from_iter(words.into_iter().map(|word| shown(word.as_ref()))).join(" "))
}

/// Whether no character of it means anything to a shell.
pub fn is_plain_word(text: &str) -> bool {
    text.chars().all(|one| one.is_alphanumeric() || "_-+.,:=/@".contains(one))
}

/// A file's bytes, or None if it has more than `max`.
pub fn read_at_most(path: &Path, max: u64) -> io::Result<Option<Vec<u8>>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A pipe does not know its size.
    let is_too_large =
        file.metadata()?.len() > max || file.take(max + 1).read_to_end(&mut bytes)? as u64 > max;
    Ok((!is_too_large).then_some(bytes))
}

/// Text as editors and shells save it, with plain line ends.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
        [1..=127, 0, _, 0, ..] => (UTF_16LE, 0),
        [0, 1..=127, 0, ..] => (UTF_16BE, 0),
        _ if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
        _ => (WINDOWS_1252, 0),
    });
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_never_look_equal() {
        let texts = [0.012345, 1.0e-7, 65536.0, 1234567.8, f64::NAN].map(number);
        assert_eq!(texts, ["0.0123", "1e-7", "65536", "1.23e6", "NaN"]);
        assert_eq!(told_apart([0.25, 0.25000003]), ["0.25", "0.25000003"]);
        assert_eq!([0, 1536, u64::MAX].map(byte_size), ["0 B", "1.50 KiB", "16.00 EiB"]);
        assert_eq!([1.0, 0.0312, 3.04e-7].map(fraction), ["100%", "3.1%", "3e-7"]);
    }

    #[test]
    fn long_lists_are_cut_and_counted() {
        assert_eq!(list(["a", "b", "c"], 3), "a, b and c");
        assert_eq!(list(["a", "b", "c", "d"], 2), "a, b and 2 more");
        assert_eq!(runs(&[0, 2, 3, 4, 7, 9, 10], 2), "0, 2-4 and 3 more");
        assert_eq!(count(1_002_003, "value"), "1,002,003 values");
    }
}
