//! PyTorch's tensors that are spread over ranks: `DTensor`, and the older `ShardedTensor`.

use super::graph::{Object, Pickle, Value};
use super::walk::Walker;
use crate::Result;
use crate::checkpoint::bytes::{Layout, Piece, Region, Shard, Split};
use crate::checkpoint::bytes::{region_at, region_of, saved_type, shape_of};
use crate::state::{Array, Element};

impl Walker<'_> {
    /// Adds a rank's part of a tensor. False if `class` is not that of such a tensor. `arguments`
    /// are those of `_rebuild_wrapper_subclass`.
    pub(super) fn sharded(
        &mut self,
        class: Value,
        arguments: &[Value],
        state: Value,
    ) -> Result<bool> {
        let pickle = self.pickle;
        let &[_, dtype, shape, ..] = arguments else { return Ok(false) };
        let element = pickle.global(dtype).and_then(Element::of_torch);
        let Some((element, shape)) = element.zip(pickle.sizes(shape)) else { return Ok(false) };
        let whole = Layout { element, shape, pieces: Vec::new(), rank: None };
        match pickle.global(class).and_then(distributed_class) {
            Some("DTensor") => self.dtensor(state, whole),
            Some("ShardedTensor") => self.sharded_tensor(state, whole),
            _ => Ok(false),
        }
    }

    /// Adds a mesh or a spec without what each process has cached in it. False for other classes.
    pub(super) fn mesh(&mut self, class: &str, value: Value, object: Object) -> Result<bool> {
        match distributed_class(class) {
            Some("DeviceMesh") => {
                let Some(shape) = mesh_shape(self.pickle, value) else { return Ok(false) };
                self.text(&format!("<DeviceMesh of the shape {shape:?}>"))?;
            }
            Some("DTensorSpec") => self.state(object.state, &["_hash"])?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn dtensor(&mut self, state: Value, whole: Layout) -> Result<bool> {
        let pickle = self.pickle;
        let field = |name| pickle.get(state, name);
        let Some((local, spec)) = field("_local_tensor").zip(field("_spec")) else {
            return Ok(false);
        };
        let place = place(pickle, spec, &whole.shape);
        let ranges = place.iter().flat_map(|(region, _)| region).map(Vec::len).sum::<usize>();
        self.spend(512 + 16 * ranges)?;
        let first = self.contents.leaves.len();
        self.visit(local)?;
        let mut added: Vec<_> = self.contents.leaves[first..].values_mut().collect();
        if let ([array], Some((region, rank))) = (&mut added[..], place)
            && let Some(piece) = piece(&whole, region, array)
        {
            **array = Shard::placed(Layout { pieces: vec![piece], rank: Some(rank), ..whole });
        } else {
            // Partial sums, and a local tensor that is itself made of several.
            for array in added.into_iter().filter(|array| array.is_tensor()) {
                *array = Shard::unplaced(array.clone());
            }
        }
        Ok(true)
    }

    fn sharded_tensor(&mut self, state: Value, mut whole: Layout) -> Result<bool> {
        let pickle = self.pickle;
        let Some(&[shards, _, group, ..]) = pickle.list(state) else { return Ok(false) };
        let Some(shards) = pickle.list(shards).filter(|_| !self.is_attribute) else {
            return Ok(false);
        };
        for &shard in shards {
            let first = self.contents.leaves.len();
            self.visit(pickle.get(shard, "tensor").unwrap_or_default())?;
            let added = self.contents.leaves.split_off(first);
            let sizes = |name| pickle.sizes(pickle.get(pickle.get(shard, "metadata")?, name)?);
            let found = || {
                let region = region_at(&sizes("shard_offsets")?, &sizes("shard_sizes")?)?;
                piece(&whole, region, added.first().filter(|_| added.len() == 1)?.1)
            };
            let piece = found().ok_or_else(|| self.error("has a shard unlike its metadata"))?;
            whole.pieces.push(piece);
        }
        let number = |name| pickle.size(pickle.get(group, name)?);
        whole.rank = number("local_rank").zip(number("local_world_size")).map(Into::into);
        self.leaf(Shard::placed(whole)).map(|()| true)
    }
}

fn distributed_class(class: &str) -> Option<&str> {
    class.strip_prefix("torch.distributed.")?.rsplit('.').next()
}

/// The local tensor as a piece of the whole, if it has the right type and shape.
fn piece(whole: &Layout, region: Region, array: &Array) -> Option<Piece> {
    let (shape, (element, own)) = (shape_of(&region), saved_type(array));
    let fits = own == shape || own.contains(&0) && shape.contains(&0);
    (fits && array.is_tensor() && element == whole.element)
        .then(|| Piece { region, array: array.clone() })
}

/// The region that a spec gives its rank, with the rank's number in the mesh and the mesh's size.
fn place(pickle: &Pickle, spec: Value, shape: &[usize]) -> Option<(Region, [usize; 2])> {
    let mesh = pickle.get(spec, "mesh")?;
    let counts = mesh_shape(pickle, mesh)?;
    let coordinate = pickle.sizes(pickle.get(mesh, "_coordinate_on_dim")?)?;
    let placements = pickle.list(pickle.get(spec, "placements")?)?;
    if [counts.len(), coordinate.len()] != [placements.len(); 2] {
        return None;
    }
    let (mut splits, mut rank, mut ranks) = (Vec::new(), 0, 1_usize);
    for (mesh_axis, &placement) in placements.iter().enumerate() {
        let (index, count) = (coordinate[mesh_axis], counts[mesh_axis]);
        ranks = ranks.checked_mul(count).filter(|_| index < count)?;
        rank = rank * count + index;
        let number = |name| pickle.get(placement, name);
        let stride = match distributed_class(pickle.call(placement)?.0)? {
            "Replicate" => continue,
            "Shard" => 1,
            "_StridedShard" => pickle.size(number("split_factor")?)?,
            _ => return None,
        };
        splits
            .push((mesh_axis, Split { axis: pickle.size(number("dim")?)?, count, index, stride }));
    }
    // An entry lists the axes of the mesh that split one axis of the tensor, the outermost first.
    let entries = pickle.get(spec, "shard_order").and_then(|order| pickle.list(order));
    let listed = |&entry| pickle.sizes(*pickle.object(entry)?.arguments.get(1)?);
    let order: Vec<_> =
        entries.into_iter().flatten().take(64).filter_map(listed).flatten().collect();
    splits.sort_by_key(|(mesh_axis, _)| order.iter().position(|listed| listed == mesh_axis));
    let splits: Vec<_> = splits.into_iter().map(|(_, split)| split).collect();
    Some((region_of(shape, &splits)?, [rank, ranks]))
}

/// Until PyTorch 2.8 a mesh held a tensor of its ranks. Later ones hold a layout.
fn mesh_shape(pickle: &Pickle, mesh: Value) -> Option<Vec<usize>> {
    if let Some(ranks) = pickle.get(mesh, "mesh") {
        return pickle.sizes(*pickle.object(ranks)?.arguments.get(2)?);
    }
    let length = |axis: Value| {
        let factors = pickle.get(axis, "shape").unwrap_or(axis);
        pickle
            .size(axis)
            .or_else(|| pickle.sizes(factors)?.into_iter().try_fold(1, usize::checked_mul))
    };
    let layout = pickle.get(mesh, "_layout")?;
    let axes = pickle.list(pickle.get(layout, "axes").or_else(|| pickle.get(layout, "shape"))?)?;
    axes.iter().map(|&axis| length(axis).filter(|_| axes.len() <= 64)).collect()
}
