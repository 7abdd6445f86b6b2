//! Pieces of a graph that together use every operation, on per-sample and on shared values.

use safetensors::Dtype;
use serde_json::json;

use super::model::{self, Block, FILES, Graph, SHAPE, noise};
use crate::gradients::check_slopes;

pub const BLOCKS: &[(&str, Block)] = &[
    ("smooth", smooth),
    ("kinks", kinks),
    ("broadcast", broadcast),
    ("moves", moves),
    ("attention", attention),
    ("embedding", embedding),
    ("lookups", lookups),
    ("convolutions", convolutions),
    ("norms", norms),
    ("batch_norm", batch_norm),
    ("centered", centered),
    ("shared", shared),
    ("random", random),
    ("buffers", buffers),
];

pub fn named(names: &[&str]) -> Vec<(&'static str, Block)> {
    names.iter().map(|name| *BLOCKS.iter().find(|block| block.0 == *name).unwrap()).collect()
}

#[test]
fn each_backward_agrees_with_finite_differences() {
    for block in BLOCKS {
        let setup = format!("{FILES}[training]\nloss = 'model'\n");
        println!("{}", block.0);
        check_slopes(&setup, &|folder| _ = model::write(folder, &[*block], 8), &[]);
    }
}

fn smooth(g: &mut Graph, x: &str) -> String {
    let mut sum = x.to_owned();
    for function in ["sigmoid", "silu", "gelu", "gelu_tanh", "tanh", "erf", "sin", "cos"] {
        let y = g.same(function, &[x]);
        let y = g.same("mul", &["0.25", &y]);
        sum = g.same("add", &[&sum, &y]);
    }
    let bounded = g.same("tanh", &[&sum]);
    let positive = g.same("exp", &[&bounded]);
    ["sqrt", "log1p", "log"].iter().fold(positive, |x, function| g.same(function, &[&x]))
}

/// Its values stay away from the kinks, where a finite difference means nothing.
fn kinks(g: &mut Graph, x: &str) -> String {
    let offsets = g.constant("offsets", &[6], &[-7.0, 3.0, -3.0, 7.0, 11.0, -11.0]);
    let small = g.same("tanh", &[x]);
    let far = g.same("add", &[&small, &offsets]);
    let clamped = g.with("clamp", &[&far], json!({"min": -5, "max": 9}), SHAPE);
    let (size, positive) = (g.same("abs", &[&clamped]), g.same("relu", &[&far]));
    let maximum = g.op("max", &[&far], &[4, 1]);
    let whole = g.same("floor", &["$x"]);
    let (low, lowest) = (g.same("less_equal", &["$x", "0.3"]), g.same("equal", &[&whole, "-1"]));
    let chosen = g.same("where", &[&low, &size, &positive]);
    let chosen = g.same("where", &[&lowest, &maximum, &chosen]);
    g.same("div", &[&chosen, "4"])
}

fn broadcast(g: &mut Graph, x: &str) -> String {
    let (row, column, one) =
        (g.parameter("row", &[6]), g.parameter("column", &[4, 1]), g.parameter("one", &[]));
    let y = g.same("mul", &[x, &row]);
    let y = g.same("sub", &[&column, &y]);
    let y = g.same("add", &[&y, &one]);
    let squares = g.same("mul", &[&y, &y]);
    let sums = g.with("sum", &[&squares], json!({"axes": [0]}), &[1, 6]);
    let divisor = g.op("add", &[&sums, "1"], &[1, 6]);
    let y = g.same("div", &[&y, &divisor]);
    let (cube, ends) = (g.op("reshape", &[&y], &[4, 2, 3]), g.parameter("ends", &[4, 1, 3]));
    let cube = g.op("mul", &[&ends, &cube], &[4, 2, 3]);
    let y = g.same("reshape", &[&cube]);
    g.same("add", &[x, &y])
}

