//! A snapshot from its text.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use replicheck_kernels::order;

use super::stored::{FORMAT, Snapshot, StoredRow, StoredRun};
use super::table::{Line, Table};

pub enum ReadError {
    /// A later release wrote it.
    Newer(String),
    /// At this line.
    Damaged(usize),
}

pub fn parse(text: &str) -> Result<Snapshot, ReadError> {
    let lines =
        text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.starts_with('#'));
    let mut lines =
        lines.map(|(line, number)| (line.split_whitespace().collect::<Vec<_>>(), number));
    for (key, known) in [("format", FORMAT), ("arithmetic", order::VERSION)] {
        let (words, number) = lines.next().ok_or(ReadError::Damaged(1))?;
        match words[..] {
            [word, version] if word == key && version.parse() == Ok(known) => {}
            [word, version]
                if word == key
                    && version.parse().is_ok_and(|version: u64| version > known.into()) =>
            {
                return Err(ReadError::Newer(format!(
                    "this snapshot has {key} {version}, which needs a newer replicheck: this one has {key} {known}"
                )));
            }
            _ => return Err(ReadError::Damaged(number)),
        }
    }
    let mut reader = Reader::default();
    while let Some((words, number)) = lines.next() {
        if words == ["end"] {
            return lines
                .next()
                .map_or(Ok(reader.snapshot), |(_, number)| Err(ReadError::Damaged(number)));
        }
        reader.take(&words).ok_or(ReadError::Damaged(number))?;
    }
    Err(ReadError::Damaged(text.lines().count()))
}

#[derive(Default)]
struct Reader {
    snapshot: Snapshot,
    columns: Vec<String>,
    /// Each job's latest row in the current run.
    latest: HashMap<Arc<str>, usize>,
}

impl Reader {
    fn take(&mut self, words: &[&str]) -> Option<()> {
        if let ["run", label @ ..] = words {
            self.latest.clear();
            let label = unescaped(label.first().unwrap_or(&""))?.to_string();
            return self.snapshot.0.insert(label, StoredRun::default()).is_none().then_some(());
        }
        if let [
            "table",
            _,
            "job",
            job,
            "entry",
            entry,
            "step",
            step,
            "replicas",
            replicas,
            like @ ..,
        ] = words
        {
            let tensors = match like {
                [] => IndexMap::new(),
                ["otherwise-as-table", number] => self
                    .snapshot
                    .0
                    .values()
                    .flat_map(|run| &run.tables)
                    .nth(number.parse::<usize>().ok()?.checked_sub(1)?)?
                    .tensors
                    .clone(),
                _ => return None,
            };
            let table = Table {
                job: unescaped(job)?,
                entry: entry.parse().ok()?,
                step: step.parse().ok()?,
                replicas: replicas.parse().ok()?,
                tensors,
            };
            self.snapshot.0.last_mut()?.1.tables.push(table);
            return Some(());
        }
        let (_, run) = self.snapshot.0.last_mut()?;
        match (words, run.tables.last_mut()) {
            (["scenario", digest], None) => run.scenario = digest.to_string(),
            (["digest", digest], None) => run.digest = digest.to_string(),
            (["entry", "job", "event", "step", columns @ ..], None) => {
                self.columns = columns.iter().map(ToString::to_string).collect()
            }
            ([entry, job, event, step, cells @ ..], None) if cells.len() == self.columns.len() => {
                let job = unescaped(job)?;
                let before =
                    self.latest.insert(job.clone(), run.rows.len()).map(|row| &run.rows[row]);
                let digest = |(column, cell): (&String, &&str)| {
                    Some((
                        column.clone(),
                        if *cell == "." {
                            before?.digests.get(column)?.clone()
                        } else {
                            cell.to_string()
                        },
                    ))
                };
                let digests = self
                    .columns
                    .iter()
                    .zip(cells)
                    .filter(|(_, cell)| **cell != "-")
                    .map(digest)
                    .collect::<Option<_>>()?;
                run.rows.push(StoredRow {
                    entry: entry.parse().ok()?,
                    job,
                    event: (*event).into(),
                    step: step.parse().ok()?,
                    digests,
                });
            }
            ([name, mean, rms, digests @ ..], Some(table)) if !digests.is_empty() => {
                let digests = digests.iter().map(ToString::to_string).collect();
                table.tensors.insert(
                    (*unescaped(name)?).into(),
                    Line { mean: mean.to_string(), rms: rms.to_string(), digests },
                );
            }
            _ => return None,
        }
        Some(())
    }
}

pub fn unescaped(word: &str) -> Option<Arc<str>> {
    let mut pieces = word.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok().map(Arc::from)
}
