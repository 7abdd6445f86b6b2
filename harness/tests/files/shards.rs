//! Checkpoints that several ranks saved a part of each. `make_shard_fixtures.py` writes them, with
//! the whole tensors that the libraries themselves give.

use std::fs;

use serde_json::json;

use crate::support::{Folder, bytes_of, replaced, run, unzip, with_header, zip};

/// Three layers, and a step.
const LEAVES: usize = 7;
const MOMENTS: &str = "--only module.* --only *.exp_avg --only *.exp_avg_sq";

#[test]
fn the_ranks_files_are_the_whole_model() {
    for name in ["fsdp", "hybrid", "fsdp_and_tp", "no_collectives", "mixed"] {
        run(&format!("diff @shards/{name} @shards/whole.pt")).is_equal_in(LEAVES);
        run(&format!("inspect @shards/{name}")).passes();
    }
    run("diff @shards/fsdp/rank*.pt @shards/hybrid").is_equal_in(LEAVES);
    run("diff @shards/safetensors @shards/whole.pt").is_equal_in(LEAVES - 1);
    run("diff @shards/placements @shards/placements.pt").is_equal_in(4);
    run("diff @shards/sharded_tensor @shards/placements.pt --only tiles").is_equal_in(1);
}

#[test]
fn convert_writes_the_bytes_that_it_writes_for_the_whole_model() {
    let folder = Folder::new();
    folder.run("convert @shards/whole.pt whole.safetensors").passes();
    for name in ["fsdp", "hybrid", "fsdp_and_tp"] {
        folder.run(&format!("convert @shards/{name} merged.safetensors")).passes();
        let [merged, whole] = ["merged", "whole"]
            .map(|name| fs::read(folder.path(&format!("{name}.safetensors"))).unwrap());
        assert_eq!(merged, whole, "{name}");
    }
}

#[test]
fn each_rank_may_have_several_files() {
    let ranks = Folder::new();
    for rank in 0..4 {
        for (source, key) in [("fsdp", "net"), ("placements", "extra")] {
            let name = format!("ranks/{key}_world_size_4_rank_{rank}.pt");
            ranks.copy(&format!("shards/{source}/rank{rank}.pt"), &name);
        }
    }
    ranks.copy("shards/whole.pt", "whole/net.pt").copy("shards/placements.pt", "whole/extra.pt");
    ranks.run("diff ranks whole").is_equal_in(LEAVES + 4);
}

#[test]
fn a_lost_shard_is_named() {
    for (name, lost, named) in [
        ("fsdp", "rank1.pt", "rank 1"),
        ("fsdp_and_tp", "rank3.pt", "rank 3"),
        ("sharded_tensor", "rank2.pt", "rank 2"),
        ("no_collectives", "__3.metadata", "rank 3"),
        ("safetensors", "shard-00002-model-00001-of-00001.safetensors", "rank 1"),
        ("zero2", "bf16_zero_pp_rank_3_mp_rank_00_optim_states.pt", "rank 3"),
        ("zero2", "mp_rank_00_model_states.pt", "model_states"),
        ("zero3", "zero_pp_rank_2_mp_rank_00_model_states.pt", "rank 2"),
    ] {
        let folder = Folder::new();
        fs::remove_file(folder.copy(&format!("shards/{name}"), "a").path("a").join(lost)).unwrap();
        for line in ["inspect a", "diff a a", "convert a out.safetensors"] {
            folder.run(line).is_refused(&["missing", named]);
        }
    }
    let folder = Folder::new();
    folder.copy("shards/fsdp", "a").copy("shards/fsdp/rank0.pt", "a/rank1.pt");
    folder.run("inspect a").is_refused(&["missing", "rank 1"]);
}

#[test]
fn copies_of_a_shard_are_compared_with_each_other() {
    run("inspect @shards/diverged").differs_in(&["weight"]);
    let folder = Folder::new();
    folder.run("convert @shards/diverged out.safetensors").passes();
    let written = fs::read(folder.path("out.safetensors")).unwrap();
    let copies = [[0.0_f32, 0.0, 1.0, 1.0], [2.0, 2.0, 3.0, 3.0], [2.0, 2.0, 3.0, 3.0]];
    assert!(written.ends_with(bytemuck::cast_slice(&copies)));
}

#[test]
fn what_cannot_be_put_together_is_not_compared_between_ranks() {
    run("inspect @shards/partial").passes().notes("Not put together");
    run("diff @shards/partial @shards/partial").is_equal_in(4);
    run("inspect @shards/zero1/zero_pp_rank_*").passes().notes("was not given");
}

