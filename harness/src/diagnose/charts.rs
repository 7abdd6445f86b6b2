//! Collects the series that the HTML report plots.

use std::collections::HashMap;
use std::mem::discriminant;

use indexmap::IndexMap;

use super::LabeledState;
use super::attribution::Replay;
use super::attribution::timeline::{self, Kind};
use super::case::owner;
use crate::Result;
use crate::compare::{Criteria, Pairing};
use crate::finding::{Channel, Charts, Mark};
use crate::state::history::{Event, Moment, MomentId, Past};
use crate::state::{Array, Component, Name, State};

const MAX_COLUMNS: usize = 48;
/// One side's states are kept until the other's are replayed. They may take about this many bytes.
const MAX_HELD: usize = 1 << 30;
const MAX_LAYERS: usize = 4;
const MAX_REPLICAS: usize = 8;

/// Collects what the HTML page draws, at the cost of a replay. With no `reference`, the subject's
/// replicas are compared with each other.
pub(crate) fn charts(
    subject: LabeledState,
    reference: Option<LabeledState>,
    criteria: &Criteria,
    past: &dyn Past,
) -> Result<Charts> {
    let mut replay = Replay::new(past);
    let ends = [replay.end(subject)?, replay.end(reference.unwrap_or(subject))?];
    let [Some(a), Some(b)] = ends else { return Ok(Charts::default()) };
    let (moments, sides) = (&replay.moments, 1 + usize::from(reference.is_some()));
    let bytes: usize = subject.state.replicas[0].values().map(Array::byte_len).sum();
    let columns = columns(moments, [a, b], (MAX_HELD / bytes.max(1)).clamp(4, MAX_COLUMNS));
    let mut charts = Charts {
        columns: columns.iter().map(|(_, mark)| mark.clone()).collect(),
        statistics: channels(subject.state, reference.map(|side| side.state))?,
        ..Charts::default()
    };
    for end in [a, b].into_iter().take(sides) {
        charts.add_history(&replay, end);
    }
    let drawn = |name: &Name| !name.component().is_result();
    for name in subject.state.replicas[0].keys().filter(|name| drawn(name)) {
        charts.gaps.insert(name.clone(), vec![None; columns.len()]);
    }

    let (mut held, mut next) = (HashMap::new(), 0);
    replay.visit(columns.iter().flat_map(|(pair, _)| *pair), &mut |id, state| {
        held.insert(id, if sides == 2 { replay.visible_state(id, state) } else { state });
        while let Some((pair, mark)) = columns.get(next)
            && let [Some(a), Some(b)] = pair.map(|id| held.get(&id))
        {
            let pairing = if sides == 2 { Pairing::between(a, b) } else { Pairing::within(a) };
            for tensor in pairing.compare_names(drawn, criteria, &())?.differences {
                let row =
                    charts.gaps.entry(tensor.name).or_insert_with(|| vec![None; columns.len()]);
                row[next] = Some(tensor.gap.relative());
            }
            charts.add_statistics(mark.step, &[a, b][..sides])?;
            next += 1;
            held.retain(|id, _| columns[next..].iter().any(|(pair, _)| pair.contains(id)));
        }
        Ok(())
    })?;
    charts.columns.truncate(next);
    Ok(charts)
}

impl Charts {
    fn add_history(&mut self, replay: &Replay, end: MomentId) {
        let moments = &replay.moments;
        let mut losses = Vec::new();
        for id in std::iter::successors(Some(end), |&id| moments[id].parent()) {
            let (moment, event) = (&moments[id], replay.event(id));
            let mark = Mark { step: moment.step, event: event.clone() };
            let is_known = |known: &Mark| {
                known.step == mark.step && discriminant(&known.event) == discriminant(event)
            };
            match event {
                Event::Train => losses.extend(moment.loss.map(|loss| (moment.step, loss))),
                Event::Build | Event::Forward | Event::Eval => {}
                _ if self.marks.iter().any(is_known) => {}
                _ => self.marks.insert(0, mark),
            }
        }
        losses.reverse();
        self.losses.push(losses);
    }

    fn add_statistics(&mut self, step: u64, states: &[&State]) -> Result<()> {
        for Channel { tensor, index, curves } in &mut self.statistics {
            for (side, state) in states.iter().enumerate() {
                for (replica, tensors) in state.replicas.iter().enumerate().take(MAX_REPLICAS) {
                    let values = tensors.get(tensor).map(Array::values).transpose()?;
                    let point = values.and_then(|values| Some((step, *values.get(*index)?)));
                    curves.entry([side, replica]).or_default().extend(point);
                }
            }
        }
        Ok(())
    }
}

/// At most `max` stages: the ends, those around loads and edits, and the rest evenly spaced.
fn columns(moments: &[Moment], ends: [MomentId; 2], max: usize) -> Vec<([MomentId; 2], Mark)> {
    let stages = timeline::align(moments, ends);
    let is_event = |at: usize| stages.get(at).is_none_or(|stage| stage.kind != Kind::Pass);
    let near_event = |at: &usize| (at.saturating_sub(1)..=at + 1).any(is_event);
    let (mut chosen, rest): (Vec<_>, Vec<_>) = (0..stages.len()).partition(near_event);
    chosen = evenly_spaced(&chosen, max - max / 4);
    chosen.extend(evenly_spaced(&rest, max - chosen.len()));
    chosen.sort_unstable();
    let column = |at: usize| {
        let stage = &stages[at];
        let moment = match &stage.kind {
            Kind::Changes(changes) => changes.first().map_or(stage.after[0], |&(_, id)| id),
            _ => stage.after[0],
        };
        let (step, event) = (moments[moment].step, moments[moment].event.clone());
        (stage.after, Mark { step, event })
    };
    chosen.into_iter().map(column).collect()
}

/// At most `max` of `items`, evenly spaced from the first to the last.
fn evenly_spaced(items: &[usize], max: usize) -> Vec<usize> {
    let taken = max.min(items.len());
    (0..taken).map(|at| items[at * (items.len() - 1) / (taken - 1).max(1)]).collect()
}

/// The mean and the variance of the layers whose statistics differ most at the end.
fn channels(subject: &State, reference: Option<&State>) -> Result<Vec<Channel>> {
    let mut layers: IndexMap<&str, (f64, usize, Vec<&Name>)> = IndexMap::new();
    for (name, array) in &subject.replicas[0] {
        if name.component() != Component::Statistics || !array.dtype().is_float() {
            continue;
        }
        let (largest, channel, names) = layers.entry(owner(name)).or_default();
        names.push(name);
        let first = array.values()?;
        let replicas = [subject].into_iter().chain(reference).flat_map(|state| &state.replicas);
        for other in replicas.filter_map(|tensors| tensors.get(name)) {
            for (at, (a, b)) in first.iter().zip(other.values()?).enumerate() {
                if (a - b).abs() > *largest {
                    (*largest, *channel) = ((a - b).abs(), at);
                }
            }
        }
    }
    layers.sort_by(|_, a, _, b| b.0.total_cmp(&a.0));
    let chosen = layers.into_values().take(MAX_LAYERS).flat_map(|(_, index, names)| {
        names.into_iter().map(move |name| Channel {
            tensor: name.clone(),
            index,
            curves: IndexMap::new(),
        })
    });
    Ok(chosen.collect())
}
