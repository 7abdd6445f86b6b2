//! A snapshot as text.

use indexmap::{IndexMap, IndexSet};
use replicheck_kernels::order;

use super::stored::{FORMAT, Snapshot, StoredRow, StoredRun};
use super::table::Table;

const LEGEND: &str = "\
# A replicheck snapshot, written by `replicheck scenario --update`.
# A row holds a digest of each part of a job, over all its replicas: `.` is unchanged, `-` absent.
# A table holds each tensor's mean, root mean square and digest, by replica where they differ.
";

pub fn render(snapshot: &Snapshot) -> String {
    let mut text = format!("{LEGEND}format {FORMAT}\narithmetic {}\n", order::VERSION);
    let mut written: Vec<&Table> = Vec::new();
    for (label, StoredRun { scenario, digest, rows, tables }) in &snapshot.0 {
        text += &format!(
            "\n{}\nscenario {scenario}\ndigest {digest}\n\n",
            format!("run {}", escaped(label)).trim_end()
        );
        text += &aligned(&row_cells(rows), "");
        for table in tables {
            text += &table_text(table, &written);
            written.push(table);
        }
    }
    text + "\nend\n"
}

fn row_cells(rows: &[StoredRow]) -> Vec<Vec<String>> {
    // The widest row has the components in their usual order.
    let widest = rows.iter().max_by_key(|row| row.digests.len());
    let columns: IndexSet<&String> =
        widest.into_iter().chain(rows).flat_map(|row| row.digests.keys()).collect();
    let heading = ["entry", "job", "event", "step"]
        .map(String::from)
        .into_iter()
        .chain(columns.iter().map(|name| name.to_string()));
    let mut latest: IndexMap<&str, &StoredRow> = IndexMap::new();
    let cells = rows.iter().map(|row| {
        let before = latest.insert(&row.job, row);
        let cell = |column: &&String| match row.digests.get(*column) {
            None => "-".into(),
            digest if before.is_some_and(|before| before.digests.get(*column) == digest) => {
                ".".into()
            }
            Some(digest) => digest.clone(),
        };
        [row.entry.to_string(), escaped(&row.job), row.event.to_string(), row.step.to_string()]
            .into_iter()
            .chain(columns.iter().map(cell))
            .collect()
    });
    [heading.collect()].into_iter().chain(cells).collect()
}

/// Where an earlier table is mostly the same, only the tensors that differ from it are written.
fn table_text(table: &Table, earlier: &[&Table]) -> String {
    let shared = |other: &Table| {
        table.tensors.iter().filter(|(name, line)| other.tensors.get(*name) == Some(line)).count()
    };
    let candidates = earlier
        .iter()
        .enumerate()
        .rev()
        .take(64)
        .filter(|(_, other)| other.tensors.keys().all(|name| table.tensors.contains_key(name)));
    let base = candidates
        .max_by_key(|(_, other)| shared(other))
        .filter(|(_, other)| 4 * shared(other) >= table.tensors.len());
    let own = table
        .tensors
        .iter()
        .filter(|(name, line)| base.is_none_or(|(_, base)| base.tensors.get(*name) != Some(line)));
    let cells = own.map(|(name, line)| {
        vec![escaped(name), line.mean.clone(), line.rms.clone(), line.digests.join(" ")]
    });
    let Table { job, entry, step, replicas, .. } = table;
    let like =
        base.map(|(index, _)| format!(" otherwise-as-table {}", index + 1)).unwrap_or_default();
    let heading = format!(
        "table {} job {} entry {entry} step {step} replicas {replicas}{like}",
        earlier.len() + 1,
        escaped(job)
    );
    format!("\n{heading}\n{}", aligned(&cells.collect::<Vec<_>>(), "  "))
}

pub fn aligned(rows: &[Vec<String>], indent: &str) -> String {
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<String> =
            row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        format!("{indent}{}\n", cells.join(" ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A name as one word: spaces, control characters and `%` become `%XX`.
pub fn escaped(name: &str) -> String {
    let escape = |character: char| match character {
        _ if character == '%' || character.is_whitespace() || character.is_control() => {
            character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
        }
        _ => character.to_string(),
    };
    name.chars().map(escape).collect()
}
