//! The digest of a tensor's bits.
//!
//! Each pair of elements is mixed with its position, and the results are added modulo 2⁶⁴. Integer
//! addition is associative, so any tree of threads, vectors or warps gives the same digest. The
//! mixer is a bijection, so a change to one element always shows. It detects accidents, and is not
//! a cryptographic hash.

/// What every NaN is hashed as: processors disagree about the sign and payload of one.
pub const CANONICAL_NAN: u32 = 0x7fc0_0000;

/// An element's bits, with all NaNs made equal.
#[inline(always)]
pub fn canonical(value: f32) -> u32 {
    if value.is_nan() { CANONICAL_NAN } else { value.to_bits() }
}

/// What the 64-bit `word` at `position` adds to a digest. The constants are SplitMix64's.
#[inline(always)]
pub fn term(position: u64, word: u64) -> u64 {
    let keyed = word.wrapping_add((position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mixed = (keyed ^ (keyed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// What `values` add to the digest of a tensor in which they begin at element `2 * first_pair`.
/// A last element with no partner is paired with zero.
#[inline(always)]
pub fn of_part(values: &[f32], first_pair: u64) -> u64 {
    let (pairs, rest) = values.as_chunks::<2>();
    let word = |low: f32, high: f32| u64::from(canonical(low)) | u64::from(canonical(high)) << 32;
    let last = rest.first().map_or(0, |&low| term(first_pair + pairs.len() as u64, word(low, 0.0)));
    pairs.iter().enumerate().fold(last, |sum, (index, &[low, high])| {
        sum.wrapping_add(term(first_pair + index as u64, word(low, high)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_the_sign_of_zero_show() {
        assert_ne!(of_part(&[1.0, 2.0, 3.0, 4.0], 0), of_part(&[3.0, 4.0, 1.0, 2.0], 0));
        assert_ne!(of_part(&[0.0], 0), of_part(&[-0.0], 0));
    }

    #[test]
    fn every_nan_has_one_digest() {
        assert_eq!(of_part(&[f32::NAN], 0), of_part(&[f32::from_bits(0xffc0_1234)], 0));
    }

    #[test]
    fn parts_add_up_to_the_whole() {
        let values = [1.0, 2.0, 3.0, 4.0, 5.0];
        assert_eq!(
            of_part(&values, 0),
            of_part(&values[..2], 0).wrapping_add(of_part(&values[2..], 1))
        );
    }
}
