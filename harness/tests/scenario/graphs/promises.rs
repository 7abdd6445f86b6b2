//! The same bits on any threads, on any number of GPUs and after a resume, for any graph.

use proptest::prelude::*;
use proptest::sample::select;

use super::blocks::BLOCKS;
use super::model::{self, Block, FILES};
use crate::promises::{seeded, settings};
use crate::support::Folder;

#[derive(Debug)]
struct World {
    blocks: Vec<(&'static str, Block)>,
    settings: String,
    split: Vec<usize>,
}

prop_compose! {
    fn world()(
        blocks in prop::collection::vec(select(BLOCKS), 1..5),
        settings in settings(),
        split in prop::collection::vec(0..14_usize, 2..7).prop_filter("a batch", |parts| parts.iter().sum::<usize>() > 0),
    ) -> World {
        World { blocks, settings, split }
    }
}

impl World {
    /// `main` has one replica, and the job `split` has several.
    fn folder(&self, sequence: &str, jobs: &str) -> Folder {
        let Self { blocks, settings, split } = self;
        let loss = if settings.contains("mse") { "" } else { "loss = 'model'" };
        let batch: usize = split.iter().sum();
        let folder = Folder::with(&format!(
            "snapshot = false\nsequence = [{sequence}]\n{FILES}[training]\n{loss}\nbatch = {batch}\n\
             sync_batch_norm = true\nloss_weighting = 'samples'\n{settings}\n\
             [jobs]\nsplit = {{ gpus = {}, split = {split:?} }}\n{jobs}",
            split.len()
        ));
        model::write(&folder, blocks, 2 * batch + 1);
        folder
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_gpu_count_and_the_split_change_no_bit(world in world(), gpus in 2..10) {
        let sequence = "
            { do = 'train', steps = 3 }, { do = 'train', job = 'even', steps = 3 }, { do = 'train', job = 'split', steps = 3 },
            { do = 'compare', job = 'even', with = 'main', only = ['*'] }, { do = 'compare', job = 'split', with = 'main', only = ['*'] },
            { do = 'eval' }, { do = 'eval', job = 'even' }, { do = 'compare', job = 'even', with = 'main', only = ['*'] },
        ";
        world.folder(sequence, &format!("even = {{ gpus = {gpus} }}")).run("scenario a.toml").passes();
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn threads_and_vectors_change_no_bit(world in world()) {
        let folder = world.folder("{ do = 'train', job = 'split', steps = 2 }, { do = 'eval', job = 'split' }", "");
        let reports = ["--threads 1", "--threads 5 --against cpu"].map(|flags| folder.report(&format!("a.toml --device cpu {flags}")));
        prop_assert!(reports.iter().all(|report| report["passed"] == true), "{reports:#?}");
        prop_assert_eq!(&reports[0]["scenarios"][0]["digest"], &reports[1]["scenarios"][0]["digest"]);
    }

    #[test]
    fn a_resume_on_another_gpu_count_changes_no_bit(world in world()) {
        world.folder("{ do = 'sweep', steps = 3, resume_as = 'split', only = ['*'] }", "").run("scenario a.toml").passes();
    }
}
