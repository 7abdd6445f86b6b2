//! Scripts with planted faults, and the verdicts that `cases.toml` gives them.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::process::Command;

use libtest_mimic::Trial;
use serde::Deserialize;
use serde_json::Value;

use crate::{all_text, fork_server, program, resume, with_python};

pub const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/resume/scripts");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    checkpoint: String,
    #[serde(default)]
    resumes_by_itself: bool,
    /// A package besides PyTorch. Its cases are left to the nightly workflow.
    needs: Option<String>,
    cases: Vec<Case>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    /// `check`, `compare`, or by default `resume`.
    command: Option<String>,
    /// Whether to leave out `--checkpoint` and `--resume-args`.
    no_checkpoint: bool,
    /// Text that one of the finding's sources holds.
    source: Option<String>,
    /// All of them.
    sources: Option<Vec<String>>,
    variants: String,
    flags: String,
    /// How many torchrun starts: a number, or a placeholder.
    ranks: Option<toml::Value>,
    exit: i32,
    /// The step of the first difference.
    step: Option<u64>,
    /// It starts many processes, so it runs only with `--ignored`. `.ci/run` does that last.
    is_slow: bool,
    causes: Vec<String>,
    /// Text that the report holds.
    says: Vec<String>,
    /// Whether to start Python afresh, so that the probe is there before PyTorch is imported.
    real_interpreter: bool,
    /// Whether a shell starts it, and hides its exit status.
    in_shell: bool,
}

impl Case {
    fn ranks(&self) -> Option<String> {
        self.ranks.as_ref().map(|ranks| ranks.as_str().map_or(ranks.to_string(), String::from))
    }
}

pub fn trials() -> Vec<Trial> {
    let scripts: toml::Table = include_str!("cases.toml").parse().unwrap();
    let mut trials = vec![with_python("the probe changes no result", same_result)];
    for (file, script) in scripts {
        let script: &Script = Box::leak(Box::new(script.try_into().unwrap()));
        for case in &script.cases {
            let ranks = case.ranks().map(|ranks| format!("on {ranks}")).unwrap_or_default();
            let command = case.command.as_deref().unwrap_or_default();
            let shell = if case.in_shell { "in a shell" } else { "" };
            let name = format!("{command} {file} {} {} {ranks} {shell}", case.variants, case.flags);
            let (name, file) =
                (name.split_whitespace().collect::<Vec<_>>().join(" "), file.clone());
            let trial = with_python(name, move |python| run(python, &file, script, case));
            trials.push(trial.with_ignored_flag(script.needs.is_some() || case.is_slow));
        }
    }
    trials
}

fn same_result(python: &OsStr) {
    let (folder, script) = (tempfile::tempdir().unwrap(), format!("{SCRIPTS}/flat.py"));
    let succeeds = |command: &mut Command| {
        let output = command.current_dir(&folder).env("OMP_NUM_THREADS", "1").output().unwrap();
        assert!(output.status.success(), "{}", all_text(&output));
    };
    succeeds(Command::new(python).args([&script, "."]));
    let flags = ["--keep", "runs", "--checkpoint", "{out}/step*.pt", "--"];
    succeeds(resume(folder.path()).args(flags).arg(python).args([&script, "{out}"]));
    for run in ["runs/straight/step24.pt", "runs/resumed-2/step24.pt"] {
        let words = ["diff", "--except", "saved_at", "step24.pt", run];
        succeeds(Command::new(env!("CARGO_BIN_EXE_replicheck")).args(words));
    }
}

fn run(python: &OsStr, file: &str, script: &Script, case: &Case) {
    let python = if case.real_interpreter { python } else { fork_server::stand_in(python) };
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(case.command.as_deref().unwrap_or("resume"), folder.path());
    command.envs(fork_server::ENVIRONMENT).env("HF_HUB_OFFLINE", "1");
    command.env("GLOO_SOCKET_IFNAME", fork_server::LOOPBACK);
    command.arg("--json").args(case.flags.split_whitespace());
    let has_checkpoint = !case.no_checkpoint && case.command.as_deref() != Some("compare");
    if has_checkpoint {
        command.args(["--checkpoint", &script.checkpoint]);
    }
    if has_checkpoint && !script.resumes_by_itself {
        command.args(["--resume-args", "--resume {checkpoint}"]);
    }
    let shell = if case.in_shell { &["sh", "-c", r#""$@"; true"#, "sh"][..] } else { &[] };
    command.arg("--").args(shell).arg(python);
    if let Some(ranks) = case.ranks() {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let launcher = format!(
            "-m torch.distributed.run --master-addr 127.0.0.1 --master-port {port} \
             --monitor-interval 0.02 --nproc-per-node {ranks}"
        );
        command.args(launcher.split(' '));
    }
    command.args([&format!("{SCRIPTS}/{file}.py"), "{out}"]).args(case.variants.split_whitespace());

    let output = command.output().unwrap();
    let text = all_text(&output);
    let report: Value = serde_json::from_slice(&output.stdout).expect(&text);
    let brief = ["verdict", "evidence", "effects", "notes", "warnings", "error"]
        .map(|key| report[key].to_string())
        .join("\n");
    println!("{brief}");
    assert_eq!(output.status.code(), Some(case.exit));
    if !(2..=3).contains(&case.exit) || !case.causes.is_empty() {
        assert_eq!(report["causes"], Value::from(case.causes.clone()));
        assert!(!text.contains("The probe could not"));
    }
    if let Some(step) = case.step {
        assert_eq!(report["first"]["step"], step);
    }
    if let Some(sources) = &case.sources {
        assert_eq!(report["sources"], Value::from(sources.clone()));
    }
    if let Some(source) = &case.source {
        assert!(report["sources"].to_string().contains(source), "{}", report["sources"]);
    }
    for words in &case.says {
        assert!(text.contains(words), "the report does not say {words:?}");
    }
}
