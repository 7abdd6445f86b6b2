//! Seeded damage to every fixture: an error that names the file, or an answer, but never a panic.

use std::path::Path;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use replicheck::files::{self, DiffOptions};
use zip::CompressionMethod::Stored;

use crate::support::*;

const ROUNDS: u64 = 40;

/// One to three edits, of the kinds that disks, transfers and careless writers make.
fn mutated(bytes: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (bytes.to_vec(), ChaCha8Rng::seed_from_u64(seed));
    let mut below = |bound: usize| (random.next_u64() % bound as u64) as usize;
    for _ in 0..=below(3) {
        let at = below(bytes.len());
        let run = at..(at + 1 + below(8)).min(bytes.len());
        match below(6) {
            0 => bytes[at] ^= 1 << below(8),
            1 => bytes[at] = below(256) as u8,
            2 => bytes[run].fill([0, 0x7f, 0xff][below(3)]),
            3 => _ = bytes.splice(at..at, bytes[run].to_vec()),
            4 => _ = bytes.splice(run, [0]),
            _ => bytes[at] = bytes[below(bytes.len())],
        }
    }
    bytes
}

/// Whether the damaged checkpoint passed for the sound one, unless it was refused.
fn verdict(sound: &str, damaged: &Path, seed: u64) -> Option<bool> {
    let diff = || files::diff(fixture(sound), damaged, &DiffOptions::default(), &());
    let outcome = std::panic::catch_unwind(|| files::inspect(damaged, &()).and_then(|_| diff()));
    let outcome = outcome.unwrap_or_else(|_| panic!("{sound} with seed {seed}"));
    let is_named = |error: &replicheck::Error| error.to_string().contains("damaged-copy");
    assert!(outcome.as_ref().err().is_none_or(is_named), "{sound} with seed {seed}: {outcome:?}");
    outcome.ok().map(|report| report.passed())
}

/// Both outcomes are common, so the damage neither misses the readers nor stops at their door.
fn assert_mixed(verdicts: &[Option<bool>]) {
    let refused = verdicts.iter().filter(|verdict| verdict.is_none()).count();
    assert!((verdicts.len() / 5..verdicts.len() * 49 / 50).contains(&refused), "{refused}");
}

#[test]
fn any_file_of_any_fixture() {
    let mut verdicts = Vec::new();
    let sharded = ["fsdp_and_tp", "mixed", "no_collectives", "safetensors", "sharded_tensor"];
    let others = names_in(&fixture("")).into_iter().filter(|name| name != "shards");
    for name in others.chain(sharded.map(|name| format!("shards/{name}"))) {
        let is_folder = fixture(&name).is_dir();
        let files = if is_folder { names_in(&fixture(&name)) } else { vec![String::new()] };
        for seed in 0..ROUNDS {
            let (folder, file) = (Folder::new(), &files[seed as usize % files.len()]);
            let inside = |outer: &str| [outer, file].join(if is_folder { "/" } else { "" });
            folder.copy(&name, "damaged-copy");
            folder.write(&inside("damaged-copy"), mutated(&bytes_of(&inside(&name)), seed));
            verdicts.push(verdict(&name, &folder.path("damaged-copy"), seed));
        }
    }
    assert_mixed(&verdicts);
}

#[test]
fn the_pickle_in_an_archive_whose_checksums_are_right() {
    let (folder, mut verdicts) = (Folder::new(), Vec::new());
    for name in ["views.pt", "dtypes.pt", "unusual.pt", "module.pt", "training.pt", "protocol5.pt"]
    {
        for seed in 0..4 * ROUNDS {
            let mut members = unzip(&bytes_of(name));
            members[0].1 = mutated(&members[0].1, seed);
            folder.write("damaged-copy", zip(&members, Stored));
            verdicts.push(verdict(name, &folder.path("damaged-copy"), seed));
        }
    }
    assert_mixed(&verdicts);
}

#[test]
fn the_pickles_that_say_where_zeros_slices_lie() {
    let mut verdicts = Vec::new();
    for name in ["shards/zero1", "shards/zero3"] {
        let files = names_in(&fixture(name));
        for seed in 0..2 * ROUNDS {
            let (folder, file) = (Folder::new(), &files[seed as usize % files.len()]);
            let mut members = unzip(&bytes_of(&format!("{name}/{file}")));
            members[0].1 = mutated(&members[0].1, seed);
            folder
                .copy(name, "damaged-copy")
                .write(&format!("damaged-copy/{file}"), zip(&members, Stored));
            verdicts.push(verdict(name, &folder.path("damaged-copy"), seed));
        }
    }
    assert_mixed(&verdicts);
}

#[test]
fn no_change_to_the_data_passes_for_equal() {
    let folder = Folder::new();
    for (name, data) in [("indexed/b.safetensors", 104), ("fortran.npy", 96), ("scalar.npy", 1)] {
        let sound = bytes_of(name);
        for at in sound.len() - data..sound.len() {
            let mut damaged = sound.clone();
            damaged[at] ^= 1 << (at % 8);
            folder.write("damaged-copy", damaged);
            let verdict = verdict(name, &folder.path("damaged-copy"), at as u64);
            assert_eq!(verdict, Some(false), "{name} at byte {at}");
        }
    }
}
