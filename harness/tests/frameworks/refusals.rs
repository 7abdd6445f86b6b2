//! What is refused before any Python starts.

use libtest_mimic::Trial;

use crate::{assert_mentions, run, scenario, trial};

const ABSENT: [&str; 2] = ["--python", "no-such-python"];

pub fn trials() -> Vec<Trial> {
    vec![
        trial("what an engine cannot do is refused by name", settings),
        trial("flags that contradict each other are refused", flags),
        trial("a missing interpreter is status 3, with what to install", interpreter),
    ]
}

fn settings() {
    let gluon = "strategy=\"gluon\"";
    let cases: [(_, &[&str], _); 11] = [
        ("torch", &[gluon], "`strategy`"),
        ("torch", &["running_variance=\"biased\""], "`running_variance`"),
        ("torch", &["frozen=[\"*\"]"], "no parameter to train"),
        ("torch", &["gpus=65", "batch=130", "data.samples=130"], "`gpus` is 65"),
        ("mxnet", &[], "`strategy`"),
        ("mxnet", &[gluon, "running_variance=\"unbiased\""], "`running_variance`"),
        ("mxnet", &[gluon, "ema={}"], "`ema`"),
        ("mxnet", &[gluon, "grad_scaler={}"], "`grad_scaler`"),
        ("mxnet", &[gluon, "optimizer={type=\"rmsprop\"}"], "`rmsprop`"),
        ("mxnet", &[gluon, "optimizer.param_groups=[{params=\"*\"}]"], "`param_groups`"),
        ("mxnet", &[gluon, "scheduler={type=\"one_cycle\",total_steps=9}"], "`cycle_momentum`"),
    ];
    for (index, (engine, settings, name)) in cases.into_iter().enumerate() {
        let mut command = scenario("torch/small.toml");
        command.args([["--engine", "--against"][index % 2], engine]).args(ABSENT);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        assert_mentions(&run(&mut command, 2), &["engine cannot run the job `main`", name]);
    }
}

fn flags() {
    let cases: [(&[&str], _); 5] = [
        (&["--engine", "torch", "--against", "torch"], "leave out `--engine`"),
        (&["--engine", "mxnet", "--device", "cuda"], "CPU contexts"),
        (&["--engine", "torch", "--update"], "native engine"),
        (&["--torchrun", "--nnodes 2"], "goes with"),
        (&["--engine", "torch", "--torchrun", "--rdzv-id 'a"], "not closed"),
    ];
    for (flags, words) in cases {
        assert_mentions(&run(scenario("torch/small.toml").args(flags).args(ABSENT), 2), &[words]);
    }
}

fn interpreter() {
    let report = run(scenario("mxnet").args(["--engine", "mxnet"]).args(ABSENT), 3);
    assert_mentions(&report, &["no-such-python", "pip install mxnet"]);
}
