//! What `torch.save` wrote before 1.6: five pickles, then each storage after its length.
//! Plain pickles of tensors hold one such file for each storage.

use std::collections::HashMap;

use super::graph::{Node, Pickle, Value};
use super::storage::{StorageId, Storages};
use crate::Result;
use crate::checkpoint::bytes::Span;

pub fn load(mut rest: Span) -> Result<(Pickle, Storages<'static>)> {
    let _magic = Pickle::next(&mut rest)?;
    if Pickle::next(&mut rest)?.root != Value::Int(1001) {
        return Err(rest.error("its version of torch.save's legacy format is unknown"));
    }
    // Storages are little-endian whatever this says of the machine.
    let _system = Pickle::next(&mut rest)?;
    let (pickle, keys) = (Pickle::next(&mut rest)?, Pickle::next(&mut rest)?);
    let mut sizes = HashMap::new();
    for index in 0..pickle.nodes.len() {
        if let Node::Persistent(id) = pickle.nodes.get(index) {
            let id =
                StorageId::of(&pickle, id).map_err(|reason| rest.error(format!("it {reason}")))?;
            sizes.entry(id.key).or_insert(id.element.size() as u64);
        }
    }
    let damaged = || pickle.error("its list of storages is damaged");
    let mut storages = Storages::default();
    for &key in keys.list(keys.root).ok_or_else(damaged)? {
        let (&key, size) =
            keys.str(key).and_then(|key| sizes.get_key_value(key)).ok_or_else(damaged)?;
        let what = format!("the storage `{key}`");
        let count = u64::from_le_bytes(rest.next_bytes(&what)?);
        storages
            .blobs
            .to_mut()
            .insert(key.into(), rest.next(count.saturating_mul(*size), &what)?.into());
    }
    rest.finish("its last storage")?;
    Ok((pickle, storages))
}
