//! What `HuggingFaceStorageWriter` saves with `save_distributed`: each rank's slices as safetensors,
//! with their offsets in the metadata.
//!
//! The number of ranks is not recorded. `inspect` passes a folder if its tensors end in a short
//! slice, or if more of them are as long as another layer's input than with any greater number of
//! ranks. Otherwise it is inconclusive, and so is `diff` if only a greater number fits.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Deserialize;

use crate::checkpoint::bytes::{Layout, Piece, Shard, region_at, saved_type};
use crate::checkpoint::contents::{Contents, Gap};
use crate::checkpoint::shards;
use crate::state::Name;
use crate::support::text::count;
use crate::{Error, Result};

const MAX_RANKS: usize = 1 << 12;
const OFFSETS: &str = "DCP_SHARDING_INFO";

#[derive(Deserialize)]
struct Slice {
    saved_offsets: Vec<usize>,
}

pub fn is_file(path: &Path) -> bool {
    number(path).is_some()
}

/// The number in `shard-00002-model-00001-of-00003.safetensors`, which is the rank's plus one.
fn number(path: &Path) -> Option<usize> {
    path.file_name()?
        .to_str()?
        .strip_prefix("shard-")?
        .strip_suffix(".safetensors")?
        .split_once('-')?
        .0
        .parse()
        .ok()
}

/// None if the files only have such names.
pub fn merge(files: Vec<Contents>) -> Result<Option<Vec<Contents>>> {
    if !files.iter().any(|file| file.metadata.contains_key(OFFSETS)) {
        return Ok(None);
    }
    let (mut pieces, mut shapes) = (Vec::new(), HashMap::<_, Vec<usize>>::new());
    let mut ranks = BTreeMap::<usize, Contents>::new();
    for mut file in files {
        let path = file.files[0].clone();
        let damaged = || Error::file(&path, format!("`{OFFSETS}` in its metadata is damaged"));
        let offsets = file.metadata.remove(OFFSETS).ok_or_else(damaged)?;
        let slices: HashMap<String, Slice> =
            serde_json::from_str(&offsets).map_err(|_| damaged())?;
        let number = number(&path).unwrap_or(0);
        for (name, array) in std::mem::take(&mut file.leaves) {
            let offsets = &slices.get(&*name).ok_or_else(damaged)?.saved_offsets;
            let region = region_at(offsets, saved_type(&array).1).ok_or_else(damaged)?;
            let shape = shapes.entry(name.clone()).or_insert(vec![0; region.len()]);
            for (length, ranges) in shape.iter_mut().zip(&region) {
                *length = ranges[0].end.max(*length);
            }
            pieces.push((number, name, Piece { region, array }));
        }
        file.metadata.remove("DCP_VERSION");
        let format = "torch.distributed.checkpoint (safetensors)";
        ranks.entry(number).or_insert(Contents { format, ..Contents::default() }).add_all("", file);
    }
    let last = ranks.keys().last().copied().unwrap_or(0);
    let gap = Ends::of(&pieces, &shapes, last).gap();
    for (number, name, piece) in pieces {
        let (element, shape) = (saved_type(&piece.array).0, shapes[&name].clone());
        let rank = Some([number.saturating_sub(1), last]);
        let shard = Shard::placed(Layout { element, shape, pieces: vec![piece], rank });
        ranks.entry(number).or_default().add(&name, shard);
    }
    let mut replicas = shards::finish(ranks.into_values().collect(), false)?;
    replicas[0].gaps.extend(gap);
    Ok(Some(replicas))
}

/// The files record neither the number of ranks nor the whole shapes, so the loss of the last
/// ranks' files only makes tensors shorter. But what one layer gives, another usually takes.
struct Ends {
    ranks: usize,
    /// For each tensor that more ranks could continue, the length of its slices.
    slices: Vec<usize>,
    /// The lengths of the axes that are not cut.
    uncut: BTreeSet<usize>,
    /// No more ranks can have cut a tensor that is known to end.
    max_ranks: usize,
}

impl Ends {
    fn of(
        pieces: &[(usize, Name, Piece)],
        shapes: &HashMap<Name, Vec<usize>>,
        ranks: usize,
    ) -> Self {
        let mut ends =
            Self { ranks, slices: Vec::new(), uncut: BTreeSet::new(), max_ranks: MAX_RANKS };
        let is_first = |piece: &Piece| piece.region.iter().all(|ranges| ranges[0].start == 0);
        for (_, name, piece) in pieces.iter().filter(|(.., piece)| is_first(piece)) {
            let lengths = piece.region.iter().map(|ranges| ranges[0].end).zip(&shapes[name]);
            for (axis, (slice, &whole)) in lengths.enumerate().filter(|(_, (slice, _))| *slice > 0)
            {
                // FSDP cuts the first axis, and a single file does not show that.
                if slice == whole && (axis > 0 || ranks > 1) {
                    ends.uncut.extend((axis > 0).then_some(whole));
                } else if slice.checked_mul(ranks) == Some(whole) {
                    ends.slices.push(slice);
                } else if slice > 1 && whole.div_ceil(ranks.max(1)) == slice {
                    ends.max_ranks = ends.max_ranks.min((whole - 1) / (slice - 1));
                }
            }
        }
        ends
    }

    /// How many tensors would be as long as another's axis, if so many ranks had cut them.
    fn fitting(&self, ranks: usize) -> usize {
        let fits = |slice: &&usize| {
            let longest = slice.saturating_mul(ranks);
            let shortest = longest
                .saturating_sub(ranks - 1)
                .max(slice.saturating_mul(self.ranks).saturating_add(1));
            self.uncut.range(shortest.min(longest)..=longest).next().is_some()
        };
        self.slices.iter().filter(fits).count()
    }

    fn gap(&self) -> Option<Gap> {
        // Every tensor that is cut has come to its end.
        if self.slices.is_empty() && self.max_ranks < MAX_RANKS {
            return None;
        }
        let ranks = self.ranks.max(1);
        let best = (ranks.saturating_add(1)..=self.max_ranks.min(ranks.saturating_mul(4)))
            .map(|more| (self.fitting(more), Reverse(more)));
        let ((rival, Reverse(more)), own) = (best.max()?, self.fitting(ranks));
        let there = format!("There are the files of {}", count(ranks, "rank"));
        match rival.cmp(&own) {
            Ordering::Less => None,
            Ordering::Greater if own == 0 && self.slices.iter().any(|&slice| slice > 1) => {
                Some(Gap::Rank(format!(
                    "{there}, but the tensors' shapes fit each other with {more}: the file of rank {ranks} seems to be missing."
                )))
            }
            _ => Some(Gap::LastRank(format!(
                "{there}. They do not record how many there were, and the shapes do not show it: the last may be missing. `diff` against the whole model tells."
            ))),
        }
    }
}
