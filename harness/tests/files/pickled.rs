//! Small checkpoints, as `pickle.dump` writes a dictionary of NumPy's arrays and Python's values.

#[derive(Clone, Default)]
pub struct Pickled(Vec<(String, Vec<u8>)>);

fn text(text: &str) -> Vec<u8> {
    [&[0x8c, text.len() as u8], text.as_bytes()].concat()
}

impl Pickled {
    fn with(mut self, name: &str, value: Vec<u8>) -> Self {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = value,
            None => self.0.push((name.into(), value)),
        }
        self
    }

    pub fn tensor(self, name: &str, shape: &[u8], values: &[f32]) -> Self {
        let mut array = b"cnumpy.core.numeric\n_frombuffer\n(C".to_vec();
        array.push(4 * values.len() as u8);
        array.extend(bytemuck::cast_slice::<_, u8>(values));
        array.extend(b"cnumpy\ndtype\n\x8c\x02f4\x85RK\x03\x8c\x01<\x86b(");
        array.extend(shape.iter().flat_map(|&size| [b'K', size]));
        array.extend(b"t\x8c\x01CtR");
        self.with(name, array)
    }

    pub fn vector(self, name: &str, values: &[f32]) -> Self {
        self.tensor(name, &[values.len() as u8], values)
    }

    pub fn integer(self, name: &str, value: u8) -> Self {
        self.with(name, vec![b'K', value])
    }

    pub fn float(self, name: &str, value: f64) -> Self {
        self.with(name, [&b"G"[..], &value.to_be_bytes()].concat())
    }

    pub fn text(self, name: &str, value: &str) -> Self {
        self.with(name, text(value))
    }

    pub fn none(self, name: &str) -> Self {
        self.with(name, b"N".into())
    }

    /// The same object as `other`, under a second name.
    pub fn shared(self, name: &str, other: &str) -> Self {
        let index = self.0.iter().position(|(known, _)| known == other).unwrap();
        self.with(name, vec![b'h', index as u8])
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut pickle = b"\x80\x04}".to_vec();
        for (index, (name, value)) in self.0.iter().enumerate() {
            pickle.extend([&text(name), &value[..], &[b'q', index as u8, b's']].concat());
        }
        [pickle, b".".to_vec()].concat()
    }
}
