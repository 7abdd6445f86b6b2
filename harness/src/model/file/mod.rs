//! Reads the graph file of an imported model, which `docs/graph.md` defines.

mod batch_norm;
mod format;
mod nodes;
mod operation;
mod table;

use std::path::{Path, PathBuf};

use super::whole::{Input, Model, Source};
use crate::state::Tensors;
use crate::support::keys::{Checked, Problem};
use crate::support::text::{decode, read_at_most};
use crate::{Error, Result, checkpoint};
use format::{GraphFile, VERSION, Version};
use table::Table;

const MAX_BYTES: u64 = 256_000_000;

pub fn read(path: &Path) -> Result<Model> {
    let damaged = |reason: &dyn std::fmt::Display| Error::file(path, reason);
    let text = text(path).map_err(|reason| damaged(&reason))?;
    let file = parse(&text).map_err(|reason| damaged(&reason))?;
    let beside = file.constants.as_deref().map(|name| beside(path, name)).transpose();
    let beside = beside.map_err(|reason| damaged(&reason))?;
    let constants = match &beside {
        Some(beside) => checkpoint::read(beside)?.replicas.swap_remove(0),
        None => Tensors::new(),
    };
    let paths = [path.into()].into_iter().chain(beside).collect();
    let graph = serde_json::to_string(&file).map_err(Error::input)?;
    let source = Source::File { paths, graph, constants: constants.clone() };
    build(&file, &constants, source).map_err(|reason| damaged(&reason))
}

fn text(path: &Path) -> Checked<String> {
    let bytes = read_at_most(path, MAX_BYTES)
        .map_err(|error| Problem::new(format!("cannot be read: {error}")))?
        .ok_or_else(|| {
            Problem::new(format!("a graph file may have {} MB at most", MAX_BYTES / 1_000_000))
        })?;
    decode(&bytes).ok_or_else(|| {
        Problem::new("this is not text, as the graph file that `replicheck import` writes is")
    })
}

fn parse(text: &str) -> Checked<GraphFile> {
    let invalid = |error| Problem::new(format!("this is not a valid graph file: {error}"));
    // Before any other key, since a newer format may have keys that this one lacks.
    let Version { format } = serde_json::from_str(text).map_err(invalid)?;
    if format != VERSION {
        let advice = if format > VERSION { ", which needs a newer replicheck" } else { "" };
        return Err(Problem::new(format!(
            "this graph has format {format}{advice}: this one reads format {VERSION}"
        )));
    }
    serde_json::from_str(text).map_err(invalid)
}

/// A graph names no file outside its own folder.
fn beside(path: &Path, name: &str) -> Checked<PathBuf> {
    if Path::new(name).file_name() != Some(name.as_ref()) {
        return Err(Problem::new(format!(
            "`constants` is `{name}`, and must be a file in the same folder"
        )));
    }
    Ok(path.with_file_name(name))
}

fn build(file: &GraphFile, constants: &Tensors, source: Source) -> Checked<Model> {
    let table = Table::new(file, constants)?;
    let (training, output) = nodes::graph(&table, &file.train, true)?;
    let (evaluation, in_evaluation) = nodes::graph(&table, &file.eval, false)?;
    let results = |graph: &format::Mode| (graph.output.is_some(), graph.loss.is_some());
    if output != in_evaluation || results(&file.train) != results(&file.eval) {
        return Err(Problem::new(
            "`train` and `eval` must both have an `output` of the same shape or none, and both a `loss` or none",
        ));
    }
    let input = |input: &format::Input| Input {
        name: input.name.clone(),
        shape: input.shape.0.clone(),
        dtype: input.dtype.dtype(),
    };
    let inputs = file.inputs.iter().map(input).collect();
    Ok(Model { inputs, output, tensors: table.tensors, training, evaluation, source })
}
