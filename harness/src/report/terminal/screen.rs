//! Lines, paragraphs and tables in a terminal's width. All text is made printable on its way in.

use anstyle::{AnsiColor, Style};
use console::{measure_text_width as width, truncate_str};

use crate::support::text::{one_line, printable};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.bold();
pub const DIM: Style = PLAIN.dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const NAME: Style = AnsiColor::Cyan.on_default().bold();

/// The room for a paragraph's label.
pub const MARGIN: usize = 9;
/// A longer cell runs past its column, so that one long name does not widen every row.
const MAX_COLUMN_WIDTH: usize = 60;

/// Text in one style.
pub type Span<'a> = (Style, &'a str);

pub struct Screen {
    pub text: String,
    pub indent: usize,
    pub verbose: bool,
    width: usize,
}

impl Screen {
    pub fn new(verbose: bool, width: usize) -> Self {
        Self { text: String::new(), indent: 0, verbose, width }
    }

    /// One empty line, however often it is asked for.
    pub fn blank_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// A line that is never broken, so that it can be copied or searched for.
    pub fn line(&mut self, spans: &[Span]) {
        self.text += &" ".repeat(self.indent);
        for (style, text) in spans.iter().filter(|(_, text)| !text.is_empty()) {
            self.text += &format!("{style}{}{style:#}", one_line(text));
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// As much of a text as fits on one line, dimmed.
    pub fn first_line(&mut self, text: &str) {
        let space = self.width.saturating_sub(self.indent).max(30);
        self.line(&[(DIM, &truncate_str(&one_line(text), space, "…"))]);
    }

    /// A paragraph beside its label.
    pub fn field(&mut self, label: &str, spans: &[Span]) {
        self.paragraph((DIM, &format!("{label:MARGIN$}")), spans);
    }

    /// Text that may have been laid out already, such as a command's output, beside its label.
    pub fn block(&mut self, label: &str, text: &str) {
        let text = printable(text.trim_end());
        if !text.contains('\n') {
            return self.field(label, &[(PLAIN, &text)]);
        }
        for (at, line) in text.lines().enumerate() {
            let label = format!("{:MARGIN$}", if at == 0 { label } else { "" });
            self.line(&[(DIM, &label), (PLAIN, &line.replace('\t', "    "))]);
        }
    }

    /// Wraps the words of `spans`, indented to the right of `head`.
    pub fn paragraph(&mut self, head: Span, spans: &[Span]) {
        let hanging = " ".repeat(width(head.1));
        let space = self.width.saturating_sub(self.indent + hanging.len()).max(30);
        let mut lines: Vec<Vec<(Style, String)>> = vec![vec![(head.0, head.1.into())]];
        let mut used = 0;
        for &(style, text) in spans {
            for word in one_line(text).split_inclusive(' ') {
                if used > 0 && used + width(word.trim_end()) > space {
                    lines.push(vec![(PLAIN, hanging.clone())]);
                    used = 0;
                }
                used += width(word);
                let last = lines.len() - 1;
                match lines[last].last_mut() {
                    Some((known, run)) if *known == style => *run += word,
                    _ => lines[last].push((style, word.into())),
                }
            }
        }
        for line in lines {
            self.line(&line.iter().map(|(style, run)| (*style, run.as_str())).collect::<Vec<_>>());
        }
    }

    /// Rows in columns, each row in its style. A row of one cell runs across them all.
    pub fn table(&mut self, rows: &[(Style, Vec<String>)], align_right: &[bool]) {
        let mut widths = vec![0; align_right.len()];
        for (_, cells) in rows.iter().filter(|(_, cells)| cells.len() > 1) {
            for (max_width, cell) in widths.iter_mut().zip(cells) {
                *max_width = width(&one_line(cell)).min(MAX_COLUMN_WIDTH).max(*max_width);
            }
        }
        for (style, cells) in rows {
            let columns = cells
                .iter()
                .zip(widths.iter().zip(align_right))
                .filter(|(_, (space, _))| **space > 0);
            let padded = columns.map(|(cell, (space, &right))| {
                let padding = " ".repeat(space.saturating_sub(width(&one_line(cell))));
                if right { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
            });
            let line = if let [cell] = &cells[..] {
                cell.clone()
            } else {
                padded.collect::<Vec<_>>().join("  ")
            };
            self.line(&[(*style, line.trim_end())]);
        }
    }
}
