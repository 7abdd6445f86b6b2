//! The check of `--against`.

use crate::compare::{Difference, Verdict};
use crate::engine::{CrossCheck, Divergence, StepErrors, TensorError};
use crate::finding::{Check, CheckKind, Finding, First};
use crate::support::text::count;

pub fn against(cross_check: CrossCheck) -> Check {
    let (info, errors) = match cross_check {
        CrossCheck::Cpu { divergence } => return against_cpu(divergence),
        CrossCheck::Framework(info, errors) => (info, errors),
    };
    let StepErrors { calls, relu_flips, largest, divergence } = *errors;
    let (passed, entry) = (divergence.is_none(), divergence.as_ref().map(|first| first.entry));
    let mut finding = divergence.map_or_else(|| agreement(calls, largest), disagreement);
    if relu_flips > 0 {
        finding.notes.push(format!(
            "in {}, rounding flipped a ReLU or a maximum: the gradients match after the weights \
             are changed by a few ULP",
            count(relu_flips, "step")
        ));
    }
    let name = info.framework.name();
    finding.sides = ["native".into(), name.into()];
    let title =
        format!("every step with {name} {} on {}", info.version, info.device_with_stand_ins());
    Check { entry, ..Check::new(CheckKind::Against, title, finding, passed) }
}

pub fn against_cpu(divergence: Option<String>) -> Check {
    let passed = divergence.is_none();
    let verdict = if passed { Verdict::Equal } else { Verdict::Different };
    let finding = Finding { notes: Vec::from_iter(divergence), ..Finding::new(verdict) };
    Check::new(CheckKind::Against, "every kernel's result with the CPU's", finding, passed)
}

fn agreement(calls: usize, largest: Option<TensorError>) -> Finding {
    let (verdict, result) = match largest {
        None => (Verdict::Equal, "all bits are equal".into()),
        Some(TensorError { relative_error, difference }) => (
            Verdict::Close,
            format!("the largest error is {relative_error:.1e}, in {}", difference.name),
        ),
    };
    Finding {
        notes: vec![format!("in {}, {result}", count(calls, "call"))],
        ..Finding::new(verdict)
    }
}

fn disagreement(divergence: Divergence) -> Finding {
    let Divergence { job, replicas, entry, step, event, tolerance, errors } = divergence;
    let note = format!(
        "both engines started from the same state; the first tensor's error is {:.1e}, and the tolerance is {tolerance:.0e}",
        errors[0].relative_error
    );
    let mut tensors: Vec<Difference> = Vec::new();
    for TensorError { difference, .. } in errors {
        match tensors.iter_mut().find(|known| known.name == difference.name) {
            Some(known) => known.pairs.extend(difference.pairs),
            None => tensors.push(difference),
        }
    }
    let first = First {
        job: Some(job),
        entry: Some(entry),
        step: Some(step),
        event: Some(event),
        ..First::at(&tensors[0])
    };
    Finding { first: Some(first), replicas, notes: vec![note], ..Finding::of(tensors) }
}
