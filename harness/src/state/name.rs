//! A tensor's name, which carries what is known about the tensor.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{Component, Role, TensorInfo};

/// The key of a tensor in a state. Two names are equal if their text is.
#[derive(Clone)]
pub struct Name {
    text: Arc<str>,
    pub info: TensorInfo,
}

impl Name {
    pub fn new(text: impl Into<Arc<str>>, info: TensorInfo) -> Self {
        Self { text: text.into(), info }
    }

    /// The same tensor under another name.
    pub fn renamed(&self, text: impl AsRef<str>) -> Self {
        // Most names stay as they are, and then share their text.
        let text = text.as_ref();
        if text == &*self.text { self.clone() } else { Self::new(text, self.info) }
    }

    pub fn component(&self) -> Component {
        self.info.component
    }

    pub fn role(&self) -> Role {
        self.info.role
    }
}

/// A name that replicheck chose, such as `model.bn.running_mean`. Names from users' files get their
/// roles in `checkpoint/roles`.
impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text, TensorInfo::of_own_name(text))
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        self
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}
