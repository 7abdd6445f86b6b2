//! One tensor from the ranks' shards.

use indexmap::IndexMap;

use crate::checkpoint::bytes::{Flaw, Layout, Piece, Region, Shard, assemble};
use crate::checkpoint::contents::Contents;
use crate::state::Array;
use crate::support::text::listed;
use crate::{Error, Result};

/// The whole tensor as each rank has it, or None if the files do not say where its shards lie.
///
/// Where several ranks hold the same region, there are as many copies of the tensor. A rank gets the
/// copy that its own shard is part of, so that copies that differ show as replicas that differ.
pub fn combine(name: &str, ranks: &[Contents]) -> Result<Option<Vec<Array>>> {
    let mut layouts = Vec::new();
    for (rank, contents) in ranks.iter().enumerate() {
        match contents.leaves.get(name).map(Shard::of) {
            Some(Some(Shard { layout: Some(layout), .. })) => layouts.push((rank, layout)),
            Some(_) => return Ok(None),
            None => {}
        }
    }
    let Some(&(first, whole)) = layouts.first() else { return Ok(None) };
    let file = |rank: usize| ranks[rank].files.first().cloned().unwrap_or_default();
    let mut holders: IndexMap<&Region, Vec<&Piece>> = IndexMap::new();
    let mut copy_of_rank = vec![0; ranks.len()];
    for &(rank, layout) in &layouts {
        if (layout.element, &layout.shape) != (whole.element, &whole.shape) {
            let reason = format!("`{name}` has another type or size in {}", file(first).display());
            return Err(Error::file(&file(rank), reason));
        }
        for piece in &layout.pieces {
            let same_region = holders.entry(&piece.region).or_default();
            copy_of_rank[rank] = copy_of_rank[rank].max(same_region.len());
            same_region.push(piece);
        }
    }
    let copy = |number: usize| {
        let pieces = holders.values().map(|same| (*same.get(number).unwrap_or(&same[0])).clone());
        let array = assemble(&file(first), name, whole.element, &whole.shape, pieces.collect());
        array.map_err(|flaw| Error::file(&file(first), reason(name, flaw, &layouts)))
    };
    let count = holders.values().map(Vec::len).max().unwrap_or(1);
    let copies = (0..count).map(copy).collect::<Result<Vec<_>>>()?;
    Ok(Some(copy_of_rank.into_iter().map(|number| copies[number].clone()).collect()))
}

fn reason(name: &str, flaw: Flaw, layouts: &[(usize, &Layout)]) -> String {
    let elements = match flaw {
        Flaw::Missing(elements) => elements,
        Flaw::Other(reason) => return format!("`{name}` {reason}"),
    };
    let mut reason =
        format!("a shard of `{name}` is missing: no file holds {elements} of its elements");
    let present: Vec<_> = layouts.iter().filter_map(|(_, layout)| layout.rank).collect();
    if let Some(&[_, count]) = present.first() {
        // The count comes from a file, and may be any number.
        let absent = (0..count.min(1 << 16)).filter(|&rank| !present.contains(&[rank, count]));
        let absent: Vec<_> = absent.map(|rank| format!("rank {rank}")).collect();
        if !absent.is_empty() {
            reason += &format!(". Of its {count} ranks, there is no file of {}", listed(absent, 8));
        }
    }
    reason
}
