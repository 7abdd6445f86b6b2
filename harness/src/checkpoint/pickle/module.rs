//! Whole modules, under the names of their `state_dict()`.

use std::collections::HashSet;

use super::graph::{Node, Object, Value};
use super::walk::Walker;
use crate::Result;

const PARTS: [&str; 3] = ["_parameters", "_buffers", "_modules"];
const TRANSIENT: &str = "_non_persistent_buffers_set";

impl Walker<'_> {
    /// Adds the leaves of a module. False if the object is none.
    pub(super) fn module(&mut self, class: &str, object: Object) -> Result<bool> {
        let pickle = self.pickle;
        if let (true, Some(&inner)) =
            (class.ends_with(".OptimizedModule"), object.arguments.first())
        {
            // The rest of what `torch.compile` saves is the compiler's settings.
            return self.child("_orig_mod", inner).map(|()| true);
        }
        // `torch.fx` passes a module's attributes to a function.
        let passed = object.arguments.first().filter(|_| class.starts_with("torch.fx."));
        let holder = passed.copied().unwrap_or(object.state);
        let Some(fields) = pickle.dict(holder) else { return Ok(false) };
        self.spend(fields.len())?;
        if class.starts_with("__torch__.") {
            return self.scripted(fields).map(|()| true);
        }
        let parts = PARTS.map(|part| pickle.dict(pickle.get(holder, part)?));
        let [Some(parameters), Some(buffers), Some(modules)] = parts else { return Ok(false) };
        let transient: HashSet<_> =
            match pickle.get(holder, TRANSIENT).and_then(|set| pickle.node(set)) {
                Some(Node::Set(names)) => names.iter().map(|&name| pickle.str(name)).collect(),
                _ => HashSet::new(),
            };
        self.spend(transient.len() + parameters.len() + buffers.len() + modules.len())?;
        let is_saved = |[name, _]: &[Value; 2]| !transient.contains(&pickle.str(*name));
        let members = parameters.iter().chain(buffers).chain(modules);
        let (saved, mut others): (Vec<_>, Vec<_>) =
            members.filter(|[_, member]| *member != Value::None).copied().partition(is_saved);
        others
            .extend(fields.iter().filter(|[name, _]| !pickle.str(*name).is_some_and(is_internal)));
        self.entries(&saved)?;
        self.attributes(|walker| {
            walker.child("__class__", object.class)?;
            walker.entries(&others)?;
            walker.layer_order(modules)?;
            walker.requires_grad(parameters)
        })?;
        Ok(true)
    }

    /// A `Sequential` runs its layers in this order, whatever their names.
    fn layer_order(&mut self, modules: &[[Value; 2]]) -> Result<()> {
        if modules.len() < 2 {
            return Ok(());
        }
        let names: Vec<_> = modules.iter().map(|[name, _]| *name).collect();
        let order = self.repr_all(&names, false)?;
        self.below("_modules", |walker| walker.text(&order))
    }

    fn requires_grad(&mut self, parameters: &[[Value; 2]]) -> Result<()> {
        let pickle = self.pickle;
        for &[name, parameter] in parameters {
            let call = pickle.call(parameter).filter(|(class, _)| class.contains("_parameter"));
            let flag = call.and_then(|(_, call)| call.arguments.get(1));
            if let Some((name, &flag)) = pickle.str(name).zip(flag) {
                self.child(format_args!("{name}.requires_grad"), flag)?;
            }
        }
        Ok(())
    }

    /// TorchScript keeps tensors, submodules and settings side by side.
    fn scripted(&mut self, fields: &[[Value; 2]]) -> Result<()> {
        let is_state = |[_, field]: &[Value; 2]| {
            let class = self.pickle.call(*field).map_or("", |(class, _)| class);
            class.starts_with("__torch__.") || class.starts_with("torch._utils._rebuild")
        };
        let (saved, others): (Vec<_>, Vec<_>) = fields.iter().copied().partition(is_state);
        self.entries(&saved)?;
        self.attributes(|walker| walker.entries(&others))
    }
}

/// PyTorch's own bookkeeping. Hooks are keyed by a counter, which differs from run to run.
fn is_internal(field: &str) -> bool {
    let is_private = field.starts_with('_');
    PARTS.contains(&field)
        || field == TRANSIENT
        || field == "_is_torch_compile"
        || (is_private && (field.contains("hook") || field.starts_with("_flat_weight")))
}
