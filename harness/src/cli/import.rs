//! `import`.

use std::path::PathBuf;
use std::process::ExitCode;

use replicheck::import::{ImportOptions, import};

use super::interrupt;
use super::output::Output;
use super::progress::Bar;

const EXAMPLE: &str = "\
Example:
  # models.py
  def make():
      return torchvision.models.resnet18(), torch.randn(8, 3, 64, 64)

  replicheck import models.py:make --to resnet && replicheck scenario resnet/scenario.toml";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Turn a PyTorch module into a scenario, which then needs no Python
    #[command(after_help = EXAMPLE)]
    Import {
        /// A function that returns (module, batch), as models.py:make or package.module:make
        #[arg(value_name = "FILE:FUNCTION")]
        entry: String,

        /// The folder for the graph, the weights, the batch and a scenario
        #[arg(long, value_name = "DIR")]
        to: PathBuf,

        /// The interpreter that has PyTorch and the model's packages [default: that of the wheel's environment, or python3]
        #[arg(long, value_name = "PATH")]
        python: Option<PathBuf>,

        #[command(flatten)]
        output: Output,
    },
}

impl Command {
    pub fn run(self) -> replicheck::Result<ExitCode> {
        let Self::Import { entry, to, python, output } = self;
        interrupt::clear_up_on_interrupt();
        let mut options = ImportOptions::default();
        options.python = python;
        let outcome = import(&entry, &to, &options, &Bar::stages());
        Ok(output.emit(outcome))
    }
}
