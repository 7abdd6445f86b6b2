//! `torch.distributed.checkpoint`: a pickle that says where each shard of each tensor lies, and
//! files in which the shards follow one another, each as `torch.save` writes it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

use super::paths::shard;
use crate::Result;
use crate::checkpoint::bytes::{Piece, Span, assemble};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::formats::{self, torch};
use crate::checkpoint::pickle::{Pickle, Value};
use crate::state::{Array, Element};

pub const METADATA: &str = ".metadata";

/// The saved bytes of each item, by its name and, for a tensor's shard, its offsets.
type Places<'a> = HashMap<(&'a str, Vec<usize>), Span>;

pub fn is_in(folder: &Path) -> bool {
    folder.join(METADATA).exists()
}

pub fn read(folder: &Path) -> Result<Contents> {
    let path = folder.join(METADATA);
    let metadata = Metadata(Pickle::whole(&Span::open(&path)?.into())?);
    let Metadata(pickle) = &metadata;
    let mut contents = Contents {
        format: "torch.distributed.checkpoint",
        files: vec![path.clone()],
        ..Contents::default()
    };
    let mut files = HashMap::new();
    let mut places = metadata.places(|relative| match files.entry(relative) {
        Entry::Occupied(open) => Ok(Span::clone(open.get())),
        Entry::Vacant(slot) => Ok(slot.insert(Span::open(&shard(&path, relative)?)?).clone()),
    })?;
    let stored = files.values().map(Span::len).sum();
    if places.values().map(|place| u128::from(place.len())).sum::<u128>() > u128::from(stored) {
        return Err(pickle.error("its items overlap"));
    }
    for &[name, item] in metadata.table("state_dict_metadata")? {
        let name = metadata.required(pickle.str(name))?;
        let mut place = |offsets| {
            let place = places.remove(&(name, offsets));
            place.ok_or_else(|| pickle.error(format!("a shard of `{name}` is missing")))
        };
        match pickle.get(item, "chunks") {
            Some(chunks) => contents.add(name, metadata.tensor(name, item, chunks, place)?),
            None => contents.add_all(name, torch::read_part(&place(Vec::new())?)?),
        }
    }
    formats::check_expansion(&contents, stored, &path)?;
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
        let mut places = Places::new();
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
            let file = open(self.field(place, "relative_path", Pickle::str)?)?;
            places.insert(
                (name, offsets),
                file.part(start? as u64, len? as u64, format_args!("`{name}`"))?,
            );
        }
        Ok(places)
    }

    fn tensor(
        &self,
        name: &str,
        item: Value,
        chunks: Value,
        mut place: impl FnMut(Vec<usize>) -> Result<Span>,
    ) -> Result<Array> {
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
        let pieces = boxes
            .into_iter()
            .map(|(offsets, shape)| Ok(Piece { saved: place(offsets.clone())?, offsets, shape }));
        let shape = self.field(item, "size", Pickle::sizes)?;
        assemble(name, element, &shape, pieces.collect::<Result<_>>()?, load_shard).map_err(error)
    }
}

fn load_shard(saved: &Span) -> Result<Array> {
    let shard = torch::read_part(saved)?.leaves.swap_remove("array");
    shard.ok_or_else(|| saved.error("a shard is not a tensor"))
}
