//! Finds a few rename rules that lead from each name to its known partner.
//!
//! A rule must fit at least half of the tensors that it matches, by their values.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::rename::Rename;

const MAX_RULES: usize = 64;
/// Limits on the work: the pairs that suggest rules, the rules that are tried, the last keys that
/// one `*` may stand for, and the numbers of a name that may each become a `*`.
const MAX_EXAMPLES: usize = 4096;
const MAX_TRIALS: usize = 1024;
const MAX_ENDING: usize = 6;
const MAX_NUMBERS: usize = 4;

/// Rules that lead from the first name of each pair to the second. `names` has all unpaired names
/// of the second side.
///
/// A rule is kept even if a few pairs contradict it, so that swapped layers show as differences.
pub fn propose(pairs: &[[&str; 2]], names: &HashSet<&str>) -> Vec<Rename> {
    let mut suggested: IndexMap<Suggestion, Vec<usize>> = IndexMap::new();
    let examples = pairs.iter().enumerate().take(MAX_EXAMPLES);
    for (index, pair) in examples.filter(|(_, pair)| !pair.concat().contains(['*', '=', '\''])) {
        for suggestion in suggestions(*pair) {
            suggested.entry(suggestion).or_default().push(index);
        }
    }
    // With no more evidence, a number that is on both sides is there by chance.
    suggested.sort_by_key(|rule, pairs| (Reverse(pairs.len()), rule.numbers, Reverse(rule.ending)));
    let (mut rules, mut is_covered, mut trials) = (Vec::new(), vec![false; pairs.len()], 0);
    for (suggestion, examples) in &suggested {
        if examples.iter().any(|&index| is_covered[index]) {
            continue;
        }
        let Ok(rule) = suggestion.text.parse::<Rename>() else { continue };
        let open = (0..pairs.len()).filter(|&index| !is_covered[index]);
        let results: Vec<_> =
            open.filter_map(|index| Some((index, rule.apply(pairs[index][0])?))).collect();
        let right = results.iter().filter(|(index, name)| pairs[*index][1] == name).count();
        if right > 0
            && 2 * right >= results.len()
            && results.iter().all(|(_, name)| names.contains(name.as_str()))
        {
            results.iter().for_each(|(index, _)| is_covered[*index] = true);
            rules.push(rule);
        }
        trials += 1;
        if rules.len() == MAX_RULES || trials == MAX_TRIALS {
            break;
        }
    }
    rules
}

/// A rule that fits one pair.
#[derive(PartialEq, Eq, Hash)]
struct Suggestion {
    text: String,
    /// How many numbers became a `*`.
    numbers: usize,
    /// How many keys at the end became one `*`.
    ending: usize,
}

fn suggestions([from, to]: [&str; 2]) -> Vec<Suggestion> {
    let shared = from.rsplit('.').zip(to.rsplit('.')).take_while(|(a, b)| a == b).count();
    let mut found = Vec::new();
    for ending in 0..=shared.min(MAX_ENDING) {
        let heads = [from, to].map(|name| name.rsplitn(ending + 1, '.').nth(ending));
        let [Some(from), Some(to)] = heads else { break };
        let end = if ending == 0 { "" } else { ".*" };
        for [from, to] in with_stars(from, to, MAX_NUMBERS) {
            let numbers = from.matches('*').count();
            found.push(Suggestion { text: format!("{from}{end}={to}{end}"), numbers, ending });
        }
    }
    found
}

/// Every way to put a `*` for up to `max` numbers that both names have, in the same order.
fn with_stars(from: &str, to: &str, max: usize) -> Vec<[String; 2]> {
    let mut found = vec![[from.into(), to.into()]];
    for (before, number, after) in numbers(from).take(max) {
        let same = numbers(to).take(MAX_NUMBERS).filter(|(_, other, _)| *other == number);
        for (other_before, _, other_after) in same {
            let rests = with_stars(after, other_after, max - 1).into_iter();
            found.extend(
                rests.map(|[a, b]| [format!("{before}*{a}"), format!("{other_before}*{b}")]),
            );
        }
    }
    found
}

/// Each number in a name, with the text before and after it.
fn numbers(name: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let digits = name.match_indices(is_digit).map(|(start, _)| name.split_at(start));
    digits.filter(move |(before, _)| !before.ends_with(is_digit)).map(move |(before, rest)| {
        let after = rest.trim_start_matches(is_digit);
        (before, &rest[..rest.len() - after.len()], after)
    })
}
