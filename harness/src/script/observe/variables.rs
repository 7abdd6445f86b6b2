//! The variables that differ after a resume. Only a repair can show that one of them matters.

use std::collections::HashMap;

use crate::diagnose::observations::{Fact, LostVariable, Observation};
use crate::script::alignment::Alignment;
use crate::script::recording::variables::{Moment, Place, ValueKind, Variable, Variables};
use crate::script::recording::{Rank, Recording};

/// One rank in the run that stored its variables, and in the resumed run.
#[derive(Clone, Copy)]
pub struct RankPair<'a> {
    pub saver: &'a Rank,
    pub resumed: &'a Rank,
}

/// One moment's variables, by place.
struct Index<'a>(&'a Variables, HashMap<Place<'a>, &'a Variable>);

impl<'a> Index<'a> {
    fn at(rank: &'a Rank, moment: Moment) -> Option<Self> {
        let all = rank.variables_at(moment)?;
        Some(Self(all, all.variables.iter().map(|one| (one.place(), one)).collect()))
    }

    fn digest(&self, variable: &Variable) -> Option<&'a str> {
        self.1.get(&variable.place()).map(|one| one.digest.as_str())
    }

    /// The script cannot have read a missing variable of a function, but it can ask for an attribute.
    fn differs_from(&self, right: &Variable) -> bool {
        match self.digest(right) {
            Some(digest) => digest != right.digest,
            None => !right.in_code && self.0.scopes.contains(&right.scope),
        }
    }
}

impl<'a> RankPair<'a> {
    pub fn all(saver: &'a Recording, resumed: &'a Recording) -> Vec<Self> {
        let ranks = saver.ranks.iter().zip(&resumed.ranks);
        ranks.map(|(saver, resumed)| Self { saver, resumed }).collect()
    }

    /// The saver's and the resumed run's.
    pub fn at(self, moment: Moment) -> Option<[&'a Variables; 2]> {
        Some([self.saver.variables_at(moment)?, self.resumed.variables_at(moment)?])
    }

    /// The earliest moment at which both runs are at the same line.
    pub fn earliest(self) -> Moment {
        match self.at(Moment::FirstCall) {
            Some([saver, resumed]) if saver.site == resumed.site => Moment::FirstCall,
            _ => Moment::Forward,
        }
    }

    /// The saver's stored variables that differ at a moment.
    fn differing(self, moment: Moment) -> Vec<&'a Variable> {
        let (Some(right), Some(own)) =
            (self.saver.variables_at(moment), Index::at(self.resumed, moment))
        else {
            return Vec::new();
        };
        right.variables.iter().filter(|one| one.file.is_some() && own.differs_from(one)).collect()
    }

    /// Those that differ at a moment: the ones that may have been lost, and the ones that have come
    /// to differ since the resume.
    pub fn suspects_and_effects(self, moment: Moment) -> [Vec<&'a Variable>; 2] {
        let at_resume = self.differing(self.earliest());
        let at_resume: HashMap<_, _> = at_resume.iter().map(|one| (one.place(), *one)).collect();
        let start = Index::at(self.saver, Moment::Start);
        let (mut suspects, mut effects) = (Vec::new(), Vec::new());
        for variable in self.differing(moment) {
            let Some(first) = at_resume.get(&variable.place()) else {
                effects.push(variable);
                continue;
            };
            // One that training never changes says how the run was started, as `start_epoch` does.
            let is_constant =
                start.as_ref().and_then(|start| start.digest(first)) == Some(&first.digest);
            if first.kind == ValueKind::Other || !is_constant {
                suspects.push(variable);
            }
        }
        [suspects, effects]
    }

    /// The suspects among a model's attributes.
    pub fn model_suspects(self) -> Vec<&'a Variable> {
        let [suspects, _] = self.suspects_and_effects(Moment::Forward);
        suspects.into_iter().filter(|one| one.in_model && !one.in_workers).collect()
    }

    /// Whether a training step changes it. If not, the script may set it before each evaluation.
    pub fn is_set_by_training(self, variable: &Variable) -> bool {
        let later = [Moment::Backward, Moment::NextForward].into_iter();
        let mut later = later.filter_map(|moment| Index::at(self.saver, moment));
        later.any(|index| index.differs_from(variable))
    }

    /// The generators that differ as the resumed run begins.
    pub fn different_generators(self) -> Vec<&'a str> {
        let Some([right, own]) = self.at(self.earliest()) else { return Vec::new() };
        let differs = |name, digest| own.generators.get(name).is_some_and(|own| own != digest);
        let different = right.generators.iter().filter(|&(name, digest)| differs(name, digest));
        different.map(|(name, _)| name.as_str()).collect()
    }

    /// With its values as the resumed run begins.
    pub fn describe(self, variable: &Variable) -> LostVariable {
        let find = |rank: &'a Rank| {
            let all = &rank.variables_at(self.earliest())?.variables;
            all.iter().find(|one| one.place() == variable.place()).map(|one| one.text.clone())
        };
        LostVariable {
            name: variable.name(),
            in_workers: variable.in_workers,
            is_integer: variable.kind == ValueKind::Integer,
            actual: find(self.resumed),
            expected: find(self.saver).unwrap_or_else(|| variable.text.clone()),
        }
    }
}

/// An evaluation that draws random numbers, and that only one run makes between the save and the
/// next step. `saver` stored its variables at the start of the alignment.
pub fn misplaced_evaluation(alignment: Alignment, saver: &Recording) -> Option<Observation> {
    let pair = RankPair::all(saver, alignment.actual).into_iter().next()?;
    let [right, own] = pair.at(Moment::Forward)?.map(|at| &at.evaluations);
    let after_save = || right.iter().filter(|line| line.is_after_save);
    let repeated = own.iter().filter(|line| after_save().all(|one| one.site != line.site));
    let skipped = after_save().filter(|line| own.iter().all(|one| one.site != line.site));
    let mut lines = repeated.map(|line| (line, true)).chain(skipped.map(|line| (line, false)));
    let (line, is_extra) = lines.find(|(line, _)| !line.generators_used.is_empty())?;
    let (site, generators) = (line.site.clone(), line.generators_used.clone());
    Some(alignment.at_start().observe(Fact::MisplacedEvaluation { site, generators, is_extra }))
}
