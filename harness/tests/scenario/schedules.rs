//! Parameter groups and the schedules that set them: through saves and loads, and when they are wrong.

use crate::support::*;

const GROUPS: &str = "{ type = 'adamw', lr = 0.01, param_groups = [{ params = 'fc2.*', lr = 0.05 }, { params = ['*.bias', 'bn.*'], weight_decay = 0 }] }";
const ONE_CYCLE: &str = "{ type = 'one_cycle', total_steps = 9 }";
const WARMUP: &str = "{ type = 'warmup_cosine', warmup_steps = 2, total_steps = 9 }";

fn run_with(entries: &[&str], optimizer: &str, scheduler: &str) -> Outcome {
    let settings = format!("--set \"optimizer={optimizer}\" --set \"scheduler={scheduler}\"");
    Folder::with(&small(entries, "")).run(&format!("scenario a.toml {settings}"))
}

#[test]
fn a_run_resumes_exactly_after_any_step() {
    for scheduler in [ONE_CYCLE, WARMUP] {
        run_with(&["do = 'sweep', steps = 9"], GROUPS, scheduler).passes();
    }
}

#[test]
fn each_part_of_a_schedule_that_is_lost_is_named() {
    for (scheduler, lost) in [
        (ONE_CYCLE, "scheduler.last_epoch"),
        (ONE_CYCLE, "scheduler.momentum"),
        (ONE_CYCLE, "scheduler.lr.2"),
        (WARMUP, "scheduler.last_epoch"),
        (WARMUP, "scheduler.lr.1"),
        ("{ type = 'step', step_size = 2 }", "scheduler.lr.1"),
    ] {
        let entries = [
            "do = 'train', steps = 4",
            &format!("do = 'save', to = 'file', omit = '{lost}'"),
            "do = 'load', job = 'resumed', from = 'file'",
            "do = 'train', steps = 3",
            "do = 'train', job = 'resumed', steps = 3",
            "do = 'compare', job = 'resumed', with = 'main', only = 'model.fc*'",
        ];
        let outcome = run_with(&entries, GROUPS, scheduler);
        outcome.ends(1, &["cause scheduler-not-restored", lost]);
        assert_eq!(outcome.text.matches("  cause  ").count(), 1, "{}", outcome.text);
    }
}

#[test]
fn a_parameter_belongs_to_the_first_group_that_matches_it() {
    let groups = "{ param_groups = [{ params = 'fc2.bias', lr = 0.5 }, { params = '*', lr = 0 }] }";
    let entries = [
        "do = 'save', to = 'start'",
        "do = 'train'",
        "do = 'assert', tensor = 'scheduler.lr', values = 0.5",
        "do = 'compare', with = 'start', only = 'model.fc*', except = '*.fc2.bias'",
        "do = 'compare', with = 'start', only = '*.fc2.bias', expect = 'different'",
    ];
    run_with(&entries, groups, "false").passes();
}

#[test]
fn settings_that_would_have_no_effect_or_no_meaning_are_refused() {
    let refused = |optimizer: &str, scheduler: &str, words| {
        run_with(&["do = 'train'"], optimizer, scheduler).ends(2, &[words]);
    };
    for (groups, words) in [
        ("{ params = ['fc1.*', 'fc3.*'] }", "`fc3.*` in `params` matches no tensor"),
        ("{ params = 'bn.running_mean' }", "matches no tensor"),
        ("{ params = 'fc*' }, { params = 'fc1.*' }", "no earlier group has taken"),
        ("{ params = [] }", "`params` must match a parameter"),
        ("{ params = '*', lr = -1 }", "`lr` must be a finite number"),
        ("{ params = '*', momentum = 0.9 }", "there is no key `momentum`"),
    ] {
        refused(&format!("{{ param_groups = [{groups}] }}"), "false", words);
    }
    for (keys, words) in [
        ("'one_cycle'", "`total_steps` is missing"),
        ("'one_cycle', total_steps = 9, max_lr = 1", "`max_lr`, which replaces it"),
        ("'one_cycle', total_steps = 4, pct_start = 0.25", "a phase of no length"),
        ("'one_cycle', total_steps = 9, max_momentum = 1", "`max_momentum` must be 0 or more"),
        ("'one_cycle', total_steps = 9, div_factor = 0", "`div_factor` must be above 0"),
        ("'warmup_cosine', warmup_steps = 3, total_steps = 3", "below `total_steps`"),
    ] {
        refused(GROUPS, &format!("{{ type = {keys} }}"), words);
    }
}
