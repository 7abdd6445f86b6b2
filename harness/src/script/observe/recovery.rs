//! Which step each part of a resumed run's state is from.

use std::collections::BTreeSet;

use crate::diagnose::observations::AfterKill;
use crate::script::recording::{Kind, Part, Pass, Rank, Recording, Trait};

/// A part of one rank's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    replica: usize,
    /// `None` is the batch, which shows the position in the data.
    object: Option<(Part, String)>,
}

/// The states that fresh runs went through, up to the save in which one was killed.
pub struct History<'a> {
    pub runs: Vec<&'a Recording>,
    /// The pass that follows that save.
    pub last: usize,
    /// Whether a piece that no run has seen can be from that save, as when fresh runs differ.
    pub last_is_unknown: bool,
}

impl Piece {
    fn read<'a>(&self, pass: &'a Pass) -> Option<&'a str> {
        match &self.object {
            Some((part, object)) => pass.digest(*part, object),
            None => pass.batch.as_deref(),
        }
    }

    fn is_model(&self, rank: &Rank) -> bool {
        matches!(&self.object, Some((Part::Parameters, object)) if rank.has(object, Trait::Trained))
    }
}

impl History<'_> {
    /// The pieces that a resumed run has, and a script could save.
    pub fn pieces(&self, resumed: &Recording) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for (replica, (rank, fresh)) in resumed.ranks.iter().zip(&self.runs[0].ranks).enumerate() {
            let Some(first) = rank.first_after_load() else { continue };
            for part in [Part::Parameters, Part::OptimizerState, Part::State, Part::Generator] {
                let objects =
                    first.digests.get(&part).into_iter().flat_map(|digests| digests.keys());
                // A dictionary of tensors may be the checkpoint that was loaded.
                let objects = objects
                    .filter(|name| fresh.kind(name).is_some_and(|kind| kind != Kind::Shadow));
                pieces.extend(
                    objects.map(|name| Piece { replica, object: Some((part, name.clone())) }),
                );
            }
            pieces.push(Piece { replica, object: None });
        }
        pieces
    }

    /// The passes that were entered with what the resumed run has of this piece.
    fn passes(&self, resumed: &Recording, piece: &Piece) -> BTreeSet<usize> {
        let own =
            resumed.ranks.get(piece.replica).and_then(|rank| piece.read(rank.first_after_load()?));
        let ranks = self.runs.iter().filter_map(|run| run.ranks.get(piece.replica));
        let passes = ranks.flat_map(|rank| rank.passes.iter().take(self.last + 1));
        passes.filter(|pass| piece.read(pass) == own).map(|pass| pass.index).collect()
    }

    /// The pieces that a run resumed from a complete save has right. Empty if its weights are not.
    pub fn restored(&self, resumed: &Recording) -> Vec<Piece> {
        let pieces = self.pieces(resumed);
        let model = pieces.iter().find(|piece| piece.is_model(&resumed.ranks[piece.replica]));
        let weights = model.map(|model| self.passes(resumed, model)).unwrap_or_default();
        let is_right = |piece: &Piece| {
            !weights.contains(&0) && !self.passes(resumed, piece).is_disjoint(&weights)
        };
        pieces.into_iter().filter(is_right).collect()
    }

    /// What is wrong with these pieces of a resumed run, unless they are all from one step.
    pub fn fault(&self, resumed: &Recording, pieces: &[Piece]) -> Option<AfterKill> {
        let mut seen: Vec<(&Piece, BTreeSet<usize>)> = Vec::new();
        for piece in pieces {
            let mut passes = self.passes(resumed, piece);
            if passes.is_empty() && self.last_is_unknown {
                passes.insert(self.last);
            }
            seen.push((piece, passes));
        }
        let mut models =
            seen.iter().filter(|(piece, _)| piece.is_model(&self.runs[0].ranks[piece.replica]));
        if models.clone().next().is_some() && models.all(|(_, passes)| passes.contains(&0)) {
            return Some(AfterKill::StartedAgain);
        }
        let mut pairs =
            seen.iter().enumerate().flat_map(|(at, a)| seen[at + 1..].iter().map(move |b| [a, b]));
        let pair = pairs.find(|[a, b]| a.1.is_disjoint(&b.1))?;
        Some(AfterKill::Mixed(pair.map(|(piece, passes)| self.describe(piece, passes))))
    }

    fn describe(&self, piece: &Piece, passes: &BTreeSet<usize>) -> String {
        let fresh = self.runs[0];
        let mut text =
            piece.object.as_ref().map_or("its data".into(), |(_, object)| format!("`{object}`"));
        if fresh.ranks.len() > 1 {
            text += &format!(" of rank {}", fresh.ranks[piece.replica].number);
        }
        match passes.last() {
            None => format!("{text} as in no step"),
            Some(0) => format!("{text} as at the start"),
            Some(&pass) => format!("{text} as after step {}", fresh.steps_before(pass)),
        }
    }
}
