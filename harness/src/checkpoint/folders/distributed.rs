//! `torch.distributed.checkpoint`: a pickle that says where each shard of each tensor lies, and
//! files in which the shards follow one another. Without collectives each rank writes its own pickle.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::io::Read;
use std::sync::{Arc, OnceLock};

use super::paths::shard;
use crate::checkpoint::bytes::{Entry, Flaw, Layout, Piece, Shard, Span, assemble, region_at};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::formats::{self, safetensors, torch};
use crate::checkpoint::pickle::{Pickle, Value};
use crate::checkpoint::shards;
use crate::state::{Array, Element, Storage};
use crate::{Error, Result};

pub const METADATA: &str = ".metadata";

/// Where each item was saved, by its name and, for a tensor's shard, its offsets.
type Places<'a> = HashMap<(&'a str, Vec<usize>), Place>;

type Block = Arc<OnceLock<Result<Contents>>>;

struct Place {
    saved: Span,
    /// Tensors that were serialized as safetensors all point to one block at the file's end, which
    /// is read once.
    block: Block,
    rest_of_file: Span,
}

pub fn is_in(folder: &Entry) -> bool {
    folder.join(METADATA).exists() || !own_metadata(folder).is_empty()
}

/// Whether it is one of the files that [`read`] reads.
pub fn is_part(file: &Entry) -> bool {
    file.path.extension().is_some_and(|extension| extension == "distcp" || extension == "metadata")
}

/// The ranks whose files in the folder end in `ending`, as `__3_0.distcp` and `__3.metadata` do.
fn ranks_with(folder: &Entry, ending: &str) -> Vec<usize> {
    let rank = |file: Entry| {
        file.name().strip_prefix("__")?.strip_suffix(ending)?.split('_').next()?.parse().ok()
    };
    let files = folder.entries().into_iter().flatten();
    let mut ranks: Vec<usize> = files.filter_map(rank).collect();
    ranks.sort_unstable();
    ranks
}

fn own_metadata(folder: &Entry) -> Vec<usize> {
    ranks_with(folder, METADATA)
}

/// One replica, unless ranks that saved on their own disagree.
pub fn read(folder: &Entry) -> Result<Vec<Contents>> {
    let Some(&last) = own_metadata(folder).last().filter(|_| !folder.join(METADATA).exists())
    else {
        return Ok(vec![read_metadata(&folder.join(METADATA), None)?]);
    };
    let last = last.max(ranks_with(folder, ".distcp").pop().unwrap_or(0));
    let read_rank = |rank| {
        let path = folder.join(format!("__{rank}{METADATA}"));
        if !path.exists() {
            return Err(Error::file(
                &path.path,
                format!("no such file: rank {rank}'s shards are missing"),
            ));
        }
        read_metadata(&path, Some(rank))
    };
    shards::finish((0..=last).map(read_rank).collect::<Result<_>>()?, false)
}

/// Reads whole tensors, or the shards of the one `rank` that wrote this metadata.
fn read_metadata(entry: &Entry, rank: Option<usize>) -> Result<Contents> {
    let path = &*entry.path;
    let metadata = Metadata(Pickle::whole(&entry.open()?.into())?);
    let Metadata(pickle) = &metadata;
    let mut contents = Contents {
        format: "torch.distributed.checkpoint",
        files: vec![path.into()],
        ..Contents::default()
    };
    let mut files: HashMap<_, Span> = HashMap::new();
    let mut places = metadata.places(|relative| match files.entry(relative) {
        Occupied(open) => Ok(Span::clone(open.get())),
        Vacant(slot) => Ok(slot.insert(shard(entry, relative)?.open()?).clone()),
    })?;
    let stored = files.values().map(Span::len).sum();
    let placed: u128 = places.values().map(|place| u128::from(place.saved.len())).sum();
    if placed > u128::from(stored) {
        return Err(pickle.error("its items overlap"));
    }
    for &[name, item] in metadata.table("state_dict_metadata")? {
        let name = metadata.required(pickle.str(name))?;
        let missing = || pickle.error(format!("a shard of `{name}` is missing"));
        let mut place = |offsets| places.remove(&(name, offsets)).ok_or_else(missing);
        let Some(chunks) = pickle.get(item, "chunks") else {
            contents.add_all(name, torch::read_part(&place(Vec::new())?.saved)?);
            continue;
        };
        let layout = metadata.layout(name, item, chunks, place)?;
        let array = match rank {
            Some(_) => Shard::placed(layout),
            None => assemble(path, name, layout.element, &layout.shape, layout.pieces).map_err(
                |flaw| match flaw {
                    Flaw::Missing(_) => missing(),
                    Flaw::Other(reason) => pickle.error(format!("`{name}` {reason}")),
                },
            )?,
        };
        contents.add(name, array);
    }
    formats::check_expansion([&contents], stored, path)?;
    contents.files.extend(files.values().map(|file| file.path().into()));
    Ok(contents)
}

struct Metadata(Pickle);

