//! The snapshot of a script as text. docs/script-scenarios.md describes it.

use std::path::Path;

use super::stored::{FIGURES, FLOW, PARTS, Row, Snapshot, StoredRun, TensorLine};
use crate::Result;
use crate::scenario::snapshot::{ReadError, aligned, escaped, read_with, unescaped};
use crate::support::atomic;

/// The newest version of the text, and of the digests in it.
const FORMAT: u64 = 1;

const LEGEND: &str = "\
# A replicheck snapshot of a script, written by `replicheck scenario --update`.
# Step 0 is the start. `-` is absent, and `=` is the same as on the rank above.
# A digest covers every element. A figure of a tensor is its root mean square.
";

const TENSOR_COLUMNS: [&str; 8] =
    ["name", "part", "shape", "start", "step-1", "gradient-1", "rms-1", "rms-end"];

impl Snapshot {
    pub fn read(path: &Path, to_be_replaced: bool) -> Result<Self> {
        read_with(path, to_be_replaced, parse)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        atomic::write(path, |out| out.write_all(self.render().as_bytes()))
    }

    fn render(&self) -> String {
        let mut text = format!("{LEGEND}script-format {FORMAT}\n");
        for (label, run) in &self.0 {
            let mut lines = vec![format!("\nrun {}", escaped(label))];
            lines
                .extend([format!("digest {}", run.digest), format!("precision {}", run.precision)]);
            for (word, pairs) in [("environment", &run.environment), ("setting", &run.settings)] {
                lines.extend(
                    pairs.iter().map(|(key, value)| format!("{word} {} {value}", escaped(key))),
                );
            }
            text.extend(lines.iter().map(|line| format!("{}\n", line.trim_end())));
            text += &tables(run);
        }
        text + "\nend\n"
    }
}

fn tables(run: &StoredRun) -> String {
    let place = |row: &Row| [row.step.to_string(), row.rank.to_string()];
    let figures = run.rows.iter().map(|row| [&place(row)[..], &row.figures].concat());
    let digests = run.rows.iter().enumerate().map(|(index, row)| {
        let above = index.checked_sub(1).map(|above| &run.rows[above]).filter(|_| row.rank > 0);
        let part = |at: usize| match above {
            Some(above) if above.parts[at] == row.parts[at] && row.parts[at].len() > 1 => {
                "=".into()
            }
            _ => row.parts[at].clone(),
        };
        [&place(row)[..], &row.flow, &[0, 1, 2, 3].map(part)].concat()
    });
    let tensors = run.tensors.iter().map(|TensorLine { name, part, shape, digests, rms }| {
        [&[escaped(name), part.clone(), shape.clone()][..], digests, rms].concat()
    });
    let bodies: [Vec<_>; 3] = [figures.collect(), digests.collect(), tensors.collect()];
    let table = |(body, section): (Vec<Vec<String>>, Section)| {
        let (title, columns) = section.heading();
        let rows = [vec![columns.into_iter().map(String::from).collect()], body].concat();
        format!("\n{title}\n{}", aligned(&rows, "  "))
    };
    bodies.into_iter().zip(Section::ALL).map(table).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Figures,
    Digests,
    Tensors,
}

impl Section {
    const ALL: [Self; 3] = [Self::Figures, Self::Digests, Self::Tensors];

    fn heading(self) -> (&'static str, Vec<&'static str>) {
        match self {
            Self::Figures => ("figures", [&["step", "rank"][..], &FIGURES].concat()),
            Self::Digests => ("digests", [&["step", "rank"][..], &FLOW, &PARTS].concat()),
            Self::Tensors => ("tensors", TENSOR_COLUMNS.into()),
        }
    }
}

fn parse(text: &str) -> std::result::Result<Snapshot, ReadError> {
    let lines =
        text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.starts_with('#'));
    let mut lines = lines.map(|(line, number)| (Vec::from_iter(line.split_whitespace()), number));
    let (words, number) = lines.next().ok_or(ReadError::Damaged(1))?;
    match (words[0], words.get(1).and_then(|version| version.parse().ok())) {
        ("script-format", Some(FORMAT)) => {}
        ("script-format", Some(version)) if version > FORMAT => {
            return Err(ReadError::Newer(format!(
                "this snapshot has script-format {version}, which needs a newer replicheck: this one has {FORMAT}"
            )));
        }
        _ => return Err(ReadError::Damaged(number)),
    }
    let mut reader = Reader::default();
    while let Some((words, number)) = lines.next() {
        if words == ["end"] && reader.is_between_runs() {
            let more = lines.next().map(|(_, number)| ReadError::Damaged(number));
            return more.map_or(Ok(reader.snapshot), Err);
        }
        reader.take(&words).ok_or(ReadError::Damaged(number))?;
    }
    Err(ReadError::Damaged(text.lines().count()))
}

