//! What a set of vector instructions must provide.

use std::ops::{Add, Mul, Sub};

/// The maximum number of lanes in a [`Vector`].
pub const MAX_LANES: usize = 16;

/// Numbers side by side, which `+` adds lane by lane.
///
/// # Safety
/// The type is laid out as an array of its elements. Its operators are safe, so a value may be
/// made only on a processor with the type's instructions.
pub unsafe trait Lanes: Copy + Add<Output = Self> {
    type Element: Add<Output = Self::Element> + Copy + Default + Send;
}

/// A register of `f32`.
///
/// # Safety
/// Every method needs a processor with the type's instructions, and a pointer must be valid for
/// the lanes that are read or written.
pub trait Vector: Lanes<Element = f32> + Sub<Output = Self> + Mul<Output = Self> + Sync {
    /// A register of `f64`.
    type Half: Lanes<Element = f64>;
    const NAME: &str;
    const LANES: usize;
    /// How many of them the processor has.
    const REGISTERS: usize;

    /// Calls `body` from a function that is compiled with the instructions.
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R;
    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    /// self · factor + addend, with one rounding.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Itself where `gate` is positive or NaN, else +0.
    unsafe fn gated(self, gate: Self) -> Self;
    unsafe fn widen(self) -> Wide<Self>;
    /// sum + of². A widened `f32` has an exact square, so this may be fused or not.
    unsafe fn add_square(sum: Self::Half, of: Self::Half) -> Self::Half;
    /// The lanes of both in turn: those of their lower halves, then those of their upper halves.
    unsafe fn interleave(self, other: Self) -> [Self; 2];

    /// Writes past the cache, which saves reading what is overwritten. `to` is aligned to the
    /// vector, and the thread calls [`end_streams`](Self::end_streams) before anything else uses it.
    #[inline(always)]
    unsafe fn stream(self, to: *mut f32) {
        // SAFETY: the caller guarantees that the pointer is valid.
        unsafe { self.store(to) }
    }

    #[inline(always)]
    unsafe fn end_streams() {}

    /// Reads the first `count` lanes. The others are zero.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller guarantees that `count` elements are valid, and no vector is longer
        // than `lanes`.
        unsafe {
            for (lane, value) in lanes[..Self::LANES].iter_mut().enumerate() {
                *value = if lane < count { *from.add(lane) } else { 0.0 };
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Writes the first `count` lanes.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller guarantees that `count` elements are valid, and no vector is longer
        // than `lanes`.
        unsafe {
            self.store(lanes.as_mut_ptr());
            for (lane, &value) in lanes[..Self::LANES].iter().enumerate() {
                if lane < count {
                    *to.add(lane) = value;
                }
            }
        }
    }
}

/// A vector's lanes as `f64`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Wide<V: Vector>(pub [V::Half; 2]);

// SAFETY: two arrays end to end are an array, and their operators are all that it uses.
unsafe impl<V: Vector> Lanes for Wide<V> {
    type Element = f64;
}

impl<V: Vector> Add for Wide<V> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

/// Asks for a cache line in the core's L2. Any address is allowed, since it is only a hint.
#[inline(always)]
#[allow(unused_variables, reason = "some processors are given no hint")]
pub fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every such processor has the instruction, and it never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Implements methods of [`Vector`] that are one expression of intrinsics each.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the caller guarantees that the instructions exist and the pointers are valid.
            unsafe { $body }
        }
    )*};
}
pub(super) use intrinsics;

/// Declares a register's type, and its operators as one function each.
macro_rules! operators {
    ($type:ident($register:ty) of $element:ty: $($trait:ident $method:ident $function:ident),*) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $type($register);

        // SAFETY: a register is an array of its lanes, and only `unsafe` methods make one.
        unsafe impl Lanes for $type {
            type Element = $element;
        }

        $(impl std::ops::$trait for $type {
            type Output = Self;

            #[inline(always)]
            #[allow(unused_unsafe, reason = "plain Rust needs none")]
            fn $method(self, other: Self) -> Self {
                // SAFETY: a value exists only where the processor has its instructions.
                Self(unsafe { $function(self.0, other.0) })
            }
        })*
    };
}
pub(super) use operators;
