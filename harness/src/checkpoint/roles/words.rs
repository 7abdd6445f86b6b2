//! Names are matched by whole words, so that an `upsampler` is not a sampler.

/// The words of a name. They end at anything that is not a letter, and where camelCase has a hump.
pub fn words(name: &str) -> impl Iterator<Item = &[u8]> {
    let parts = name.split(|letter: char| !letter.is_alphabetic());
    let is_one_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    parts.flat_map(move |part| part.as_bytes().chunk_by(is_one_word))
}

pub fn is_one_of(word: &[u8], known: &[&str]) -> bool {
    known.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

pub fn has_word(name: &str, known: &[&str]) -> bool {
    words(name).any(|word| is_one_of(word, known))
}

/// Whether people usually keep a whole model under this key, such as `model_state_dict`.
pub fn is_model_key(key: &str) -> bool {
    const WORDS: [&str; 9] =
        ["model", "net", "network", "state", "dict", "statedict", "weights", "params", "sd"];
    // Digits count here: `net1` and `net2` are two layers.
    key.split(['_', '-']).all(|word| is_one_of(word.as_bytes(), &WORDS))
}
