//! Where results and errors go.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use replicheck::diagnose::Cause;
use replicheck::report::{self, Report, exit_status};
use replicheck::{Error, Result};

/// The flags of every checking command.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Report this cause without failing. Anything else still fails. May be repeated
    #[arg(long, value_name = "CAUSE", value_delimiter = ',', value_parser = allowed_cause)]
    allow: Vec<Cause>,

    /// Print one JSON object, and nothing else, on standard output
    #[arg(long)]
    json: bool,

    /// Write that object to a file
    #[arg(long, value_name = "FILE", value_parser = output_path(report::check_json_path))]
    json_file: Option<PathBuf>,

    /// Write a self-contained page
    #[arg(long, value_name = "FILE", value_parser = output_path(report::check_html_path))]
    html: Option<PathBuf>,

    /// Write JUnit XML, for CI
    #[arg(long, value_name = "FILE", value_parser = output_path(report::check_junit_path))]
    junit: Option<PathBuf>,

    /// Write a summary in Markdown, for a CI job's page or a pull request
    #[arg(long, value_name = "FILE", value_parser = output_path(report::check_markdown_path))]
    markdown: Option<PathBuf>,

    /// Show everything: each check that passed, and each tensor that differs
    #[arg(short, long)]
    verbose: bool,
}

/// Refuses a file before any work is done. In `--html rank*.pt`, it is a checkpoint.
fn output_path(check: fn(&Path) -> Result<()>) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| check(&path).map(|()| path))
}

fn allowed_cause(id: &str) -> std::result::Result<Cause, String> {
    let cause: Cause = id.parse().map_err(|error: Error| error.to_string())?;
    if cause.id() == "unexplained" {
        return Err("an unexplained difference can be any fault, so it cannot be allowed".into());
    }
    Ok(cause)
}

impl Output {
    /// Whether to collect the charts for an HTML page.
    pub fn wants_page(&self) -> bool {
        self.html.is_some()
    }

    /// Whether standard output is for a program.
    pub fn wants_json(&self) -> bool {
        self.json
    }

    /// Shows a command's outcome in every form asked for, and gives its exit code.
    pub fn emit(&self, outcome: Result<Report>) -> ExitCode {
        let failure = outcome.as_ref().err().map(fail);
        let report = outcome.unwrap_or_else(Report::from).allow(self.allow.clone());
        let text = match failure {
            _ if self.json => report.to_json(),
            Some(_) => String::new(),
            None => report.to_terminal(self.verbose, width()),
        };
        // If one file cannot be written, the other forms still are.
        let html = self.html.iter().map(|path| report.write_html(path));
        let junit = self.junit.iter().map(|path| report.write_junit(path));
        let markdown = self.markdown.iter().map(|path| report.write_markdown(path));
        let json = self.json_file.iter().map(|path| report.write_json(path));
        let written = html.chain(junit).chain(markdown).chain(json);
        let unwritten: Vec<Error> = written.filter_map(Result::err).collect();
        let unprinted = print(&text);
        let unwritten = unwritten.iter().map(fail).reduce(|first, _| first);
        unprinted.or(unwritten).unwrap_or(report.exit_status().into())
    }
}

/// The terminal's width, up to a length that is easy to read.
pub fn width() -> usize {
    console::Term::stdout().size_checked().map_or(100, |(_, columns)| usize::from(columns).min(110))
}

/// Writes to standard output, in colour where that is wanted. Gives an exit code if it cannot.
pub fn print(text: &str) -> Option<ExitCode> {
    let mut out = anstream::stdout().lock();
    // It is no failure if the reader stops early, as `head` does.
    let error = out.write_all(text.as_bytes()).and_then(|()| out.flush()).err();
    let error = error.filter(|error| error.kind() != io::ErrorKind::BrokenPipe)?;
    let _ = writeln!(io::stderr(), "error: standard output cannot be written: {error}");
    Some(exit_status::BAD_INPUT.into())
}

/// Shows an error, and gives its exit code.
pub fn fail(error: &Error) -> ExitCode {
    let report = Report::from(error.clone());
    let _ = anstream::stderr().write_all(report.to_terminal(false, width()).as_bytes());
    report.exit_status().into()
}
