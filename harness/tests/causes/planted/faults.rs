//! The faults that are planted, and what each must be called.

use super::trial::{SCALER, Trial};

pub struct Fault {
    pub name: &'static str,
    pub causes: &'static [&'static str],
    /// What it spoils or sets. Faults that share a word would hide or undo each other.
    pub claims: &'static [&'static str],
    pub plant: fn(&mut Trial),
}

/// A fault that no other may join.
const ALONE: &[&str] = &["all"];

impl Fault {
    pub fn goes_with(&self, other: &Self) -> bool {
        self.name != other.name
            && ![self.claims, other.claims].contains(&ALONE)
            && self.claims.iter().all(|claim| !other.claims.contains(claim))
    }
}

fn saved_from(trial: &mut Trial, replicas: &str) {
    trial.keep_statistics_apart();
    // The averaged copy would be replica 0's, which is a fault of its own.
    trial.training.remove("ema");
    let keys = if replicas == "'mixed'" || trial.random.one_in(2) {
        &mut trial.save
    } else {
        &mut trial.load
    };
    keys.insert("replicas", replicas.into());
}

fn synced(trial: &mut Trial, how: &str) {
    trial.keep_statistics_apart();
    trial.edits.push(format!("sync_buffers restored how = '{how}'"));
}

fn among_replicas(trial: &mut Trial) {
    trial.training.remove("rng_per_replica");
    trial.comparison = "with = 'replicas'".into();
}

