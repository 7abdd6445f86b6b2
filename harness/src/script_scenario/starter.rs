//! A scenario to start from, around a user's command.

use toml::Value;

use super::command::Words;
use super::template::{KEYS, RESERVED};
use crate::{Error, Result};

/// The text of a scenario for `command`. What needs more than the command is in comments.
pub fn starter(command: &str) -> Result<String> {
    let words = Words::of_command(command).map_err(Error::input)?;
    let unless = |is_used: bool| if is_used { "" } else { "# " };
    let (seed, gpus) = (unless(words.mentions("seed")), unless(words.mentions("gpus")));
    let is_own = |name: &&str| !RESERVED.contains(name) && !KEYS.contains(name);
    let own = words.placeholders().into_iter().filter(is_own);
    let own: String =
        own.map(|name| format!("# {name} = …  # give {{{name}}} its value\n")).collect();
    let command = Value::from(command);
    Ok(format!(
        r#"# Running this scenario runs the command below, in this file's folder, with no shell.
# `replicheck scenario FILE --update` writes its snapshot. Commit both, and CI then fails at the
# step where the training has changed.

description = "The training is sound, and has not changed"
{seed}seed = 0  # the value of {{seed}}

sequence = [
  {{ do = "check" }},
  # {{ do = "compare", vary = {{ gpus = [1, 2] }}, expect = "close" }},
]

[script]
# {{out}} is a new folder for each run. A key here, such as `lr = 0.1`, gives {{lr}} its value.
command = {command}
steps = 20
{gpus}gpus = 2  # the value of {{gpus}}
{own}
# With these, `check` also interrupts and resumes the command. It must mention {{out}}.
# checkpoint = "{{out}}/last.pt"
# resume_args = "--resume {{checkpoint}}"
"#
    ))
}
