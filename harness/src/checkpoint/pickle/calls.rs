//! Calls, recorded so that every protocol and version of Python gives the same graph.

use super::graph::{Node, Pickle, Value};
use super::nodes::{OwnedNode, OwnedObject};
use crate::Result;
use crate::checkpoint::bytes::Blob;

/// Records a call: as a plain value where it is an older protocol's way to write one.
pub fn call(pickle: &mut Pickle, mut object: OwnedObject) -> Result<Value> {
    let first = object.arguments.first().copied().unwrap_or_default();
    let items = pickle.list(first).map(<[_]>::to_vec);
    let copied = 16 * items.as_ref().map_or(0, Vec::len) + pickle.str(first).map_or(0, str::len);
    pickle.budget.spend(copied, &pickle.file)?;
    let node = match (pickle.global(object.class).unwrap_or(""), &object.arguments[..]) {
        ("copyreg.__newobj__", [_, ..]) => {
            object.class = object.arguments.remove(0);
            None
        }
        ("copyreg._reconstructor", &[class, _, base]) => {
            object = OwnedObject { class, ..OwnedObject::default() };
            match (pickle.dict(base), pickle.list(base)) {
                (Some(entries), _) => object.entries = entries.to_vec(),
                (_, Some(items)) => object.arguments = items.to_vec(),
                _ => object.arguments.extend(Some(base).filter(|&base| base != Value::None)),
            }
            let copied = 2 * object.entries.len() + object.arguments.len();
            pickle.budget.spend(16 * copied, &pickle.file)?;
            None
        }
        ("builtins.set" | "builtins.frozenset", [_]) => items.map(OwnedNode::Set),
        ("joblib.numpy_pickle.NumpyArrayWrapper", _) => {
            return Err(
                pickle.error("joblib wrote it, with arrays in a form that is not supported")
            );
        }
        ("torch.Size", [_]) => items.map(OwnedNode::List),
        ("builtins.bytes" | "builtins.bytearray", []) => {
            Some(OwnedNode::Bytes(pickle.file.decoded(Vec::new()).into()))
        }
        ("builtins.bytearray", [_]) => pickle.bytes(first).map(OwnedNode::Bytes),
        ("_codecs.encode" | "builtins.bytearray", &[text, encoding])
            if matches!(pickle.str(encoding), Some("latin1" | "latin-1")) =>
        {
            latin1(pickle, text)?.map(OwnedNode::Bytes)
        }
        // Python 2 passed the entries as a list of pairs.
        ("collections.OrderedDict", [_]) => {
            let pair = |item: Value| <[Value; 2]>::try_from(pickle.list(item)?).ok();
            if let Some(entries) = items.and_then(|items| items.into_iter().map(pair).collect()) {
                (object.entries, object.arguments) = (entries, Vec::new());
            }
            None
        }
        _ => None,
    };
    pickle.add(node.unwrap_or_else(|| OwnedNode::Object(Box::new(object))))
}

fn latin1(pickle: &mut Pickle, text: Value) -> Result<Option<Blob>> {
    Ok(match pickle.node(text) {
        Some(Node::LongStr(span)) => {
            let blob = Blob::latin1(span)?;
            // Nothing is held, but a string that is scanned again and again takes time.
            pickle.budget.spend(blob.len() as usize / 64, &pickle.file)?;
            Some(blob)
        }
        Some(Node::Str(text)) => {
            let bytes: Option<_> = text.chars().map(|letter| u8::try_from(letter).ok()).collect();
            bytes.map(|bytes| pickle.file.decoded(bytes).into())
        }
        _ => None,
    })
}

/// Records a persistent id. PyTorch's older formats have one for each module's class, with its source.
pub fn persistent(pickle: &mut Pickle, id: Value) -> Result<Value> {
    match pickle.list(id) {
        Some(&[kind, class, ..]) if pickle.str(kind) == Some("module") => Ok(class),
        Some(&[class, _, _]) if pickle.global(class).is_some() => Ok(class),
        _ => pickle.add(OwnedNode::Persistent(id)),
    }
}
