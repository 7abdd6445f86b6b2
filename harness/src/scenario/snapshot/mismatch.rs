//! Where a run diverges from its snapshot, in which tensors, and roughly how far.

use super::new_sweeps;
use super::record::Record;
use super::stored::{StoredRow, StoredRun};
use super::table::{Line, Table};
use crate::compare::{Difference, Gap, Verdict};
use crate::finding::{Finding, First};
use crate::state::Name;

/// Compares a run with the stored one, if there is one. `run` is `record` as it would be stored.
pub fn compare(record: &Record, run: &StoredRun, recorded: Option<&StoredRun>) -> Finding {
    let mut finding = match recorded {
        Some(recorded) => between(record, run, recorded),
        None => Finding {
            notes: vec!["there is no snapshot of this run yet".into()],
            ..Finding::new(Verdict::Different)
        },
    };
    finding.sides = ["this run".into(), "the snapshot".into()];
    finding
}

fn between(record: &Record, run: &StoredRun, recorded: &StoredRun) -> Finding {
    let edited = !run.has_same_scenario(recorded);
    let agreeing = run.rows.iter().zip(&recorded.rows).take_while(|(a, b)| a.matches(b)).count();
    let rows = [run, recorded].map(|run| run.rows.get(agreeing));
    let tables_agree = run.tables.len() == recorded.tables.len()
        && run.tables.iter().zip(&recorded.tables).all(|(a, b)| a.matches(b));
    let is_same = rows == [None; 2] && tables_agree && run.digest == recorded.digest;
    if is_same || edited && new_sweeps::are_the_only_change(record, recorded) {
        let stale = "the scenario has been edited since its snapshot was written, and still gives the same tensors";
        return Finding {
            notes: Vec::from_iter(edited.then(|| stale.into())),
            ..Finding::new(Verdict::Equal)
        };
    }

    let mut finding = Finding::new(Verdict::Different);
    let moved = rows[0]
        .zip(rows[1])
        .filter(|(a, b)| (&a.job, &a.event, a.step) == (&b.job, &b.event, b.step));
    let components = moved.map(|(a, b)| {
        let names =
            a.digests.keys().chain(b.digests.keys().filter(|name| !a.digests.contains_key(*name)));
        names
            .filter(|name| a.digests.get(*name) != b.digests.get(*name))
            .map(String::as_str)
            .collect::<Vec<_>>()
    });
    finding.notes.push(match (rows, &components) {
        ([Some(row), _], Some(components)) => format!("first difference at {}: {}", place(row), components.join(", ")),
        ([Some(row), Some(other)], None) => format!("the run continues with {}, but the snapshot with {}", place(row), place(other)),
        ([Some(row), None], _) => format!("the snapshot ends before {}", place(row)),
        ([None, Some(other)], _) => format!("the run ends before {}", place(other)),
        ([None, None], _) => "every row matches, but the tables or the run's digest do not: the snapshot may have been edited".into(),
    });
    if let Some((table, differences)) = first_differing_table(run, recorded, rows[0]) {
        finding.notes.push(format!(
            "the tensors listed are those of `{}` after step {}, in entry {}",
            table.job, table.step, table.entry
        ));
        finding = Finding {
            notes: finding.notes,
            compared: table.tensors.len(),
            replicas: table.replicas,
            ..Finding::of(differences)
        };
    }
    if let Some((row, components)) = rows[0].zip(components) {
        let earliest =
            finding.tensors.iter().find(|tensor| components.contains(&tensor.component().name()));
        let tensor = earliest
            .map_or_else(|| First { tensor: components[0].into(), ..First::default() }, First::at);
        finding.first = Some(First {
            job: Some(row.job.to_string()),
            entry: Some(row.entry),
            step: Some(row.step),
            ..tensor
        });
    }
    finding.notes.push(match edited {
        true => "the scenario, or a file that it reads, has changed since the snapshot was written; if that is intended, update the snapshot".into(),
        false => "the scenario is unchanged, so the arithmetic has changed: suspect the device or this build, and do not update the snapshot".into(),
    });
    finding
}

fn place(row: &StoredRow) -> String {
    format!("step {} of `{}` ({}, entry {})", row.step, row.job, row.event, row.entry)
}

/// The first table that differs from its partner, of the job that diverged first if that has one.
fn first_differing_table<'a>(
    run: &'a StoredRun,
    recorded: &StoredRun,
    moved: Option<&StoredRow>,
) -> Option<(&'a Table, Vec<Difference>)> {
    let differing = run.tables.iter().enumerate().filter_map(|(index, table)| {
        let same_place = |other: &&Table| other.job == table.job && other.step == table.step;
        let partner = recorded
            .tables
            .iter()
            .filter(same_place)
            .nth(run.tables[..index].iter().filter(same_place).count())?;
        Some((table, differences(table, partner)))
            .filter(|(_, differences)| !differences.is_empty())
    });
    differing.min_by_key(|(table, _)| moved.is_some_and(|row| row.job != table.job))
}

fn differences(table: &Table, recorded: &Table) -> Vec<Difference> {
    let names = table
        .tensors
        .keys()
        .chain(recorded.tensors.keys().filter(|name| !table.tensors.contains_key(*name)));
    let difference = |name: &Name| {
        let lines = [table, recorded].map(|table| table.tensors.get(name));
        let differs = |replica: &usize| {
            lines[0].and_then(|line| line.digest_of(*replica))
                != lines[1].and_then(|line| line.digest_of(*replica))
        };
        let replicas: Vec<usize> = (0..table.replicas).filter(differs).collect();
        let gap = match lines {
            [Some(now), Some(then)] => Gap::Described(distance(now, then)),
            [Some(_), None] => Gap::OnlyInSubject,
            [None, _] => Gap::OnlyInReference,
        };
        (!replicas.is_empty()).then(|| Difference::new(name.clone(), replicas, gap))
    };
    names.filter_map(difference).collect()
}

fn distance(now: &Line, then: &Line) -> String {
    let statistics = [("mean", &now.mean, &then.mean), ("rms", &now.rms, &then.rms)];
    let moved = statistics
        .iter()
        .filter(|(_, now, then)| now != then)
        .map(|(what, now, then)| format!("{what} {now}, was {then}"));
    moved
        .reduce(|first, second| format!("{first}; {second}"))
        .unwrap_or_else(|| "different bits, with the same mean and rms to 6 digits".into())
}
