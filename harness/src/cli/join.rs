//! `join`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::interrupt::clear_up_on_interrupt;
use super::output;
use super::progress::Bar;
use super::script::duration;

const EXAMPLE: &str = "\
It runs whatever command your replicheck starts with `--shared DIR`, and shows each one first.
With srun, which starts the command on every machine by itself, it is not needed.

Example, on the first machine and on each of the others:
  replicheck check --shared /nfs/job -- torchrun --nnodes 2 --nproc-per-node 8 \\
      --rdzv-backend c10d --rdzv-endpoint FIRST_MACHINE train.py
  replicheck join /nfs/job";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take part in the runs of a check that another machine makes
    #[command(after_help = EXAMPLE)]
    Join {
        /// The folder that the other machine has as --shared
        #[arg(value_name = "DIR")]
        shared: PathBuf,

        /// End when no run has begun for this long: seconds, or a number with s, m or h
        #[arg(long, value_name = "TIME", value_parser = duration, default_value = "5m")]
        wait: Duration,
    },
}

impl Command {
    pub fn run(self) -> replicheck::Result<ExitCode> {
        let Self::Join { shared, wait } = self;
        clear_up_on_interrupt();
        let runs = replicheck::check::join(&shared, wait, &Bar::hidden())?;
        Ok(output::print(&format!("Runs joined: {runs}\n")).unwrap_or(ExitCode::SUCCESS))
    }
}
