//! `equal` and `sound` mean that everything was read. This finds what was not, and keeps a finding
//! from passing if that could change it.
//!
//! A module's tensors outside its `state_dict()`, such as a buffer that is not persistent, make a
//! comparison with a state dict inconclusive. So is one of two modules whose names had to be
//! aligned, unless all their attributes agree. Damage or a difference in what was read still fails,
//! and `--allow` cannot pass it then.

use indexmap::{IndexMap, IndexSet};

use crate::Result;
use crate::checkpoint::{Contents, Gap, Input, UnreadFile, first_few, insert, is_meta};
use crate::compare::{Criteria, Verdict};
use crate::finding::Finding;
use crate::state::{Array, Element, Literal, Name, Packed, State, Tensors};
use crate::support::pattern::Pattern;

#[derive(Default)]
pub struct Unread {
    /// Each says why the check cannot pass.
    doubts: Vec<String>,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Unread {
    /// For one checkpoint. A file that is known to hold no state, such as a README, is only named.
    pub fn within(input: &Input) -> Self {
        let mut unread = Self::default();
        unread.meta_tensors(input, &Criteria::default());
        unread.missing_ranks(input);
        unread.doubts.extend(last_ranks(input));
        let without_state = unread.files_with_state(input, &Criteria::default());
        unread.note("These files hold no weights, and were not read", without_state);
        unread
    }

    /// For the side of a search by content whose arrays must all be found.
    pub fn among_arrays(input: &Input, criteria: &Criteria) -> Self {
        let mut unread = Self::default();
        unread.meta_tensors(input, criteria);
        unread.files_with_state(input, criteria);
        unread.missing_ranks(input);
        unread
    }

    /// For two checkpoints. It also adds to their aligned `states` what alignment does not see.
    pub fn between(
        inputs: [&Input; 2],
        states: &mut [State; 2],
        criteria: &Criteria,
    ) -> Result<Self> {
        let mut unread = Self::default();
        inputs.iter().for_each(|input| unread.meta_tensors(input, criteria));
        if unread.doubts.is_empty() {
            // A pattern may select a leaf only by the name that alignment gave it.
            let leaves = states.iter().flat_map(|state| &state.replicas[0]);
            let meta = leaves.filter(|(name, array)| is_meta(array) && criteria.selects(name));
            unread.doubt("Meta tensors hold no data", meta.map(|(name, _)| name).collect());
        }
        inputs.iter().for_each(|input| unread.missing_ranks(input));
        if inputs.iter().all(|input| last_ranks(input).next().is_some()) {
            unread.warnings.extend(last_ranks(inputs[0]));
        }
        unread.attributes(inputs, states, criteria)?;
        if inputs.iter().all(|input| input.replicas[0].has_other_files) {
            for (input, state) in inputs.iter().zip(&*states) {
                unread.dropped_parts(input, state, criteria);
            }
            unread.compare_files(inputs, criteria)?;
            add_settings(inputs, states);
        } else {
            inputs.iter().for_each(|input| unread.against_one_file(input, criteria));
        }
        add_complex_types(states);
        Ok(unread)
    }

    pub fn add_to(self, finding: &mut Finding) {
        finding.is_incomplete |= !self.doubts.is_empty();
        if finding.is_incomplete && finding.verdict <= Verdict::Close {
            finding.verdict = Verdict::Inconclusive;
        }
        finding.notes.splice(..0, self.doubts);
        finding.notes.extend(self.notes);
        finding.warnings.extend(self.warnings);
    }

    fn missing_ranks(&mut self, input: &Input) {
        for gap in input.gaps() {
            match gap {
                Gap::Rank(sentence) => self.doubts.push(sentence.clone()),
                Gap::UnmatchedRank(sentence) => self.warnings.push(sentence.clone()),
                Gap::LastRank(_) | Gap::Weights(_) => {}
            }
        }
    }

    fn doubt(&mut self, what: &str, names: Vec<impl std::fmt::Display>) {
        self.doubts.extend((!names.is_empty()).then(|| format!("{what}: {}.", first_few(names))));
    }

    fn note(&mut self, what: &str, names: Vec<String>) {
        self.notes.extend((!names.is_empty()).then(|| format!("{what}: {}.", first_few(names))));
    }

    fn meta_tensors(&mut self, input: &Input, criteria: &Criteria) {
        let leaves = input.replicas.iter().flat_map(|contents| &contents.leaves);
        let meta = leaves.filter(|(name, array)| is_meta(array) && selects(criteria, name));
        let names: IndexSet<_> = meta.map(|(name, _)| name).collect();
        let what = format!("{} has meta tensors, which hold no data", input.label);
        self.doubt(&what, names.into_iter().collect());
    }

    /// Doubts each unread file that may hold state, and returns the names of the others.
    fn files_with_state(&mut self, input: &Input, criteria: &Criteria) -> Vec<String> {
        let (mut with_state, mut without) = (IndexMap::<_, Vec<_>>::new(), Vec::new());
        for (name, file) in files(input, criteria) {
            match file.possible_state() {
                Some(reason) => with_state.entry(reason).or_default().push(name),
                None => without.push(name),
            }
        }
        for (reason, names) in with_state {
            let label = &input.label;
            self.doubt(&format!("Not read in {label}, and may hold weights ({reason})"), names);
        }
        without
    }

    /// A single file has no place for a folder's JSON and documents, so they are left out.
    fn against_one_file(&mut self, input: &Input, criteria: &Criteria) {
        let mut names = self.files_with_state(input, criteria);
        let read = input.replicas.iter().filter(|contents| !contents.settings.is_empty());
        let json = read.flat_map(|contents| &contents.files).filter_map(|file| file.file_name());
        let json = json.map(|name| name.to_string_lossy().into_owned());
        names.extend(json.filter(|name| name.ends_with(".json") && !name.contains(".index.")));
        self.note(&format!("Left out of {}, since the other is no folder", input.label), names);
    }

    fn compare_files(&mut self, inputs: [&Input; 2], criteria: &Criteria) -> Result<()> {
        let sides = inputs.map(|input| files(input, criteria));
        let (mut same, mut different) = (Vec::new(), Vec::new());
        for (name, file) in &sides[0] {
            if let Some(other) = sides[1].get(name) {
                if file.has_bytes_of(other)? { &mut same } else { &mut different }
                    .push(name.clone());
            }
        }
        let advice = "`--except` leaves a file out";
        self.doubt(
            &format!("These files were not read, and their bytes differ ({advice})"),
            different,
        );
        for [own, other] in [[0, 1], [1, 0]] {
            let names = sides[own].keys().filter(|name| !sides[other].contains_key(*name));
            let what = format!("Only {} has these files ({advice})", inputs[own].label);
            self.doubt(&what, names.collect());
        }
        self.note("These files were not read, but are the same byte for byte", same);
        Ok(())
    }

    /// Alignment leaves out training state against a bare model. Between folders, that is a lost file.
    fn dropped_parts(&mut self, input: &Input, state: &State, criteria: &Criteria) {
        let (contents, is_other) = (&input.replicas[0], |name: &Name| !name.component().is_model());
        if contents.format == "folder" && !state.replicas[0].keys().any(is_other) {
            let dropped =
                contents.leaves.keys().filter(|name| is_other(name) && selects(criteria, name));
            let keys: IndexSet<_> = dropped.filter_map(|name| name.split('.').next()).collect();
            self.doubt(
                &format!("Only {} has these parts", input.label),
                keys.into_iter().collect(),
            );
        }
    }

    /// What pickled objects hold beyond their `state_dict()`, where alignment did not pair it.
    fn attributes(
        &mut self,
        inputs: [&Input; 2],
        states: &[State; 2],
        criteria: &Criteria,
    ) -> Result<()> {
        let sides = [0, 1].map(|side| {
            let pairs = inputs[side].replicas.iter().zip(&states[side].replicas);
            let left = pairs.flat_map(|(contents, state)| {
                contents.attributes.iter().filter(|(name, _)| !state.contains_key(*name))
            });
            left.filter(|(name, _)| selects(criteria, name)).collect::<Vec<_>>()
        });
        let [a, b] = [values(&sides[0])?, values(&sides[1])?];
        if a == b {
            return Ok(());
        }
        // A state dict has no place for a module's settings, but a tensor may be a weight.
        let has_module =
            |side: &Vec<(&Name, _)>| side.iter().any(|(name, _)| name.ends_with("training"));
        let are_modules = sides.iter().all(has_module);
        for (input, side) in inputs.iter().zip(sides) {
            let left = side.into_iter().filter(|(_, array)| are_modules || array.is_tensor());
            let what = format!(
                "Not compared, since they are not in the `state_dict()` of {}",
                input.label
            );
            self.doubt(&what, left.map(|(name, _)| name).collect());
        }
        Ok(())
    }
}

fn last_ranks(input: &Input) -> impl Iterator<Item = String> {
    input.gaps().filter_map(|gap| {
        if let Gap::LastRank(sentence) = gap { Some(sentence.clone()) } else { None }
    })
}

/// Each attribute's own key, with its value.
fn values<'a>(attributes: &[(&'a Name, &Array)]) -> Result<Vec<(Option<&'a str>, String, u64)>> {
    let value = |&(name, array): &(&'a Name, &Array)| {
        Ok((name.rsplit('.').next(), format!("{array:?}"), array.digest()?))
    };
    attributes.iter().map(value).collect()
}

