//! PyTorch's tensors.

use super::graph::{Node, Pickle, Reason, Value};
use super::legacy;
use super::storage::{StorageId, Storages, element};
use super::walk::Walker;
use crate::Result;
use crate::checkpoint::bytes::View;
use crate::checkpoint::contents::META;
use crate::state::Array;

impl Walker<'_> {
    /// Adds the leaves of a call to one of PyTorch's functions that rebuild tensors.
    /// False if it is none of those, or one that is best kept as a record.
    pub(super) fn tensor(&mut self, function: &str, arguments: &[Value]) -> Result<bool> {
        let pickle = self.pickle;
        match (function.strip_prefix("torch.").unwrap_or(""), arguments) {
            ("_utils._rebuild_tensor", _) => self.strided(arguments, None, None)?,
            ("_utils._rebuild_tensor_v2", _) => self.strided(arguments, None, arguments.get(6))?,
            ("_utils._rebuild_tensor_v3", [_, _, _, _, _, _, dtype, flags @ ..]) => {
                self.strided(arguments, Some(dtype), flags.first())?;
            }
            ("_utils._rebuild_qtensor", &[storage, offset, shape, strides, quantizer, ..]) => {
                if is_packed(pickle, storage) {
                    self.bare_storage(storage)?;
                    for (name, value) in [("offset", offset), ("size", shape), ("stride", strides)]
                    {
                        self.child(name, value)?;
                    }
                } else {
                    self.strided(arguments, None, None)?;
                }
                self.child("quantizer", quantizer)?;
            }
            ("_utils._rebuild_sparse_tensor", &[layout, parts]) => self.sparse(layout, parts)?,
            ("_utils._rebuild_meta_tensor_no_storage", &[dtype, shape, ..]) => {
                let (dtype, shape) = (self.repr(dtype)?, self.repr(shape)?);
                self.text(&format!("{META}{dtype}{shape}>"))?;
            }
            ("_utils._rebuild_parameter_with_state", &[data, _, _, state]) => {
                self.parameter(data)?;
                self.attributes(|walker| walker.state(state, &[]))?;
            }
            ("_utils._rebuild_parameter" | "nn.parameter.Parameter", &[data, ..]) => {
                self.parameter(data)?;
            }
            (
                "autograd.variable.Variable"
                | "_utils._rebuild_device_tensor_from_numpy"
                | "_utils._rebuild_device_tensor_from_cpu_tensor"
                | "_utils._rebuild_xla_tensor",
                &[data, ..],
            ) => self.visit(data)?,
            (
                "_tensor._rebuild_from_type_v2"
                | "_tensor._rebuild_from_type"
                | "tensor._rebuild_from_type",
                &[inner, class, arguments, state],
            ) => {
                let Some((inner, arguments)) = pickle.global(inner).zip(pickle.list(arguments))
                else {
                    return Ok(false);
                };
                if inner.ends_with("_rebuild_wrapper_subclass") {
                    if self.sharded(class, arguments, state)? {
                        return Ok(true);
                    }
                    // Such a subclass has no data but its attributes.
                    self.child("__class__", class)?;
                    self.state(state, &[])?;
                } else if !inner.contains("_from_type") && self.tensor(inner, arguments)? {
                    self.attributes(|walker| walker.state(state, &[]))?;
                } else {
                    return Ok(false);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Adds a tensor or variable that was pickled by its state, as before PyTorch 0.2.
    pub(super) fn old_tensor(&mut self, class: &str, state: Value) -> Result<bool> {
        let Some((class, state)) = class.strip_prefix("torch.").zip(self.pickle.list(state)) else {
            return Ok(false);
        };
        match (class, state) {
            ("nn.parameter.Parameter" | "autograd.variable.Variable", &[data, _, _, _, _]) => {
                self.visit(data)?;
            }
            (_, [_, _, _, _]) if class.ends_with("Tensor") => self.strided(state, None, None)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Adds a storage that was saved on its own.
    pub(super) fn bare_storage(&mut self, storage: Value) -> Result<()> {
        let array = self.storage(storage)?.array().map_err(|reason| self.error(reason))?;
        self.leaf(array)
    }

    fn strided(
        &mut self,
        arguments: &[Value],
        dtype: Option<&Value>,
        flags: Option<&Value>,
    ) -> Result<()> {
        let storage = self.storage(arguments.first().copied().unwrap_or_default())?;
        let array = strided(self.pickle, storage, arguments, dtype, flags);
        self.leaf(array.map_err(|reason| self.error(reason))?)
    }

    fn sparse(&mut self, layout: Value, parts: Value) -> Result<()> {
        let parts = self.pickle.list(parts).ok_or_else(|| self.error("is a damaged tensor"))?;
        let names: &[&str] = match parts.get(2).and_then(|&third| self.pickle.list(third)) {
            Some(_) => &["indices", "values", "size", "is_coalesced"],
            None => &["compressed_indices", "plain_indices", "values", "size"],
        };
        self.child("layout", layout)?;
        names.iter().zip(parts).try_for_each(|(name, &part)| self.child(name, part))
    }

    fn storage(&mut self, storage: Value) -> Result<View> {
        let view = |pickle: &Pickle, storage, storages: &Storages| match pickle.node(storage) {
            Some(Node::Persistent(id)) => {
                match pickle.str(id).and_then(|id| storages.views.get(id)) {
                    Some(view) => Ok(view.clone()),
                    None => StorageId::of(pickle, id)?.view(storages),
                }
            }
            _ => Err("is a tensor without a storage".into()),
        };
        let embedded = match self.pickle.call(storage) {
            Some(("torch.storage._load_from_bytes", call)) => call.arguments.first(),
            _ => None,
        };
        let Some(file) = embedded.and_then(|&bytes| self.pickle.bytes(bytes)) else {
            return view(self.pickle, storage, self.storages).map_err(|reason| self.error(reason));
        };
        self.spend(file.len() as usize / 64)?;
        let (pickle, storages) = legacy::load(file.span()?)?;
        self.spend(64 * pickle.nodes.len())?;
        view(&pickle, pickle.root, &storages).map_err(|reason| self.error(reason))
    }
}

/// Whether a storage has several quantized elements in each byte.
fn is_packed(pickle: &Pickle, storage: Value) -> bool {
    let Some(Node::Persistent(id)) = pickle.node(storage) else { return false };
    let class = pickle.list(id).and_then(|id| pickle.global(*id.get(1)?));
    matches!(class, Some("torch.QUInt4x2Storage" | "torch.QUInt2x4Storage"))
}

fn strided(
    pickle: &Pickle,
    storage: View,
    arguments: &[Value],
    dtype: Option<&Value>,
    flags: Option<&Value>,
) -> Reason<Array> {
    let layout = match *arguments {
        [_, offset, shape, strides, ..] => {
            pickle.size(offset).zip(pickle.sizes(shape)).zip(pickle.sizes(strides))
        }
        _ => None,
    };
    let ((offset, shape), strides) = layout.ok_or("has a damaged offset, size or stride")?;
    let element = dtype.map_or(Ok(storage.element), |&dtype| element(pickle, dtype))?;
    let is_set = |flag| flags.and_then(|&flags| pickle.get(flags, flag)) == Some(Value::Bool(true));
    let (is_negated, is_conjugated) = (is_set("neg"), is_set("conj"));
    View { element, offset, shape, strides, is_negated, is_conjugated, ..storage }.array()
}
