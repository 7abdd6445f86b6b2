//! A kernel's arguments, laid out as C lays them out.

/// The bytes in an element of a tensor.
pub const ELEMENT: usize = size_of::<f32>();

/// One or more parameters of a kernel.
pub trait Argument {
    /// Appends its 32-bit words, after any padding that it needs.
    fn pack(&self, words: &mut Vec<u32>);
}

impl Argument for u32 {
    fn pack(&self, words: &mut Vec<u32>) {
        words.push(*self);
    }
}

impl Argument for bool {
    fn pack(&self, words: &mut Vec<u32>) {
        words.push(u32::from(*self));
    }
}

impl Argument for f32 {
    fn pack(&self, words: &mut Vec<u32>) {
        words.push(self.to_bits());
    }
}

impl Argument for u64 {
    fn pack(&self, words: &mut Vec<u32>) {
        words.resize(words.len().next_multiple_of(2), 0);
        words.extend([*self as u32, (*self >> 32) as u32]);
    }
}

impl Argument for f64 {
    fn pack(&self, words: &mut Vec<u32>) {
        self.to_bits().pack(words);
    }
}

impl<T: Argument + ?Sized> Argument for &T {
    fn pack(&self, words: &mut Vec<u32>) {
        (**self).pack(words);
    }
}

impl<T: Argument> Argument for [T] {
    fn pack(&self, words: &mut Vec<u32>) {
        self.iter().for_each(|each| each.pack(words));
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    fn pack(&self, words: &mut Vec<u32>) {
        self[..].pack(words);
    }
}

/// Declares structures that have the same fields in the CUDA sources.
macro_rules! mirrored {
    ($($(#[$about:meta])* $seen:vis struct $name:ident {
        $($(#[$field_about:meta])* $field_seen:vis $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default)]
        $seen struct $name {
            $($(#[$field_about])* $field_seen $field: $type,)*
        }

        impl super::arguments::Argument for $name {
            fn pack(&self, words: &mut Vec<u32>) {
                $(super::arguments::Argument::pack(&self.$field, words);)*
            }
        }
    )*};
}
pub(super) use mirrored;

/// A place in a GPU's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Address(pub u64);

impl Address {
    /// What stands for a tensor that a kernel is not given.
    pub const NULL: Self = Self(0);

    pub fn add(self, elements: usize) -> Self {
        Self(self.0 + (elements * ELEMENT) as u64)
    }

    /// Whether four elements can be read from here in one access.
    pub fn is_aligned(&self) -> bool {
        self.0.is_multiple_of(4 * ELEMENT as u64)
    }

    /// `tensors`, and null for those that are missing.
    pub fn padded<const N: usize>(tensors: &[Self]) -> [Self; N] {
        std::array::from_fn(|index| tensors.get(index).copied().unwrap_or(Self::NULL))
    }
}

impl Argument for Address {
    fn pack(&self, words: &mut Vec<u32>) {
        self.0.pack(words);
    }
}

mirrored! {
    /// Divides a number `n` below 2³¹ as `((n · magic >> 32) + n) >> shift`.
    pub struct Divisor {
        value: u32,
        magic: u32,
        shift: u32,
    }
}

impl Divisor {
    /// Nothing is divided by an empty axis, so zero may stand for one.
    pub fn new(value: usize) -> Self {
        let value = value.max(1) as u64;
        let shift = value.next_power_of_two().ilog2();
        let magic = (((1 << shift) - value) << 32) / value + 1;
        Self { value: value as u32, magic: magic as u32, shift }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_is_exact_up_to_the_index_limit() {
        let limit = (1_u32 << 31) - 1;
        for value in (1..2000).chain([50_176, 65_535, 65_537, 1 << 30, (1 << 30) + 1, limit]) {
            let Divisor { magic, shift, .. } = Divisor::new(value as usize);
            let last = limit / value * value;
            for n in [0, 1, value - 1, value, last - 1, last, limit] {
                let high = ((u64::from(n) * u64::from(magic)) >> 32) as u32;
                assert_eq!(high.wrapping_add(n) >> shift, n / value, "{n} / {value}");
            }
        }
    }

    #[test]
    fn a_pointer_is_aligned_and_nothing_pads_the_end() {
        let mut words = Vec::new();
        let arguments: [&dyn Argument; 3] = [&7_u32, &Address(1 << 32 | 2), &true];
        arguments.pack(&mut words);
        assert_eq!(words, [7, 0, 2, 1, 1]);
    }
}
