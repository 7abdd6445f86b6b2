//! `diff`, `inspect` and `convert`.

use std::path::PathBuf;
use std::process::ExitCode;

use replicheck::files::{self, Converted, DiffOptions, InspectOptions};
use replicheck::report::{Report, printable};
use serde_json::json;

use super::output::{self, Output};
use super::progress::Bar;

const CHECKPOINTS: &str = "A checkpoint is a file, a folder, or a quoted pattern such as \
    'ckpt_rank*.pt', whose files are the replicas in numeric order. These formats are read, and recognised \
    by their content: torch.save, torch.distributed.checkpoint, safetensors, .npy, .npz, MXNet's \
    .params and plain pickles. No code in a file is ever run.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compare two checkpoints, and explain any difference
    #[command(after_help = CHECKPOINTS)]
    Diff(Diff),
    /// Show what a checkpoint holds and lacks, and whether it has a fault
    #[command(after_help = CHECKPOINTS)]
    Inspect {
        checkpoint: PathBuf,
        /// List the leaves that match; `*` is any text. All are still checked. May be repeated
        #[arg(long, value_name = "PATTERN")]
        only: Vec<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Write a checkpoint's tensors and arrays as one safetensors file
    #[command(after_help = CHECKPOINTS)]
    Convert {
        checkpoint: PathBuf,
        #[arg(value_name = "OUT.safetensors")]
        out: PathBuf,
        /// Print one JSON object, and nothing else, on standard output
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct Diff {
    /// The first checkpoint, whose names the report uses
    a: PathBuf,
    /// The second checkpoint
    b: PathBuf,

    /// Compare only names that match; `*` is any text. May be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,

    /// Leave out names that match. May be repeated
    #[arg(long, value_name = "PATTERN")]
    except: Vec<String>,

    /// Pair A's names with B's, as in 'layer*.conv.*=stages.*.convolution.*'. May be repeated
    #[arg(long, value_name = "OLD=NEW")]
    rename: Vec<String>,

    /// Accept differences up to this fraction of each tensor's largest magnitude
    #[arg(long, allow_hyphen_values = true)]
    rtol: Option<f64>,

    /// Accept differences up to this absolute value, on top of --rtol
    #[arg(long, allow_hyphen_values = true)]
    atol: Option<f64>,

    /// Ignore names: look for each array of B, or each of its rows, among A's tensors by its bits
    #[arg(long)]
    by_content: bool,

    #[command(flatten)]
    output: Output,
}

impl Command {
    pub fn run(self) -> replicheck::Result<ExitCode> {
        // Each bar is dropped, and so cleared, before the report is shown.
        Ok(match self {
            Self::Diff(Diff { a, b, only, except, rename, rtol, atol, by_content, output }) => {
                let mut options = DiffOptions::default();
                (options.only, options.except, options.rename) = (only, except, rename);
                (options.rtol, options.atol, options.by_content) = (rtol, atol, by_content);
                let outcome = files::diff(a, b, &options, &Bar::bytes());
                output.emit(outcome)
            }
            Self::Inspect { checkpoint, only, output } => {
                let mut options = InspectOptions::default();
                options.only = only;
                let outcome = files::inspect_with(checkpoint, &options, &Bar::bytes());
                output.emit(outcome)
            }
            Self::Convert { checkpoint, out, json } => {
                let outcome = files::convert(checkpoint, &out, &Bar::bytes());
                if let (Err(error), true) = (&outcome, json) {
                    output::print(&Report::from(error.clone()).to_json());
                }
                output::print(&summary(&outcome?, &out.to_string_lossy(), json))
                    .unwrap_or(ExitCode::SUCCESS)
            }
        })
    }
}

fn summary(Converted { tensors, values, notes, .. }: &Converted, path: &str, json: bool) -> String {
    if json {
        let fields = json!({"format": 1, "passed": true, "path": path, "tensors": tensors, "values": values, "notes": notes});
        return format!("{fields:#}\n");
    }
    let counted =
        |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut text = format!("Wrote {} to {path}", counted(*tensors, "tensor"));
    if *values > 0 {
        text += &format!(", and {} to its metadata", counted(*values, "other value"));
    }
    printable(&notes.iter().fold(text + ".\n", |text, note| format!("{text}note: {note}\n")))
}
