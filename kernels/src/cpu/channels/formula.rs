//! The functions that a pass applies to each vector of its inputs.

/// An output from a channel's `K` constants and each input. Mark it `#[inline(always)]`.
pub trait Formula<V, const K: usize>: Fn([V; K], V, V) -> V + Copy + Sync {}
impl<V, const K: usize, F: Fn([V; K], V, V) -> V + Copy + Sync> Formula<V, K> for F {}

/// Sums with the terms added that a channel's `K` constants and each input give. Where all of
/// those are zero, the terms must be. Mark it `#[inline(always)]`.
pub trait Terms<V, const K: usize, S>: Fn(S, [V; K], V, V) -> S + Copy + Sync {}
impl<V, const K: usize, S, F: Fn(S, [V; K], V, V) -> S + Copy + Sync> Terms<V, K, S> for F {}