fn moves(g: &mut Graph, x: &str) -> String {
    let cube = g.op("reshape", &[x], &[2, 3, 4]);
    let cube = g.with("permute", &[&cube], json!({"axes": [2, 0, 1]}), &[4, 2, 3]);
    let y = g.same("reshape", &[&cube]);
    let middle = g.with("slice", &[&y], json!({"axis": 1, "start": 1}), &[4, 3]);
    let first = g.with("slice", &[x], json!({"axis": 1, "start": 0}), &[4, 1]);
    let (twice, token) = (g.op("expand", &[&first], &[4, 2]), g.parameter("token", &[1]));
    let tokens = g.op("expand", &[&token], &[4, 1]);
    g.with("concat", &[&tokens, &middle, &twice], json!({"axis": 1}), SHAPE)
}

fn attention(g: &mut Graph, x: &str) -> String {
    let (weight, bias) = (g.parameter("weight", &[6, 6]), g.parameter("bias", &[6]));
    let keys = g.same("linear", &[x, &weight, &bias]);
    let (queries, keys) =
        (g.op("reshape", &[x], &[2, 4, 3]), g.op("reshape", &[&keys], &[2, 3, 4]));
    let scores = g.op("matmul", &[&queries, &keys], &[2, 4, 4]);
    let before: Vec<f32> = (0..16).map(|place| f32::from(place % 4 < place / 4)).collect();
    let mask = g.constant("mask", &[4, 4], &before);
    let scores = g.op("where", &[&mask, &scores, "-inf"], &[2, 4, 4]);
    let weights = g.with("softmax", &[&scores], json!({"empty_rows_zero": true}), &[2, 4, 4]);
    let y = g.op("matmul", &[&weights, &queries], &[2, 4, 3]);
    let y = g.same("reshape", &[&y]);
    g.same("add", &[x, &y])
}

/// The table is also the weight of a linear layer.
fn embedding(g: &mut Graph, x: &str) -> String {
    let table = g.parameter("table", &[5, 6]);
    g.alias("head");
    let rows = g.with("take", &[&table, "$ids"], json!({"axis": 0}), SHAPE);
    let y = g.same("add", &[x, &rows]);
    let scores = g.op("linear", &[&y, &table], &[4, 5]);
    let first = g.with("slice", &[&y], json!({"axis": 1, "start": 0}), &[4, 1]);
    g.with("concat", &[&scores, &first], json!({"axis": 1}), SHAPE)
}

fn lookups(g: &mut Graph, x: &str) -> String {
    let order = g.tensor("order", "buffer", Dtype::I64, &[6], vec![5.0, 0.0, 0.0, 2.0, 3.0, 1.0]);
    let y = g.with("take", &[x, &format!("@{order}")], json!({"axis": 1}), SHAPE);
    let best = g.op("argmax", &["$x"], &[4, 1]);
    let best = g.with("slice", &[&best], json!({"axis": 0, "start": 2}), &[1, 1]);
    let best = g.op("reshape", &[&best], &[1]);
    let table = g.parameter("table", SHAPE);
    let own = g.with("take", &[x, &best], json!({"axis": 1}), &[4, 1]);
    let common = g.with("take", &[&table, &best], json!({"axis": 1}), &[4, 1]);
    let y = g.same("mul", &[&y, &own]);
    g.same("add", &[&y, &common])
}

fn convolutions(g: &mut Graph, x: &str) -> String {
    let planes = g.op("reshape", &[x], &[2, 2, 2, 3]);
    let (up, down, bias) = (
        g.parameter("up", &[2, 2, 3, 2]),
        g.parameter("down", &[2, 4, 3, 1]),
        g.parameter("bias", &[2]),
    );
    let how = json!({"stride": [2, 1], "padding": [1, 0], "groups": 2});
    let y = g.with("conv_transpose", &[&planes, &up], how, &[2, 4, 4, 4]);
    let slopes: Vec<f32> = (0..4).map(|place| 20.0 * place as f32).collect();
    let slopes = g.constant("slopes", &[4], &slopes);
    let y = g.op("add", &[&y, &slopes], &[2, 4, 4, 4]);
    let how = json!({"kernel": [1, 2], "stride": [1, 1], "padding": [0, 0]});
    let y = g.with("max_pool", &[&y], how, &[2, 4, 4, 3]);
    let slopes = g.with("slice", &[&slopes], json!({"axis": 0, "start": 1}), &[3]);
    let y = g.op("sub", &[&y, &slopes], &[2, 4, 4, 3]);
    let how = json!({"stride": [2, 1], "padding": [1, 0], "groups": 1});
    let y = g.with("conv", &[&y, &down, &bias], how, &[2, 2, 2, 3]);
    g.same("reshape", &[&y])
}