fn step_on(trial: &mut Trial) {
    trial.after = trial.after.max(1);
}

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "optimizer left out",
        causes: &["optimizer-not-restored"],
        claims: &["optimizer"],
        plant: |trial| trial.omitted.push("optimizer.*"),
    },
    Fault {
        name: "scheduler left out",
        causes: &["scheduler-not-restored"],
        claims: &[],
        plant: |trial| trial.omitted.push("scheduler.*"),
    },
    Fault {
        name: "scaler left out",
        causes: &["scaler-not-restored"],
        claims: &["scaler"],
        plant: |trial| {
            trial.set("grad_scaler", SCALER);
            trial.omitted.push("scaler.*");
        },
    },
    Fault {
        name: "EMA left out",
        causes: &["ema-not-restored"],
        claims: &["ema"],
        plant: |trial| {
            trial.set("ema", "{ decay = 0.8 }");
            trial.omitted.push("ema.*");
        },
    },
    Fault {
        name: "generator left out",
        causes: &["rng-not-restored"],
        claims: &["rng", "forward"],
        plant: |trial| {
            trial.dropout = true;
            trial.omitted.push("rng.*");
        },
    },
    Fault {
        name: "data position left out",
        causes: &["data-position-not-restored"],
        claims: &["batch"],
        plant: |trial| trial.omitted.push("data.*"),
    },
    Fault {
        name: "statistics left out",
        causes: &["statistics-not-restored"],
        claims: &["statistics"],
        plant: |trial| {
            trial.omitted.push(trial.random.pick(&["model.*.running_*", "model.bn2.running_var"]))
        },
    },
    Fault {
        name: "weights left out",
        causes: &["weights-not-restored"],
        claims: &["weights", "statistics"],
        plant: |trial| {
            trial.omitted.push(trial.random.pick(&["model.*", "model.fc.*", "model.bn1.*"]))
        },
    },
    Fault {
        name: "prefix under a lenient load",
        causes: &["key-prefix", "weights-not-restored"],
        claims: &["weights", "statistics", "names", "type"],
        plant: |trial| {
            trial.save.insert(
                "prefix",
                trial.random.pick(&["'module.'", "'_orig_mod.module.'", "'model.'"]).into(),
            );
            trial.load.insert("strict", "false".into());
        },
    },
    Fault {
        name: "saved in half precision",
        causes: &["precision-lost"],
        claims: &["type"],
        plant: |trial| {
            _ = trial.save.insert("dtype", trial.random.pick(&["'f16'", "'bf16'"]).into())
        },
    },
    Fault {
        name: "layers swapped",
        causes: &["permuted"],
        claims: &["names", "statistics", "weights"],
        plant: |trial| {
            let end = trial.random.pick(&["", "running"]);
            trial.load.insert(
                "rename",
                format!("{{ 'bn1.{end}' = 'bn2.{end}', 'bn2.{end}' = 'bn1.{end}' }}"),
            );
        },
    },
    Fault {
        name: "optimizer state by position",
        causes: &["permuted"],
        claims: &["optimizer", "names"],
        plant: |trial| {
            trial.set("parameter_order", "['bn1.*', 'bn2.*']");
            trial.restored.insert("parameter_order", "['bn2.*', 'bn1.*']".into());
            trial.load.insert("match_optimizer", "'position'".into());
        },
    },
    Fault {
        name: "first replica saved",
        causes: &["one-replica-kept"],
        claims: &["statistics", "layout", "ema", "step"],
        plant: |trial| saved_from(trial, "'first'"),
    },
    Fault {
        name: "mean of replicas saved",
        causes: &["replicas-averaged"],
        claims: &["statistics", "layout", "ema", "step", "weights"],
        plant: |trial| saved_from(trial, "'mean'"),
    },
    Fault {
        name: "replicas mixed in the save",
        causes: &["replicas-mixed"],
        claims: &["statistics", "layout", "ema", "step"],
        plant: |trial| saved_from(trial, "'mixed'"),
    },
    Fault {
        name: "one replica's stream saved",
        causes: &["one-replica-kept"],
        claims: &["rng", "layout", "forward"],
        plant: |trial| {
            trial.distribute(true);
            trial.set("rng_per_replica", "true");
            trial.save.insert("replicas", "'first'".into());
        },
    },
    Fault {
        name: "buffers broadcast on one side",
        causes: &["one-replica-kept"],
        claims: &["statistics", "layout", "step"],
        plant: |trial| synced(trial, "broadcast"),
    },
    Fault {
        name: "buffers averaged on one side",
        causes: &["replicas-averaged"],
        claims: &["statistics", "layout", "step"],
        plant: |trial| {
            let how = trial.random.pick(&["mean", "pooled"]);
            synced(trial, how);
        },
    },
    Fault {
        name: "loaded on one replica",
        causes: &["weights-not-restored"],
        claims: ALONE,
        plant: |trial| {
            let synced = trial.random.one_in(2);
            trial.distribute(synced);
            trial.load.insert("on", format!("[{}]", trial.random.between(0, trial.gpus - 1)));
        },
    },
    Fault {
        name: "value poisoned",
        causes: &["non-finite"],
        claims: &["statistics"],
        plant: |trial| {
            let value = trial.random.pick(&["nan", "inf", "-1000.0"]);
            trial.edits.push(format!(
                "perturb restored tensor = 'model.bn1.running_var', index = 1, value = {value}"
            ));
        },
    },
    Fault {
        name: "weight moved by some ULP",
        causes: &["rounding"],
        claims: &["weights", "type"],
        plant: |trial| {
            let ulps = trial.random.between(8, 64);
            trial.edits.push(format!(
                "perturb restored tensor = 'model.fc.weight', index = 1, ulps = {ulps}"
            ));
        },
    },
    Fault {
        name: "overflow in one step",
        causes: &["non-finite"],
        claims: &["weights", "type", "scaler", "step"],
        plant: |trial| {
            step_on(trial);
            trial.first_step = "overflow_on = 0".into();
        },
    },
    Fault {
        name: "resumed without SyncBatchNorm",
        causes: &["local-batch-statistics"],
        claims: &["layout", "step"],
        plant: |trial| {
            trial.distribute(true);
            step_on(trial);
            trial.restored.insert("sync_batch_norm", "false".into());
        },
    },
    Fault {
        name: "resumed on an uneven split",
        causes: &["loss-weighting"],
        claims: &["layout", "step"],
        plant: |trial| {
            trial.distribute(true);
            step_on(trial);
            // Streams of their own would make the masks depend on the split too.
            trial.training.remove("rng_per_replica");
            let mut split = vec![trial.part; trial.gpus];
            (split[0], split[1]) = (trial.part + 2, trial.part - 2);
            trial.restored.insert("split", format!("{split:?}"));
        },
    },
    Fault {
        name: "resumed with the other variance",
        causes: &["statistics-differ"],
        claims: &["statistics", "weights", "type", "forward", "batch", "layout", "step"],
        plant: |trial| {
            step_on(trial);
            trial.set("running_variance", "'unbiased'");
            trial.restored.insert("running_variance", "'biased'".into());
        },
    },
    Fault {
        name: "evaluation padded",
        causes: &["padded-evaluation"],
        claims: &["layout", "statistics"],
        plant: |trial| {
            trial.distribute(true);
            trial.closing = vec!["eval original".into(), "eval restored shard = true".into()];
            trial.comparison += ", only = ['*'], except = ['grad.*']";
        },
    },
    Fault {
        name: "gradients never averaged",
        causes: &["replica-weights-differ"],
        claims: ALONE,
        plant: |trial| {
            let synced = trial.random.one_in(2);
            trial.distribute(synced);
            trial.set("sync_gradients", "false");
            among_replicas(trial);
        },
    },
    Fault {
        name: "replicas started apart",
        causes: &["replica-weights-differ"],
        claims: ALONE,
        plant: |trial| {
            trial.distribute(false);
            trial.set("seed_per_replica", "true");
            trial.set("init_sync", "false");
            among_replicas(trial);
        },
    },
    Fault {
        name: "plain BatchNorm on several GPUs",
        causes: &["replica-statistics-differ"],
        claims: ALONE,
        plant: |trial| {
            trial.keep_statistics_apart();
            among_replicas(trial);
        },
    },
    Fault {
        name: "first replica saved, and healed by DDP's broadcast",
        causes: &[],
        claims: &["layout", "rng"],
        plant: |trial| {
            trial.distribute(false);
            step_on(trial);
            trial.set("broadcast_buffers", "true");
            trial.training.remove("rng_per_replica");
            trial.save.insert("replicas", "'first'".into());
        },
    },
];
