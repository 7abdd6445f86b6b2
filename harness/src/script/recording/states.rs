//! The tensors that a run stored in full, under the names and roles that the rules know.

pub use super::store::Store;
use super::{Kind, Part, Rank, TensorName, Trait, Value};
use crate::state::{Component, Name, Placement, Role, TensorInfo, Tensors};

impl Kind {
    /// The component of an object's tensors. A model's buffers are `Statistics` instead.
    pub fn component(self) -> Component {
        match self {
            Self::Model | Self::Parameter => Component::Parameters,
            Self::Average | Self::Shadow => Component::Ema,
            Self::Optimizer => Component::Optimizer,
            Self::Scheduler => Component::Scheduler,
            Self::Scaler => Component::Scaler,
            Self::Sampler => Component::Data,
            Self::Generator => Component::Rng,
        }
    }
}

impl Rank {
    pub fn tensors<'a>(
        &self,
        values: impl IntoIterator<Item = &'a Value>,
        store: &mut Store,
    ) -> Tensors {
        values.into_iter().map(|value| (self.name(value), store.array(value))).collect()
    }

    /// The component of a part of an object.
    pub fn component(&self, object: &str, part: Part) -> Component {
        match (self.kind(object).unwrap_or(Kind::Model), part) {
            (_, Part::Gradients) => Component::Gradients,
            (Kind::Model, Part::Buffers) => Component::Statistics,
            (kind, _) => kind.component(),
        }
    }

    pub fn name(&self, value: &Value) -> Name {
        let (object, key) = (value.object.clone(), value.key.clone());
        self.name_of(&TensorName { part: value.part, object, key })
    }

    /// The script's name for the object is a part of it where there are several of its kind.
    pub fn name_of(&self, value: &TensorName) -> Name {
        let kind = self.kind(&value.object).unwrap_or(Kind::Model);
        let same_kind =
            self.objects.values().filter(|one| one.kind.component() == kind.component());
        let is_alone = same_kind.count() == 1 && kind != Kind::Parameter;
        let object = if is_alone { "" } else { &value.object };
        let component = self.component(&value.object, value.part);
        let words = match component {
            Component::Gradients if kind == Kind::Optimizer => ["grad", "", &value.key],
            Component::Gradients => ["grad", object, &value.key],
            Component::Parameters => ["model", object, &value.key],
            Component::Statistics if Role::of(&value.key).is_statistic() => {
                ["model", object, &value.key]
            }
            _ => [component.name(), object, &value.key],
        };
        let mut text =
            words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(".");
        if value.part == Part::PendingGradients {
            text += ".grad";
        }
        let mut info = TensorInfo::new(component, &text);
        if self.has(&value.object, Trait::Sharded) {
            info.placement = Placement::Sharded;
        }
        Name::new(text, info)
    }
}