impl Metadata {
    fn required<T>(&self, found: Option<T>) -> Result<T> {
        found
            .ok_or_else(|| self.0.error("damaged, or not the metadata of a distributed checkpoint"))
    }

    fn field<'a, T>(
        &'a self,
        of: Value,
        name: &str,
        read: fn(&'a Pickle, Value) -> Option<T>,
    ) -> Result<T> {
        self.required(self.0.get(of, name).and_then(|value| read(&self.0, value)))
    }

    fn table(&self, name: &str) -> Result<&[[Value; 2]]> {
        self.field(self.0.root, name, Pickle::dict)
    }

    fn places<'a>(&'a self, mut open: impl FnMut(&'a str) -> Result<Span>) -> Result<Places<'a>> {
        let (mut places, mut blocks) = (Places::new(), HashMap::<&str, Block>::new());
        for &[index, place] in self.table("storage_data")? {
            let name = self.field(index, "fqn", Pickle::str)?;
            let offsets = self.field(index, "offset", Pickle::sizes).unwrap_or_default();
            if self
                .field(place, "transform_descriptors", Pickle::list)
                .is_ok_and(|all| !all.is_empty())
            {
                return Err(self.0.error(format!(
                    "`{name}` was compressed or encrypted by an extension, which is not supported"
                )));
            }
            let [start, len] =
                ["offset", "length"].map(|field| self.field(place, field, Pickle::size));
            let (start, relative) =
                (start? as u64, self.field(place, "relative_path", Pickle::str)?);
            let file = open(relative)?;
            let saved = file.part(start, len? as u64, format_args!("`{name}`"))?;
            let block = blocks.entry(relative).or_default().clone();
            places.insert((name, offsets), Place { saved, block, rest_of_file: file.after(start) });
        }
        Ok(places)
    }

    fn layout(
        &self,
        name: &str,
        item: Value,
        chunks: Value,
        mut place: impl FnMut(Vec<usize>) -> Result<Place>,
    ) -> Result<Layout> {
        let Self(pickle) = self;
        let error = |reason| pickle.error(format!("`{name}` {reason}"));
        let properties = self.required(pickle.get(item, "properties"))?;
        let first = || pickle.list(pickle.state(properties))?.first().copied();
        let dtype = self.required(
            pickle.get(properties, "dtype").or_else(first).and_then(|dtype| pickle.global(dtype)),
        )?;
        let element = Element::of_torch(dtype)
            .ok_or_else(|| error(format!("has the type {dtype}, which is not supported")))?;
        let mut boxes = Vec::new();
        for &chunk in self.required(pickle.list(chunks))? {
            boxes.push((
                self.field(chunk, "offsets", Pickle::sizes)?,
                self.field(chunk, "sizes", Pickle::sizes)?,
            ));
        }
        // Ranks that hold the same shard may each have listed it.
        boxes.retain(|(_, shape)| !shape.contains(&0));
        boxes.sort_unstable();
        boxes.dedup();
        let (mut pieces, mut bytes) = (Vec::new(), 0_u64);
        for (offsets, shape) in boxes {
            let region = self.required(region_at(&offsets, &shape))?;
            let shape = element.held_shape(&shape);
            let len = element.dtype().bytes_in(&shape).and_then(|len| bytes.checked_add(len));
            bytes =
                len.ok_or_else(|| error(format!("has a shard of the impossible size {shape:?}")))?;
            let (name, place, loaded) = (name.into(), place(offsets)?, OnceLock::new());
            let saved = SavedShard { name, place, element, shape: shape.clone(), loaded };
            let own_shape = &shape[..region.len()];
            pieces.push(Piece { array: element.array(own_shape, saved), region });
        }
        Ok(Layout { element, shape: self.field(item, "size", Pickle::sizes)?, pieces, rank: None })
    }
}

/// A shard that is parsed once it is needed.
struct SavedShard {
    name: String,
    place: Place,
    element: Element,
    shape: Vec<usize>,
    loaded: OnceLock<Result<Array>>,
}

impl SavedShard {
    fn load(&self) -> Result<Array> {
        let Self { name, place: Place { saved, block, rest_of_file }, .. } = self;
        let array = if safetensors::is_format(&rest_of_file.head(64)?) {
            let block = block.get_or_init(|| safetensors::read(rest_of_file.clone()));
            block.as_ref().map_err(Clone::clone)?.leaves.get(name.as_str()).cloned()
        } else {
            torch::read_part(saved)?.leaves.swap_remove("array")
        };
        let array =
            array.ok_or_else(|| saved.error(format!("a shard of `{name}` is no tensor")))?;
        if (array.dtype(), array.shape()) != (self.element.dtype(), &self.shape) {
            return Err(
                saved.error(format!("a shard of `{name}` is {array:?}, unlike its metadata"))
            );
        }
        Ok(array)
    }

    fn array(&self) -> Result<&Array> {
        self.loaded.get_or_init(|| self.load()).as_ref().map_err(Clone::clone)
    }
}

impl Storage for SavedShard {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        self.array()?.open()
    }

    fn verify(&self) -> Result<()> {
        self.array()?.verify()
    }
}
