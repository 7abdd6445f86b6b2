//! Tensors that several ranks saved a part of each, put together again.
//!
//! A reader marks a rank's part as a [`Shard`]. [`merge`] gives every rank the whole tensor in its
//! place, so the ranks are replicas like any others. [`zero`] does the same for DeepSpeed's files.
//!
//! One rank's file on its own is read as its local tensors, each with its position in
//! `NAME.__shard__`. DeepSpeed's model-parallel parts stay below `mp_rank_00` and so on.

mod combine;
mod ranks;
pub mod zero;

use indexmap::IndexSet;

use super::bytes::Shard;
use super::contents::{Contents, first_few};
use crate::Result;
use crate::state::{Literal, Name};
use combine::combine;

/// Puts together each tensor whose shards are all there. Others stay as they are.
pub fn merge(files: Vec<Contents>) -> Result<Vec<Contents>> {
    let mut ranks = ranks::split(files);
    let mut count = 0;
    for name in sharded_names(&ranks) {
        if let Ok(Some(wholes)) = combine(&name, &ranks) {
            count += 1;
            for (rank, whole) in ranks.iter_mut().zip(wholes) {
                rank.leaves.insert(name.clone(), whole);
            }
        }
    }
    if count == 0 || ranks.len() == 1 {
        return Ok(ranks);
    }
    let note = format!("The shards of {} ranks were put together.", ranks.len());
    ranks[0].note(&note);
    ranks::collapse(ranks)
}

/// As [`merge`], when no more files will come. A missing shard is an error, unless the user asked
/// for `one_file`.
pub fn finish(files: Vec<Contents>, one_file: bool) -> Result<Vec<Contents>> {
    let mut ranks = merge(files)?;
    let names = sharded_names(&ranks);
    if names.is_empty() {
        return Ok(ranks);
    }
    if let ([rank], true) = (&mut ranks[..], one_file) {
        names.iter().for_each(|name| add_position(rank, name));
        rank.note(&format!(
            "It holds only one rank's shard of {}. Name the folder to read whole tensors.",
            first_few(&names)
        ));
        return Ok(ranks);
    }
    for name in &names {
        combine(name, &ranks)?;
    }
    ranks::keep_apart(&mut ranks, &names, "their files do not say how");
    ranks::collapse(ranks)
}

fn sharded_names(ranks: &[Contents]) -> IndexSet<Name> {
    let leaves = ranks.iter().flat_map(|rank| &rank.leaves);
    leaves.filter(|(_, array)| Shard::of(array).is_some()).map(|(name, _)| name.clone()).collect()
}

/// Equal values in another part of the tensor are not an equal shard.
fn add_position(rank: &mut Contents, name: &str) {
    let array = rank.leaves[name].clone();
    let Some(shard) = Shard::of(&array) else { return };
    rank.leaves[name] = shard.local.clone();
    if let Some(layout) = &shard.layout {
        let regions: Vec<_> = layout.pieces.iter().map(|piece| piece.region.concat()).collect();
        let position = format!("<{regions:?} of {:?}>", layout.shape);
        rank.add(&format!("{name}.__shard__"), Literal::text(&position));
    }
}