#[test]
fn one_ranks_file_is_its_values_and_their_position() {
    let mut members = unzip(&bytes_of("shards/fsdp/rank1.pt"));
    let (_, pickle) = members.iter_mut().find(|(name, _)| name.ends_with("data.pkl")).unwrap();
    *pickle = replaced(pickle, b"_hash", b"_hush");
    let folder = Folder::new();
    folder.write("other.pt", zip(&members, zip::CompressionMethod::Stored));
    folder.run("diff other.pt @shards/fsdp/rank1.pt").passes().notes("only one rank's shard");
    let moved = run("diff @shards/diverged/rank0.pt @shards/diverged/rank1.pt");
    moved.differs_in(&["weight", "weight.__shard__"]);
}

#[test]
fn zero_gives_the_weights_and_moments_that_deepspeed_gives() {
    for stage in 1..=3 {
        run(&format!("inspect @shards/zero{stage}")).passes();
        // DeepSpeed's script loses the frozen layer of stage 1.
        let (except, leaves) = if stage == 1 { (" --except *.frozen.*", 17) } else { ("", 19) };
        run(&format!("diff @shards/zero{stage} @shards/zero{stage}.pt {MOMENTS}{except}"))
            .is_equal_in(leaves);
    }
}

#[test]
fn a_state_is_the_same_in_every_stage_of_zero() {
    run("diff @shards/zero1 @shards/zero3").passes();
    run("diff @shards/zero1 @shards/zero3 --only module.frozen.*").is_equal_in(2);
}

#[test]
fn weights_that_do_not_follow_from_zeros_own_are_kept() {
    const FILE: &str = "mp_rank_00_model_states.pt";
    for stage in ["zero1", "zero2"] {
        let mut members = unzip(&bytes_of(&format!("shards/{stage}/{FILE}")));
        // After the buffer's storage comes that of the first weight.
        members.iter_mut().find(|(name, _)| name.ends_with("data/1")).unwrap().1[0] ^= 1;
        let folder = Folder::new();
        folder.copy(&format!("shards/{stage}"), "a");
        folder.write(&format!("a/{FILE}"), zip(&members, zip::CompressionMethod::Stored));
        let outcome = folder.run(&format!("diff a @shards/{stage}"));
        outcome.differs_in(&["optimizer.state.first.weight.model_copy"]).notes("ran with");
    }
}

/// What `HuggingFaceStorageWriter` saves of matrices with these shapes, less the last ranks' files.
fn sliced(folder: &Folder, name: &str, shapes: &[[usize; 2]], ranks: usize, lost: usize) {
    for rank in 0..ranks - lost {
        let (mut header, mut offsets, mut data) = (json!({}), json!({}), Vec::new());
        for (layer, &[rows, columns]) in shapes.iter().enumerate() {
            let [start, end] = [rank, rank + 1].map(|at| rows.min(at * rows.div_ceil(ranks)));
            let (key, before) = (format!("{layer}.weight"), data.len());
            data.extend((start * columns..end * columns).flat_map(|at| (at as f32).to_le_bytes()));
            offsets[&key] = json!({"saved_offsets": [start, 0]});
            header[&key] = json!({"dtype": "F32", "shape": [end - start, columns], "data_offsets": [before, data.len()]});
        }
        header["__metadata__"] = json!({"DCP_SHARDING_INFO": offsets.to_string()});
        let file = format!("{name}/shard-{:05}-model-00001-of-00001.safetensors", rank + 1);
        folder.write(&file, with_header(header, &data));
    }
}

#[test]
fn checkpoints_of_different_numbers_of_ranks_are_compared() {
    let folder = Folder::new();
    for ranks in [1, 4, 8] {
        sliced(&folder, &ranks.to_string(), &[[64, 16], [16, 64], [30, 16]], ranks, 0);
        folder.run(&format!("inspect {ranks}")).passes();
        folder.run(&format!("diff {ranks} 1")).is_equal_in(3);
    }
    folder.run("diff 8 4").is_equal_in(3);
    run("inspect @shards/safetensors").passes();
}

#[test]
fn the_loss_of_the_last_ranks_never_passes_where_no_file_counts_them() {
    for (ranks, lost) in [(8, 1), (8, 4), (4, 1), (2, 1)] {
        let folder = Folder::new();
        sliced(&folder, "a", &[[64, 16], [16, 64], [32, 16]], ranks, lost);
        folder.run("inspect a").is_inconclusive("missing");
    }
    let folder = Folder::new();
    folder.copy("shards/safetensors", "a");
    fs::remove_file(folder.path("a/shard-00004-model-00001-of-00001.safetensors")).unwrap();
    folder.run("inspect a").is_inconclusive("the file of rank 3");
    folder.run("diff a a").is_inconclusive("the file of rank 3");
    // One matrix shows nothing by itself.
    sliced(&folder, "lone", &[[8, 3]], 4, 0);
    folder.run("inspect lone").is_inconclusive("may be missing");
    folder.run("convert lone whole.safetensors").passes();
    folder.run("diff lone whole.safetensors").is_equal_in(1);
}
