//! Random faults in random models, on 1 to 8 GPUs, must get exactly their causes.
//!
//! `PLANTED_ROUNDS=20 cargo test --test causes planted -- --nocapture` runs more, and prints counts.

mod faults;
mod trial;

use std::collections::BTreeSet;

use crate::support::{findings, texts};
use faults::{FAULTS, Fault};
use trial::{Random, Trial};

fn rounds() -> usize {
    std::env::var("PLANTED_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// Plants each set of faults in a trial of its own, seeded by `seed` and its place.
fn check(kind: &str, seed: u64, plantings: &[Vec<&Fault>]) {
    let (mut scenarios, mut excused) = (Vec::new(), Vec::new());
    for (number, faults) in (0..).zip(plantings) {
        let mut trial = Trial::new(Random::new(seed << 32 | number));
        faults.iter().for_each(|fault| (fault.plant)(&mut trial));
        // Gluon's new Trainer gives all contexts the first one's statistics: a fault that nobody plants.
        excused.push(trial.strategy == "gluon" && trial.gpus > 1 && trial.after > 0);
        scenarios.push(trial.into_toml());
    }
    let (mut wrong, mut by_gluon) = (Vec::new(), 0);
    for (at, finding) in findings(&scenarios).iter().enumerate() {
        let planted: BTreeSet<_> =
            plantings[at].iter().flat_map(|fault| fault.causes).copied().collect();
        let mut named = BTreeSet::from_iter(texts(&finding["causes"]));
        let equal = finding["verdict"] == "equal";
        let sound = equal == named.is_empty();
        if excused[at] && !planted.contains("one-replica-kept") {
            by_gluon += usize::from(named.remove("one-replica-kept"));
        }
        if named != planted || !sound {
            let names: Vec<_> = plantings[at].iter().map(|fault| fault.name).collect();
            eprintln!("{kind} {at}: {names:?} gave {named:?}");
            wrong.push(format!("{}\n{:#}", scenarios[at], finding["evidence"]));
        }
    }
    let all = plantings.len();
    println!(
        "{kind}: {} of {all} right; {by_gluon} also name Gluon's first step",
        all - wrong.len()
    );
    assert!(
        wrong.is_empty(),
        "{} wrong, such as\n{}",
        wrong.len(),
        wrong[..wrong.len().min(3)].join("\n\n")
    );
}

#[test]
fn clean_runs_have_no_cause() {
    check("clean", 1, &vec![Vec::new(); 50 * rounds()]);
}

#[test]
fn one_fault_gets_its_cause() {
    let each = FAULTS.iter().cycle().take(FAULTS.len() * 4 * rounds());
    check("one fault", 2, &each.map(|fault| vec![fault]).collect::<Vec<_>>());
}

#[test]
fn two_faults_get_both() {
    let mut pairs = Vec::new();
    for (at, first) in FAULTS.iter().enumerate() {
        let partners = FAULTS[..at].iter().filter(|second| first.goes_with(second));
        pairs.extend(partners.map(|second| vec![second, first]));
    }
    check("two faults", 3, &vec![pairs; rounds()].concat());
}
