//! Whether a run in another environment differs from its snapshot by more than rounding.
//!
//! The bits then say nothing, and the figures decide. Rounding grows from step to step, but a change
//! of the training comes at once. A difference that could be either does not pass.

use std::collections::{HashMap, HashSet};

use super::exact::{changes, in_step, moved, named, other_length, paired};
use super::stored::{ABSENT, FIGURES, StoredRun, TensorLine};
use crate::compare::tolerance::{self, CLEAR_MARGIN, RTOL, ZERO_GRADIENT};
use crate::compare::{Difference, Gap, Verdict};
use crate::finding::Finding;
use crate::script::IMPLEMENTATION_KEYS;
use crate::state::{DType, Name, Role};
use crate::support::text::fraction;

/// One figure of both runs.
struct Figure<'a> {
    step: u64,
    ranks: Vec<usize>,
    name: Name,
    what: &'static str,
    /// Figures of one kind have a common scale, below which a difference is rounding.
    kind: (&'a str, usize),
    texts: [&'a str; 2],
}

/// The runs have the same number of ranks.
pub fn judge(run: &StoredRun, earlier: &StoredRun) -> Finding {
    if let Some(finding) = other_structure(run, earlier) {
        return finding;
    }
    // A switch to half precision must not widen the tolerance that it is judged by.
    let rtol = [run, earlier].map(|run| match run.precision.as_str() {
        "f16" => tolerance::reordered_sum(DType::F16),
        "bf16" => tolerance::reordered_sum(DType::BF16),
        _ => tolerance::reordered_sum(DType::F32),
    });
    let rtol = rtol[0].min(rtol[1]);
    let figures = figures(run, earlier);
    let gaps = relative_gaps(&figures);
    let all = || figures.iter().zip(gaps.iter().copied());
    let largest = |steps: std::ops::Range<u64>| {
        all().filter(|(one, _)| steps.contains(&one.step)).map(|(_, gap)| gap).fold(0.0, f64::max)
    };
    let Some(step) = all().filter(|(_, gap)| *gap > rtol).map(|(one, _)| one.step).min() else {
        let (largest, limit) = (fraction(largest(0..u64::MAX)), fraction(rtol));
        let note = format!("The figures differ by up to {largest}, and rounding explains {limit}.");
        return Finding { notes: vec![note], ..Finding::new(Verdict::Close) };
    };

    let beyond = all().filter(|(one, gap)| one.step == step && *gap > rtol).map(|(one, _)| {
        Difference::new(
            one.name.clone(),
            one.ranks.clone(),
            moved(one.what, one.texts[0], one.texts[1]),
        )
    });
    let mut finding = Finding { replicas: run.ranks(), ..Finding::of(beyond.collect()) };
    finding.first = finding.first.map(|first| in_step(first, step));
    let (gap, before) = (largest(step..step + 1), largest(0..step));
    let [gap_text, before_text] = [gap, before].map(fraction);
    let earlier_steps =
        if step > 1 { format!(", and before it by up to {before_text}") } else { String::new() };
    finding
        .notes
        .push(format!("In step {step} the figures differ by up to {gap_text}{earlier_steps}."));
    if gap < CLEAR_MARGIN * rtol || gap < CLEAR_MARGIN * CLEAR_MARGIN * before {
        finding.verdict = Verdict::Inconclusive;
        finding.notes.push(
            "That may be rounding that has grown, or a small change. Write the snapshot in the \
             environment that checks it, or use fewer `steps`."
                .into(),
        );
    }
    finding
}

/// What no rounding changes: the number of steps, the tensors, and the hyperparameters.
fn other_structure(run: &StoredRun, earlier: &StoredRun) -> Option<Finding> {
    let reshaped = paired(run, earlier).into_iter().filter_map(|pair| {
        let (line, gap) = match pair {
            (Some(now), Some(then)) if now.shape == then.shape => return None,
            (Some(now), Some(then)) => (now, moved("shape ", &now.shape, &then.shape)),
            (Some(now), None) => (now, Gap::OnlyInSubject),
            (None, then) => (then?, Gap::OnlyInReference),
        };
        Some(Difference::new(named(&line.name, &line.part), 0..run.ranks(), gap))
    });
    let tensors = Vec::from_iter(reshaped);
    let is_changed = |key: &str| {
        let texts = [run, earlier].map(|run| run.settings[key].as_str());
        !IMPLEMENTATION_KEYS.iter().chain(&["fused"]).any(|end| key.ends_with(end))
            && relative_gap(texts, 0.0) > tolerance::SCALAR_RTOL
    };
    let has_other_settings =
        changes(&run.settings, &earlier.settings).keys().any(|key| is_changed(key));
    let notes = Vec::from_iter(other_length(run, earlier));
    (has_other_settings || !notes.is_empty() || !tensors.is_empty()).then(|| Finding {
        verdict: Verdict::Different,
        replicas: run.ranks(),
        notes,
        ..Finding::of(tensors)
    })
}

fn figures<'a>(run: &'a StoredRun, earlier: &'a StoredRun) -> Vec<Figure<'a>> {
    let mut figures = Vec::new();
    for (at, name) in FIGURES.into_iter().enumerate() {
        figures.extend(run.rows.iter().zip(&earlier.rows).map(|(now, then)| Figure {
            step: now.step,
            ranks: vec![now.rank],
            name: name.into(),
            what: if at < 2 { "rms " } else { "" },
            kind: (name, 0),
            texts: [&now.figures[at], &then.figures[at]],
        }));
    }
    let pairs =
        Vec::from_iter(paired(run, earlier).into_iter().filter_map(|(now, then)| now.zip(then)));
    let noise = driven_by_rounding(&pairs);
    for (at, what) in ["the gradient's rms ", "rms ", "rms "].into_iter().enumerate() {
        for (now, then) in &pairs {
            // A running mean takes up the bias before it.
            let follows_noise = Role::of(&now.name) == Role::RunningMean && at == 2;
            if at > 0 && noise.contains(now.name.as_str()) || follows_noise && !noise.is_empty() {
                continue;
            }
            // A forward after the last step hides which step is the last.
            if at == 2 && [now, then].iter().any(|line| line.rms[at] == ABSENT) {
                continue;
            }
            let last_word = now.name.rsplit('.').next().unwrap_or_default();
            figures.push(Figure {
                step: if at == 2 { run.steps() } else { 1 },
                ranks: (0..run.ranks()).collect(),
                name: named(&now.name, &now.part),
                what,
                kind: (if now.part == "parameters" { &now.part } else { last_word }, at + 1),
                texts: [&now.rms[at], &then.rms[at]],
            });
        }
    }
    figures
}

/// The parameters whose gradient is zero except for rounding, as that of a bias before BatchNorm is.
/// Adam and its like scale such a gradient up, so the parameter moves at random.
fn driven_by_rounding<'a>(pairs: &[(&'a TensorLine, &'a TensorLine)]) -> HashSet<&'a str> {
    let gradient = |line: &TensorLine| line.rms[0].parse::<f64>().ok();
    let largest = pairs.iter().filter_map(|(_, then)| gradient(then)).fold(0.0, f64::max);
    let is_noise =
        |line| gradient(line).is_some_and(|rms| rms > 0.0 && rms < ZERO_GRADIENT * largest);
    let noisy = pairs.iter().filter(|(now, then)| is_noise(now) && is_noise(then));
    noisy.map(|(now, _)| now.name.as_str()).collect()
}

fn relative_gaps(figures: &[Figure]) -> Vec<f64> {
    let mut largest = HashMap::new();
    for figure in figures {
        let value = figure.texts[1].parse().ok().filter(|value: &f64| value.is_finite());
        let known = largest.entry(figure.kind).or_insert(0.0);
        *known = f64::max(*known, value.map_or(0.0, f64::abs));
    }
    let floor = |figure: &Figure| ZERO_GRADIENT / RTOL * largest[&figure.kind];
    figures.iter().map(|figure| relative_gap(figure.texts, floor(figure))).collect()
}

/// Infinite if only one is a finite number.
fn relative_gap(texts: [&str; 2], floor: f64) -> f64 {
    match texts.map(str::parse::<f64>) {
        _ if texts[0] == texts[1] => 0.0,
        [Ok(now), Ok(then)] if now == then => 0.0,
        [Ok(now), Ok(then)] if now.is_finite() && then.is_finite() => {
            (now - then).abs() / now.abs().max(then.abs()).max(floor)
        }
        _ => f64::INFINITY,
    }
}

#[cfg(test)]
mod tests {
    use super::super::text::tests::released;
    use super::*;

    /// The verdict and its step, where each step's loss has moved by this share.
    fn judged(shares: [f64; 4]) -> (Verdict, Option<u64>) {
        let mut run = released();
        for row in run.rows.iter_mut().filter(|row| row.step > 0) {
            let loss: f64 = row.figures[2].parse().unwrap();
            row.figures[2] = (loss * (1.0 + shares[row.step as usize - 1])).to_string();
        }
        let finding = judge(&run, &released());
        (finding.verdict, finding.first.and_then(|first| first.step))
    }

    #[test]
    fn rounding_passes_and_a_jump_is_a_change_and_growth_is_neither() {
        assert_eq!(judged([1e-7, 1e-6, 1e-5, 5e-5]), (Verdict::Close, None));
        assert_eq!(judged([1e-7, 1e-7, 1e-2, 1e-1]), (Verdict::Different, Some(3)));
        assert_eq!(judged([1e-6, 5e-5, 2e-3, 1e-1]), (Verdict::Inconclusive, Some(3)));
        assert_eq!(judged([0.0, f64::NAN, 0.0, 0.0]), (Verdict::Different, Some(2)));
    }

    #[test]
    fn no_rounding_explains_another_setting_or_shape_or_length() {
        let changes: [fn(&mut StoredRun); 4] = [
            |run| run.settings["optimizer.weight_decay"] = "1e-9".into(),
            |run| run.tensors[0].shape = "[7]".into(),
            |run| run.rows.truncate(4),
            |run| {
                run.precision = "bf16".into();
                run.rows[2].figures[2] =
                    (1.01 * run.rows[2].figures[2].parse::<f64>().unwrap()).to_string();
            },
        ];
        for change in changes {
            let mut run = released();
            change(&mut run);
            assert_eq!(judge(&run, &released()).verdict, Verdict::Different);
        }
    }
}
