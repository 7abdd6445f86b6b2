//! A sweep is a check, so adding one must not fail a snapshot, although it has rows of its own.

use super::record::{Record, SWEEP};
use super::stored::StoredRun;

/// Whether the run gives all that the snapshot holds, and otherwise only has more sweeps.
pub fn are_the_only_change(record: &Record, recorded: &StoredRun) -> bool {
    let rows = StoredRun::new(record, 0).rows;
    let (mut reduced, mut sweep_jobs) = (Record::new(false), Vec::new());
    let mut start = 0;
    while start < rows.len() {
        let sweep = sweep_length(record, start);
        let group = start..start + sweep.unwrap_or(1);
        let stored = recorded.rows.iter().skip(reduced.rows.len()).take(group.len());
        let is_stored = stored.len() == group.len()
            && stored.zip(&rows[group.clone()]).all(|(stored, row)| stored.matches(row));
        if is_stored {
            reduced.rows.extend_from_slice(&record.rows[group.clone()]);
        } else if sweep.is_some() {
            sweep_jobs.push(&rows[start].job);
        } else {
            return false;
        }
        start = group.end;
    }
    // Sweeps of one job share their tables. The rows and the digest cover the same tensors.
    let [ours, theirs] = [&record.tables, &recorded.tables].map(|tables| {
        Vec::from_iter(tables.iter().filter(|table| !sweep_jobs.contains(&&table.job)))
    });
    reduced.rows.len() == recorded.rows.len()
        && reduced.digest() == recorded.digest
        && ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(ours, theirs)| ours.matches(theirs))
}

/// The number of rows of the sweep that begins here: a build, its steps, and the resumed runs.
fn sweep_length(record: &Record, start: usize) -> Option<usize> {
    let (first, rest) = record.rows[start..].split_first().filter(|(first, _)| first.step == 0)?;
    let steps = rest.iter().take_while(|row| row.job == first.job && row.step > 0).count();
    (&*rest.get(steps)?.event == SWEEP).then_some(steps + 2)
}