fn norms(g: &mut Graph, x: &str) -> String {
    let y = g.with("normalize", &[x], json!({"eps": 0.1}), SHAPE);
    let (v, gain) = (g.parameter("weight_v", &[6, 6]), g.parameter("weight_g", &[6, 1]));
    let weight = g.op("weight_norm", &[&v, &gain], &[6, 6]);
    g.same("linear", &[&y, &weight])
}

fn batch_norm(g: &mut Graph, x: &str) -> String {
    let (weight, bias) = (g.parameter("weight", &[4]), g.parameter("bias", &[4]));
    let with = json!({
        "statistics": if g.training { "batch" } else { "running" },
        "eps": 1e-5,
        "momentum": "cumulative",
        "weight": weight[1..],
        "bias": bias[1..],
        "running_mean": g.tensor("running_mean", "buffer", Dtype::F32, &[4], vec![0.0; 4]),
        "running_var": g.tensor("running_var", "buffer", Dtype::F32, &[4], vec![1.0; 4]),
        "counter": g.tensor("num_batches_tracked", "buffer", Dtype::I64, &[], vec![0.0]),
    });
    g.with("batch_norm", &[x], with, SHAPE)
}

/// Subtracts the batch's mean, and keeps it in a buffer.
fn centered(g: &mut Graph, x: &str) -> String {
    let (sum, count) = (g.same("batch_sum", &[x]), g.op("batch_sum", &["1"], &[]));
    let (mean, gain) = (g.same("div", &[&sum, &count]), g.parameter("gain", &[6]));
    let buffer = g.tensor("mean", "buffer", Dtype::F32, SHAPE, vec![0.0; 24]);
    g.update(&buffer, &mean);
    let mean = g.same("mul", &[&mean, &gain]);
    g.same("sub", &[x, &mean])
}

/// The weights are computed from other parameters.
fn shared(g: &mut Graph, x: &str) -> String {
    let (a, b, scale) =
        (g.parameter("a", &[6, 2]), g.parameter("b", &[2, 6]), g.parameter("scale", &[]));
    g.parameter("unused", &[2]);
    let frozen = g.tensor("frozen", "frozen", Dtype::F32, &[6, 6], noise(5, &[36]));
    let low = g.op("matmul", &[&a, &b], &[6, 6]);
    let low = g.op("linear", &[&low, &low], &[6, 6]);
    let fixed = g.op("stop_gradient", &[&format!("@{frozen}")], &[6, 6]);
    let fixed = g.op("mul", &[&fixed, &scale], &[6, 6]);
    let weight = g.op("add", &[&low, &fixed], &[6, 6]);
    let weight = g.with("normalize", &[&weight], json!({"eps": 1}), &[6, 6]);
    let mixing = g.parameter("mixing", &[4, 4]);
    let y = g.same("matmul", &[&mixing, x]);
    g.same("linear", &[&y, &weight])
}

/// It draws in evaluation too.
fn random(g: &mut Graph, x: &str) -> String {
    let mask = g.with("random", &[], json!({"kind": "dropout", "p": 0.25}), &[4, 1]);
    let [uniform, normal] =
        ["uniform", "normal"].map(|kind| g.with("random", &[], json!({"kind": kind}), SHAPE));
    let noise = g.same("mul", &[&uniform, &normal]);
    let y = g.same("mul", &[x, &mask]);
    g.same("add", &[&y, &noise])
}

/// Each forward in training counts itself and halves a factor.
fn buffers(g: &mut Graph, x: &str) -> String {
    let calls = g.tensor("calls", "buffer", Dtype::I64, &[], vec![2.0]);
    let factor = g.tensor("factor", "buffer", Dtype::F32, &[], vec![1.0]);
    let next = g.op("add", &[&format!("@{calls}"), "1"], &[]);
    let half = g.op("mul", &[&format!("@{factor}"), "0.5"], &[]);
    g.update(&calls, &next);
    g.update(&factor, &half);
    let y = g.same("mul", &[x, &next]);
    g.same("mul", &[&y, &half])
}
