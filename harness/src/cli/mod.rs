//! Arguments in, reports and exit codes out. Each command has a file.

mod authoring;
mod doctor;
mod engine;
mod explain;
mod files;
mod import;
mod interrupt;
mod join;
mod output;
mod progress;
mod scenario;
mod script;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  replicheck new && replicheck scenario starter.toml
  replicheck diff before.pt after.pt
  replicheck inspect 'ckpt_rank*.pt'
  replicheck check --checkpoint '{out}/last.pt' --resume-args '--resume {checkpoint}' \\
      -- python train.py --out {out}

Exit status:
  0 every check passed    1 a check failed    2 bad input    3 cannot run here    4 inconclusive";

/// Tells whether multi-GPU training saves, loads and resumes exactly, and names the fault if not.
#[derive(Parser)]
#[command(name = "replicheck", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Scenario(scenario::Command),
    #[command(flatten)]
    Import(import::Command),
    #[command(flatten)]
    Files(files::Command),
    #[command(flatten)]
    Script(script::Command),
    #[command(flatten)]
    Join(join::Command),
    #[command(flatten)]
    Doctor(doctor::Command),
    #[command(flatten)]
    Explain(explain::Command),
    #[command(flatten)]
    Authoring(authoring::Command),
}

pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Scenario(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Files(command) => command.run(),
        Command::Script(command) => command.run(),
        Command::Join(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Authoring(command) => command.run(Arguments::command()),
    };
    outcome.unwrap_or_else(|error| output::fail(&error))
}