pub fn selects(criteria: &Criteria, name: &str) -> bool {
    (criteria.only.is_empty() || Pattern::any(&criteria.only, name))
        && !Pattern::any(&criteria.except, name)
}

/// The unread files that the patterns select, each under a name of its own.
fn files<'a>(input: &'a Input, criteria: &Criteria) -> IndexMap<String, &'a UnreadFile> {
    let mut files = IndexMap::new();
    let all = input.replicas.iter().flat_map(|contents| &contents.unread);
    for file in all.filter(|file| selects(criteria, &file.name)) {
        let mut name = file.name.clone();
        while files.contains_key(&name) {
            name = format!("{name}#{}", files.len());
        }
        files.insert(name, file);
    }
    files
}

/// A folder's JSON files belong to each of its replicas that has none of its own.
fn add_settings(inputs: [&Input; 2], states: &mut [State; 2]) {
    for (input, state) in inputs.iter().zip(states) {
        for (Contents { settings, .. }, tensors) in input.replicas.iter().zip(&mut state.replicas) {
            let mut all = input.replicas[0].settings.clone();
            all.extend(settings.clone());
            all.into_iter().for_each(|(name, array)| insert(tensors, name, array));
        }
    }
}

/// A complex tensor is held as pairs of real numbers, so its type needs a leaf of its own.
fn add_complex_types(states: &mut [State; 2]) {
    let is_complex = |array: &Array| {
        array
            .storage::<Packed>()
            .is_some_and(|packed| matches!(packed.element, Element::Complex(_)))
    };
    let complex_in = |tensors: &Tensors| -> IndexSet<Name> {
        tensors
            .iter()
            .filter(|(_, array)| is_complex(array))
            .map(|(name, _)| name.clone())
            .collect()
    };
    let [a, b] = states.each_ref().map(|state| complex_in(&state.replicas[0]));
    for name in a.symmetric_difference(&b) {
        if states.iter().all(|state| state.replicas[0].contains_key(name)) {
            for tensors in states.iter_mut().flat_map(|state| &mut state.replicas) {
                let kind =
                    if tensors.get(name).is_some_and(is_complex) { "complex" } else { "real" };
                insert(tensors, name.renamed(format!("{name}.dtype")), Literal::text(kind));
            }
        }
    }
}
