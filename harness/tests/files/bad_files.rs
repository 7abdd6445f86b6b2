//! A bad file is refused with its name and the reason.

use serde_json::json;
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::*;

/// Every command refuses it, and `convert` writes nothing.
#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, reason: &str) {
    let folder = Folder::new();
    folder.write("bad.pt", bytes);
    for line in ["inspect bad.pt", "diff @weights.pt bad.pt", "convert bad.pt out.safetensors"] {
        folder.run(line).is_refused(&["bad.pt", reason]);
    }
    assert_eq!(names_in(&folder.path("")), ["bad.pt"]);
}

#[test]
fn what_is_no_checkpoint_is_called_what_it_is() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    assert_refused("", "empty");
    assert_refused(pointer, "Git LFS pointer");
    assert_refused(format!("\u{feff}{}", pointer.replace('\n', "\r\n")), "Git LFS pointer");
    assert_refused("<!DOCTYPE html>", "download");
    assert_refused(b"\x1f\x8b\x08", "gzip");
    assert_refused([0; 4096], "zeros");
    assert_refused("epoch,loss\n1,0.5\n", "not a checkpoint");
    assert_refused(r#"{"layers": 2}"#, "no index");
    assert_refused(zip(&vec![("a.txt".into(), b"words".into())], Stored), "no checkpoint");
    assert_refused(b"\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81.", "joblib");
    assert_refused(b"\x80\x02}.", "no tensor");
    run("inspect absent.pt").is_refused(&["absent.pt", "no such file"]);
    run("inspect .").is_refused(&["no checkpoint"]);
}

#[test]
fn a_file_cut_anywhere_is_called_cut_short() {
    let folder = Folder::new();
    for name in [
        "weights.pt",
        "views_legacy.pt",
        "indexed/a.safetensors",
        "fortran.npy",
        "dictionary.npy",
        "compressed.npz",
        "gluon.params",
        "protocol4.pkl",
        "oldest.pt",
    ] {
        let whole = bytes_of(name);
        // A tar archive is told by its second header, and ends in padding.
        let (first, end) = match name {
            "oldest.pt" => (1536, whole.iter().rposition(|&byte| byte != 0).unwrap()),
            _ => (1, whole.len()),
        };
        for len in (first..end).filter(|len| len < &64 || len % 7 == 0 || len + 32 > end) {
            folder.write("cut", &whole[..len]);
            let error = replicheck::files::inspect(folder.path("cut"), &()).err();
            let message = error.map_or(String::new(), |error| error.to_string());
            assert!(message.contains("cut short"), "{name} at {len}: {message}");
        }
    }
}

#[test]
fn a_flipped_bit_in_an_archive_fails_its_checksum() {
    for (name, member) in
        [("weights.pt", "data/0"), ("weights.pt", "data.pkl"), ("weights.npz", "")]
    {
        let mut file = bytes_of(name);
        let (_, data) = unzip(&file).into_iter().find(|(name, _)| name.ends_with(member)).unwrap();
        let last = position(&file, &data) + data.len() - 1;
        file[last] ^= 1;
        assert_refused(file, "CRC");
    }
}

#[test]
fn sizes_that_lie_are_refused() {
    let entry = |shape: &[u64], range: [u64; 2]| json!({"dtype": "F32", "shape": shape, "data_offsets": range});
    assert_refused(with_header(json!({"w": entry(&[3], [0, 8])}), &[0; 8]), "do not fit");
    assert_refused(with_header(json!({"w": entry(&[1 << 62, 4], [0, 0])}), &[]), "do not fit");
    assert_refused(with_header(json!({"w": entry(&[1], [0, 4])}), &[0; 8]), "extra bytes");
    let twice = json!({"a": entry(&[2], [0, 8]), "b": entry(&[1], [4, 8])});
    assert_refused(with_header(twice, &[0; 8]), "overlaps");
    assert_refused([&[0xff; 8][..], b"{\"w\":"].concat(), "cut short");
    assert_refused(npy("(1000000000000,)", &[1.0]), "cut short");
    assert_refused(npy("(1,)", &[1.0, 2.0]), "4 extra bytes");
    assert_refused(npy("(4294967296, 4294967296)", &[1.0]), "size");
    assert_refused([0x112, 0, u64::MAX].map(u64::to_le_bytes).concat(), "cut short");
    assert_refused(b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x7f.", "cut short");
}

/// `bare.pt`, whose tensor has the shape (2, 3, 4) and the strides (12, 4, 1), with another layout.
fn with_layout(shape: &[u8], strides: &[u8]) -> Vec<u8> {
    let mut members = unzip(&bytes_of("bare.pt"));
    let pickle = replaced(&members[0].1, b"K\x02K\x03K\x04", shape);
    members[0].1 = replaced(&pickle, b"K\x0cK\x04K\x01", strides);
    zip(&members, Stored)
}

#[test]
fn a_view_must_lie_in_its_storage_and_not_repeat_it_without_bound() {
    assert_refused(with_layout(b"K\x03K\x03K\x04", b"K\x0cK\x04K\x01"), "runs past");
    assert_refused(with_layout(b"M\xff\xffM\xff\xffM\xff\xff", b"K\0K\0K\0"), "expands");
    let mut members = unzip(&bytes_of("bare.pt"));
    members.retain(|(name, _)| !name.ends_with("data/0"));
    assert_refused(zip(&members, Stored), "storage `0`, which is missing");
}

#[test]
fn deep_nesting_is_refused() {
    assert_refused([&b"\x80\x02N"[..], &[0x85; 100_000], b"."].concat(), "too deep");
    let header = format!("{{\"__metadata__\":{}", "[".repeat(100_000));
    assert_refused([&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat(), "damaged");
}

#[test]
fn a_pickle_that_doubles_at_every_level_is_refused() {
    let folder = Folder::new();
    folder.write("bomb", [&b"\x80\x02N"[..], &b"2\x86".repeat(60), b"."].concat());
    folder.run("inspect bomb").is_refused(&["bomb", "expands"]);
}

#[test]
fn a_zip_member_is_held_to_its_stated_size_and_that_to_a_limit() {
    let file = zip(&vec![("w.npy".into(), npy("(1000,)", &[0.0; 1000]))], Deflated);
    let stating = |size: u32| {
        let (mut file, entry) = (file.clone(), position(&file, b"PK\x01\x02"));
        [22, entry + 24]
            .iter()
            .for_each(|&at| file[at..at + 4].copy_from_slice(&size.to_le_bytes()));
        file
    };
    assert_refused(stating(4_000_000_000), "over the limit");
    assert_refused(stating(200), "cut short");
}
