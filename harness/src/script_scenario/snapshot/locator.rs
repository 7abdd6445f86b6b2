//! One short digest of many tensors, from which a change can be traced to its tensor or its layer.
//!
//! A digest for each tensor, step and rank would make a snapshot too large to read. So it holds
//! three sums of the tensors' digests, modulo a prime: a plain one, one weighted by each tensor's
//! number, and one by its layer's number. If only tensor `n` changes, the second sum moves `n` times
//! as far as the first. If only tensors of layer `n` change, the third does.

use crate::script::StateTensor;

/// The largest prime below 2²¹, so that three sums fit into 64 bits.
const PRIME: u64 = 2_097_143;
const BITS: u32 = 21;

/// Where a change lies.
#[derive(Debug, PartialEq, Eq)]
pub enum Place<'a> {
    Tensor(&'a str),
    Layer(&'a str),
    Several,
}

/// Sixteen hex digits.
pub fn digest(tensors: &[(&StateTensor, &str)]) -> String {
    let mut sums = [0; 3];
    for (weights, (_, digest)) in weights(tensors).zip(tensors) {
        // With the number in it, two tensors that exchange their values change the plain sum too.
        let hash = blake3::hash(format!("{} {digest}", weights[1]).as_bytes());
        let value = u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]) % PRIME;
        sums = [0, 1, 2].map(|at| (sums[at] + weights[at] * value) % PRIME);
    }
    format!("{:016x}", sums.iter().fold(0, |packed, sum| packed << BITS | sum))
}

/// What has changed in `tensors`, whose digest was `earlier`.
pub fn locate<'a>(tensors: &[(&'a StateTensor, &str)], earlier: &str) -> Place<'a> {
    let (Some(now), Some(then)) = (sums(&digest(tensors)), sums(earlier)) else {
        return Place::Several;
    };
    let moved = [0, 1, 2].map(|at| (now[at] + PRIME - then[at] % PRIME) % PRIME);
    let fits = |weights: &[u64; 3], at: usize| {
        moved[0] != 0 && weights[at] * moved[0] % PRIME == moved[at]
    };
    let mut in_layer = weights(tensors).zip(tensors).filter(|(weights, _)| fits(weights, 2));
    match in_layer.clone().find(|(weights, _)| fits(weights, 1)) {
        Some((_, (tensor, _))) => Place::Tensor(&tensor.name),
        None => {
            in_layer.next().map_or(Place::Several, |(_, (tensor, _))| Place::Layer(layer(tensor)))
        }
    }
}

fn sums(digest: &str) -> Option<[u64; 3]> {
    let packed = u64::from_str_radix(digest, 16).ok()?;
    Some([2, 1, 0].map(|at| (packed >> (at * BITS)) % (1 << BITS)))
}

/// For each tensor: 1, its number, and its layer's number. Numbers count from 1.
fn weights(tensors: &[(&StateTensor, &str)]) -> impl Iterator<Item = [u64; 3]> + Clone {
    (1..).zip(tensors).scan((None, 0), |(last, layers), (number, (tensor, _))| {
        *layers += u64::from(last.replace(layer(tensor)) != Some(layer(tensor)));
        Some([1, number, *layers])
    })
}

/// `model.fc` of `model.fc.weight`, and `optimizer.fc` of `optimizer.fc.weight.exp_avg`.
fn layer(tensor: &StateTensor) -> &str {
    let words = if tensor.part == "optimizer" { 2 } else { 1 };
    tensor.name.rsplitn(words + 1, '.').last().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_traced_to_its_tensor_or_layer_and_never_to_another() {
        let tensor = |index: usize| StateTensor {
            part: "parameters".into(),
            name: format!("model.{}.{}", index / 2, ["weight", "bias"][index % 2]),
            shape: Vec::new(),
        };
        let tensors = Vec::from_iter((0..40).map(tensor));
        let with = |changed: &[usize]| {
            let digest = |index| if changed.contains(&index) { "new" } else { "old" };
            Vec::from_iter(tensors.iter().enumerate().map(|(index, one)| (one, digest(index))))
        };
        let earlier = digest(&with(&[]));
        for (first, tensor) in tensors.iter().enumerate() {
            for second in first..40 {
                let expected = match second - first {
                    0 => Place::Tensor(&tensor.name),
                    1 if first % 2 == 0 => Place::Layer(layer(tensor)),
                    _ => Place::Several,
                };
                assert_eq!(locate(&with(&[first, second]), &earlier), expected);
            }
        }
    }
}
