//! A random model and way of training, saved, restored and compared.

use std::collections::BTreeMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::support::sequence;

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.0.next_u32() as usize % (high - low + 1)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.between(1, odds) == 1
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.between(0, items.len() - 1)]
    }
}

pub type Keys = BTreeMap<&'static str, String>;

pub const SCALER: &str = "{ init_scale = 64.0, growth_interval = 1 }";

pub struct Trial {
    pub random: Random,
    pub gpus: usize,
    pub strategy: &'static str,
    /// Samples for each replica.
    pub part: usize,
    pub dropout: bool,
    /// Steps before the save, and after the load.
    pub before: usize,
    pub after: usize,
    pub training: Keys,
    /// The settings of the restored job alone.
    pub restored: Keys,
    pub save: Keys,
    pub load: Keys,
    pub omitted: Vec<&'static str>,
    /// Entries that follow the load, and the training.
    pub edits: Vec<String>,
    pub closing: Vec<String>,
    /// The keys of the restored job's first step.
    pub first_step: String,
    pub comparison: String,
}

impl Trial {
    pub fn new(mut random: Random) -> Self {
        let optimizer = random.pick(&[
            "type = 'sgd', lr = 0.05, momentum = 0.9",
            "type = 'sgd', lr = 0.02, momentum = 0.8, nesterov = true, weight_decay = 0.01",
            "type = 'rmsprop', lr = 0.003",
            "type = 'rmsprop', lr = 0.003, centered = true, momentum = 0.5",
            "type = 'adam', lr = 0.01",
            "type = 'adam', lr = 0.01, amsgrad = true",
            "type = 'adamw', lr = 0.01",
            "type = 'adamax', lr = 0.01",
        ]);
        let mut training = Keys::from([("optimizer", format!("{{ {optimizer} }}"))]);
        for (key, odds, value) in [
            ("scheduler", 4, "{ type = 'cosine', t_max = 12 }"),
            ("scheduler", 4, "{ type = 'step', step_size = 2, gamma = 0.5 }"),
            ("ema", 2, "{ decay = 0.8 }"),
            ("grad_scaler", 3, SCALER),
            ("shuffle", 2, "true"),
            ("accumulate", 4, "2"),
            ("clip_grad_norm", 5, "0.5"),
            ("autocast", 6, "'bf16'"),
            ("rng_per_replica", 5, "true"),
            ("sync_batch_norm", 3, "true"),
            ("broadcast_buffers", 2, "false"),
        ] {
            training.extend(random.one_in(odds).then(|| (key, value.into())));
        }
        Self {
            gpus: random.between(1, 8),
            strategy: random.pick(&["ddp", "ddp", "data_parallel", "gluon"]),
            part: random.between(3, 4),
            dropout: random.one_in(2),
            before: random.between(2, 4),
            after: random.between(0, 3),
            random,
            training,
            restored: Keys::new(),
            save: Keys::new(),
            load: Keys::new(),
            omitted: Vec::new(),
            edits: Vec::new(),
            closing: Vec::new(),
            first_step: String::new(),
            comparison: "with = 'original'".into(),
        }
    }

    pub fn set(&mut self, key: &'static str, value: &str) {
        self.training.insert(key, value.into());
    }

    /// DDP on several GPUs.
    pub fn distribute(&mut self, sync_batch_norm: bool) {
        self.strategy = "ddp";
        self.gpus = if self.gpus < 2 { self.random.between(2, 8) } else { self.gpus };
        self.set("sync_batch_norm", &sync_batch_norm.to_string());
    }

    /// Each replica keeps statistics of its own, and nothing else.
    pub fn keep_statistics_apart(&mut self) {
        let gluon = self.strategy == "gluon";
        self.distribute(false);
        self.set("broadcast_buffers", "false");
        self.training.remove("rng_per_replica");
        if gluon {
            // A new Trainer's first step would make them one again.
            (self.strategy, self.after) = ("gluon", 0);
        }
    }

    /// Layers with two BatchNorms of one width, `bn1` and `bn2`, and a head, `fc`.
    fn model(&mut self) -> String {
        let random = &mut self.random;
        let (width, images) = (random.between(3, 6), random.one_in(2));
        let weighted = |random: &mut Random| {
            let keys = format!(
                "out = {width}, bias = {}, weight_norm = {}",
                random.one_in(2),
                random.one_in(5)
            );
            let kind = if images { "'conv2d', kernel = 3, padding = 1" } else { "'linear'" };
            format!("{{ type = {kind}, {keys} }}")
        };
        let activation = |random: &mut Random| {
            format!("{{ type = '{}' }}", random.pick(&["relu", "silu", "sigmoid"]))
        };
        let norm = |name: &str| format!("{{ name = '{name}', type = 'batch_norm' }}");
        let mut layers = vec![weighted(random), norm("bn1"), activation(random)];
        layers.extend(self.dropout.then(|| "{ type = 'dropout', p = 0.2 }".into()));
        let second = [weighted(random), norm("bn2"), activation(random)].join(", ");
        layers.push(if random.one_in(3) {
            format!("{{ type = 'residual', body = [{second}] }}")
        } else {
            second
        });
        if images {
            layers
                .extend(random.one_in(3).then(|| "{ type = 'squeeze_excite', hidden = 2 }".into()));
            layers.extend(random.one_in(3).then(|| "{ type = 'max_pool', kernel = 2 }".into()));
            layers.push(format!("{{ type = '{}' }}", random.pick(&["global_avg_pool", "flatten"])));
        }
        layers.push(format!("{{ name = 'fc', type = 'linear', out = {} }}", random.between(2, 5)));
        let input = if images { "[2, 4, 4]" } else { "[5]" };
        format!("model = {{ input = {input}, layers = [\n  {}\n] }}", layers.join(",\n  "))
    }

    pub fn into_toml(mut self) -> String {
        let joined = |keys: &Keys| {
            keys.iter().map(|(key, value)| format!(", {key} = {value}")).collect::<String>()
        };
        if !self.omitted.is_empty() {
            // What a checkpoint lacks is as lost as what a load leaves out.
            let keys = if self.random.one_in(2) || self.omitted.concat().contains("model") {
                &mut self.load
            } else {
                &mut self.save
            };
            keys.insert("omit", format!("{:?}", self.omitted));
        }
        // The checkpoint comes from the reference itself, or from a twin.
        let saver = self.random.pick(&["original", "twin"]);
        let mut entries = vec![format!("train original steps = {}", self.before)];
        entries.extend((saver == "twin").then(|| format!("train twin steps = {}", self.before)));
        entries.push(format!("save {saver} to = 'file'{}", joined(&self.save)));
        entries.push(format!("load restored from = 'file'{}", joined(&self.load)));
        entries.append(&mut self.edits);
        for step in 0..self.after {
            let keys = if step == 0 { &self.first_step } else { "" };
            entries.extend(["train original".into(), format!("train restored {keys}")]);
        }
        entries.append(&mut self.closing);
        entries.push(format!("compare restored {}", self.comparison));
        let batch = self.gpus * self.part;
        format!(
            "seed = {}\ndata = {{ samples = {} }}\n{}\ntraining = {{ gpus = {}, batch = {batch}, strategy = '{}'{} }}\n\
             jobs.restored = {{ {} }}\n{}",
            self.random.between(0, 9999),
            batch * self.random.between(2, 5) + 1,
            self.model(),
            self.gpus,
            self.strategy,
            joined(&self.training),
            joined(&self.restored).trim_start_matches(", "),
            sequence(&entries),
        )
    }
}
