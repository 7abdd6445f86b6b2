//! Differences, described in words.

use std::collections::HashMap;
use std::fmt::Display;

use crate::compare::{Difference, Gap, Verdict, tolerance};
use crate::state::Component;
use crate::support::text::{count, fraction, grouped, list, number, told_apart};

/// A few tensors by name, or many by kind: "`fc.bias`", "8 tensors (statistics and ema)".
pub fn tensors(differences: &[Difference]) -> String {
    if differences.len() <= 2 {
        return names(differences, 2);
    }
    let mut components: Vec<_> = differences.iter().map(|tensor| tensor.component()).collect();
    components.sort_unstable();
    components.dedup();
    let kinds = list(components.iter().map(|component| component.name()), 4);
    format!("{} ({kinds})", count(differences.len(), "tensor"))
}

/// "`a`, `b` and 3 more".
pub fn names(differences: &[Difference], max: usize) -> String {
    list(differences.iter().map(|difference| format!("`{}`", difference.name)), max)
}

/// "2 of the 8 tensors of the parameters".
pub fn share(some: usize, total: usize, part: Component) -> String {
    let noun = part.noun();
    if some < total {
        format!("{} of the {} of the {noun}", grouped(some), count(total, "tensor"))
    } else if some == 1 {
        format!("the {noun}")
    } else {
        format!("all {} of the {noun}", count(some, "tensor"))
    }
}

/// The one of `differences` that matters most. Floats come before integers and counters, and those
/// before what has no size. Among floats, the model comes first, and noise last.
pub fn worst<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> Option<&'a Difference> {
    let differences = Vec::from_iter(differences);
    let is_noise = noise_among(&differences);
    let rank = |difference: &Difference| match &difference.gap {
        Gap::Values { distance, dtypes } => {
            let is_float = dtypes[0].is_float() && !difference.name.role().is_counter();
            let is_model =
                difference.component().is_model() && difference.verdict == Verdict::Different;
            (
                1 + u8::from(is_float),
                !is_noise(difference),
                is_float && is_model,
                distance.relative(),
            )
        }
        _ => (0, false, false, 0.0),
    };
    differences.into_iter().reduce(|best, next| if rank(next) > rank(best) { next } else { best })
}

/// Puts the largest relative difference first, and noise last.
pub fn sort_by_size(differences: &mut [&Difference]) {
    let is_noise = noise_among(differences);
    differences.sort_by(|a, b| {
        is_noise(a).cmp(&is_noise(b)).then(b.gap.relative().total_cmp(&a.gap.relative()))
    });
}

/// A test for tensors that are zero except for rounding, beside the others of their component.
/// Their relative difference is about 100%, and means nothing.
fn noise_among(differences: &[&Difference]) -> impl Fn(&Difference) -> bool + use<> {
    let magnitude = |difference: &Difference| match &difference.gap {
        Gap::Values { distance, dtypes } if dtypes[0].is_float() && distance.elements > 1 => {
            Some(distance.scale).filter(|_| distance.largest.is_finite())
        }
        _ => None,
    };
    let mut max = HashMap::new();
    for difference in differences {
        let known: &mut f64 = max.entry(difference.component()).or_default();
        *known = known.max(magnitude(difference).unwrap_or(0.0));
    }
    move |difference| {
        let floor = tolerance::ZERO_GRADIENT * max[&difference.component()];
        magnitude(difference).is_some_and(|magnitude| magnitude < floor)
    }
}

/// How one tensor differs, as a clause: "`scaler.scale` is 256 in `restored` and 1024 in `original`".
pub fn clause(difference: &Difference, [subject, reference]: [impl Display; 2]) -> String {
    let name = &difference.name;
    let each = |name: &str, [a, b]: [String; 2]| {
        format!("`{name}` is {a} in {subject} and {b} in {reference}")
    };
    match &difference.gap {
        Gap::Values { distance, dtypes } => match distance.first {
            Some((_, values)) if distance.elements == 1 => each(name, told_apart(values)),
            Some((index, values)) if distance.differing == 1 || distance.largest.is_infinite() => {
                each(&format!("{name}[{index}]"), told_apart(values))
            }
            _ if dtypes[0] != dtypes[1] && distance.differing == 0 => {
                each(name, dtypes.map(|dtype| dtype.name().to_owned()))
            }
            _ if !dtypes[0].is_float() => format!(
                "`{name}` differs in {} of {}",
                grouped(distance.differing),
                count(distance.elements, "value")
            ),
            _ => format!(
                "`{name}` differs by up to {} ({} of its largest value)",
                number(distance.largest),
                fraction(distance.relative())
            ),
        },
        Gap::Texts(texts) => each(name, texts.each_ref().map(|text| format!("\"{text}\""))),
        Gap::Shapes(shapes) => each(name, shapes.each_ref().map(|shape| format!("{shape:?}"))),
        Gap::OnlyInSubject => format!("`{name}` is missing from {reference}"),
        Gap::OnlyInReference => format!("`{name}` is missing from {subject}"),
        Gap::Described(text) => format!("`{name}`: {text}"),
    }
}

/// How a batch was split: "all 16", "4 parts of 4".
pub fn parts(sizes: &[usize]) -> String {
    match sizes {
        [whole] => format!("all {whole}"),
        [first, rest @ ..] if rest.iter().all(|size| size == first) => {
            format!("{} of {first}", count(sizes.len(), "part"))
        }
        _ => format!("parts of {}", list(sizes.iter().map(usize::to_string), 6)),
    }
}