#[derive(Default)]
struct Reader {
    snapshot: Snapshot,
    section: Option<Section>,
    /// How many of this run's rows have their digests.
    digested: usize,
}

impl Reader {
    /// Whether the last run is whole: it has every rank in every step, with figures and digests.
    fn is_between_runs(&self) -> bool {
        self.snapshot.0.last().is_none_or(|(_, run)| {
            let places =
                (0..=run.steps()).flat_map(|step| (0..run.ranks()).map(move |rank| (step, rank)));
            self.section == Some(Section::Tensors)
                && run.steps() < run.rows.len() as u64
                && self.digested == run.rows.len()
                && run.ranks() > 0
                && !run.digest.is_empty()
                && run.rows.iter().map(|row| (row.step, row.rank)).eq(places)
        })
    }

    fn take(&mut self, words: &[&str]) -> Option<()> {
        if let ["run", label @ ..] = words {
            self.is_between_runs().then_some(())?;
            (self.section, self.digested) = (None, 0);
            let label = unescaped(label.first().unwrap_or(&""))?.to_string();
            return self.snapshot.0.insert(label, StoredRun::default()).is_none().then_some(());
        }
        if let Some(section) = Section::ALL.into_iter().find(|one| words == [one.heading().0]) {
            self.section = Some(section);
            return Some(());
        }
        let (_, run) = self.snapshot.0.last_mut()?;
        match (self.section, words) {
            (Some(section), _) if words == section.heading().1 => {}
            (None, ["digest", digest]) => run.digest = digest.to_string(),
            (None, ["precision", precision]) => run.precision = precision.to_string(),
            (None, [word @ ("environment" | "setting"), key, value @ ..]) => {
                let pairs =
                    if *word == "setting" { &mut run.settings } else { &mut run.environment };
                pairs.insert(unescaped(key)?.to_string(), value.join(" "));
            }
            (Some(Section::Figures), [step, rank, figures @ ..]) => {
                let (step, rank) = (step.parse().ok()?, rank.parse().ok()?);
                run.rows.push(Row { step, rank, figures: cells(figures)?, ..Row::default() });
            }
            (Some(Section::Digests), [step, rank, digests @ ..]) => {
                let (flow, parts) = digests.split_at_checked(FLOW.len())?;
                let (before, [row, ..]) = run.rows.split_at_mut_checked(self.digested)? else {
                    return None;
                };
                ((row.step, row.rank) == (step.parse().ok()?, rank.parse().ok()?)).then_some(())?;
                (row.flow, row.parts) = (cells(flow)?, cells(parts)?);
                for (at, cell) in row.parts.iter_mut().enumerate().filter(|(_, cell)| *cell == "=")
                {
                    cell.clone_from(&before.last()?.parts[at]);
                }
                self.digested += 1;
            }
            (Some(Section::Tensors), [name, part, shape, start, first, rms @ ..]) => {
                run.tensors.push(TensorLine {
                    name: unescaped(name)?.to_string(),
                    part: part.to_string(),
                    shape: shape.to_string(),
                    digests: [start, first].map(ToString::to_string),
                    rms: cells(rms)?,
                });
            }
            _ => return None,
        }
        Some(())
    }
}

fn cells<const N: usize>(words: &[&str]) -> Option<[String; N]> {
    Some(<[&str; N]>::try_from(words).ok()?.map(String::from))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const RELEASED: &str =
        include_str!("../../../tests/scenario/released/script1/snapshots/training.snap");

    /// The run on two ranks.
    pub fn released() -> StoredRun {
        parse(RELEASED).ok().unwrap().0["[gpus=2]"].clone()
    }

    #[test]
    fn a_released_snapshot_is_read_whole() {
        assert_eq!(parse(RELEASED).ok().unwrap().render(), RELEASED);
        assert_eq!(parse(&RELEASED.replace('\n', "\r\n")).ok(), parse(RELEASED).ok());
    }

    #[test]
    fn a_lost_row_or_a_cut_end_is_damage() {
        let lines = Vec::from_iter(RELEASED.lines());
        let is_damaged =
            |lines: &[&str]| matches!(parse(&lines.join("\n")), Err(ReadError::Damaged(_)));
        for (at, line) in lines.iter().enumerate() {
            assert!(is_damaged(&lines[..at]), "cut before {line}");
            if line.trim_start().starts_with(|first: char| first.is_ascii_digit())
                || line.starts_with("digest")
            {
                assert!(is_damaged(&[&lines[..at], &lines[at + 1..]].concat()), "without {line}");
            }
        }
    }
}
