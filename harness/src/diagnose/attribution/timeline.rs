//! Aligns the histories of two states.

use std::collections::{BTreeSet, VecDeque};

use crate::compare::Side;
use crate::state::Component;
use crate::state::history::{Event, Moment, MomentId};

/// A section of both histories. Each pair holds the subject's moment, then the reference's.
#[derive(Clone, Debug)]
pub struct Stage {
    pub kind: Kind,
    pub before: [MomentId; 2],
    pub after: [MomentId; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// The first moments that can be compared.
    Start,
    /// Both trained, ran a forward or evaluated.
    Pass,
    /// Loads, edits and passes that happened on one side only, by side and moment.
    Changes(Vec<(Side, MomentId)>),
    /// One side kept training after the other had stopped.
    ExtraSteps,
}

/// Pairs the moments that led to `ends`. It is empty if the histories share no step.
pub fn align(moments: &[Moment], ends: [MomentId; 2]) -> Vec<Stage> {
    let mut rest = ends.map(|end| ancestry(moments, end));
    let start = moments[rest[0][0]].step.max(moments[rest[1][0]].step);
    rest.iter_mut().for_each(|rest| rest.retain(|&id| moments[id].step >= start));
    let [Some(a), Some(b)] = rest.each_mut().map(VecDeque::pop_front) else { return Vec::new() };
    let mut stages = vec![Stage { kind: Kind::Start, before: [a, b], after: [a, b] }];
    loop {
        let before = stages[stages.len() - 1].after;
        let mut after = before;
        let mut changes = Vec::new();
        while let Some(side) = next_unpaired(moments, &rest) {
            after[side] = rest[side].pop_front().unwrap_or(after[side]);
            changes.push((side, after[side]));
        }
        let kind = match rest.each_ref().map(|rest| rest.front().copied()) {
            _ if !changes.is_empty() => Kind::Changes(changes),
            [None, None] => return stages,
            [Some(a), Some(b)] => {
                after = [a, b];
                for moments_left in &mut rest {
                    moments_left.pop_front();
                }
                if is_pass(&moments[a]) { Kind::Pass } else { Kind::Changes(Vec::new()) }
            }
            _ => {
                after = ends;
                rest.iter_mut().for_each(VecDeque::clear);
                Kind::ExtraSteps
            }
        };
        stages.push(Stage { kind, before, after });
    }
}

/// Like [`align`], and pairs the two `passes` whatever came before them.
pub fn align_passes(moments: &[Moment], passes: [MomentId; 2]) -> Vec<Stage> {
    let [Some(a), Some(b)] = passes.map(|pass| moments[pass].previous) else { return Vec::new() };
    let mut stages = align(moments, [a, b]);
    stages.push(Stage { kind: Kind::Pass, before: [a, b], after: passes });
    stages
}

/// The moments that led to `end`, from a build or from a load of an unknown file. Those that only
/// read the job are left out.
pub fn ancestry(moments: &[Moment], end: MomentId) -> VecDeque<MomentId> {
    let (mut ancestry, mut next) = (VecDeque::new(), Some(end));
    while let Some(id) = next {
        let moment = &moments[id];
        next = if is_restoration(moment) { moment.source } else { moment.previous };
        let only_read = matches!(moment.event, Event::Save | Event::Eval)
            && next.is_some_and(|parent| differing(moments, [id, parent]).is_empty());
        if !only_read {
            ancestry.push_front(id);
        }
    }
    ancestry
}

/// The side whose next moment has no partner on the other.
fn next_unpaired(moments: &[Moment], rest: &[VecDeque<MomentId>; 2]) -> Option<Side> {
    let heads = rest.each_ref().map(VecDeque::front);
    if heads[0] == heads[1] {
        return None;
    }
    let heads = heads.map(|head| head.map(|&id| &moments[id]));
    if let Some(side) = Side::find(|side| heads[side].is_some_and(|head| !is_pass(head))) {
        return Some(side);
    }
    if let [Some(a), Some(b)] = heads
        && a.event == b.event
    {
        return (a.step != b.step).then_some(Side::with_larger([a.step, b.step]).other());
    }
    let until_step =
        |side: Side| rest[side].iter().take_while(|&&id| moments[id].event != Event::Train).count();
    let side = Side::with_larger(Side::BOTH.map(until_step));
    (until_step(side) > 0).then_some(side)
}

pub fn is_pass(moment: &Moment) -> bool {
    matches!(moment.event, Event::Train | Event::Forward | Event::Eval)
}

pub fn is_restoration(moment: &Moment) -> bool {
    matches!(moment.event, Event::Load { .. } | Event::Copy)
}

/// The pass that made the results which a job holds at `end`.
pub fn last_pass(moments: &[Moment], end: MomentId) -> Option<MomentId> {
    std::iter::successors(Some(end), |&id| moments[id].previous).find(|&id| is_pass(&moments[id]))
}

/// Each side's last pass, if they are of one kind and at one step.
pub fn last_passes(moments: &[Moment], ends: [MomentId; 2]) -> Option<[MomentId; 2]> {
    let [a, b] = [last_pass(moments, ends[0])?, last_pass(moments, ends[1])?];
    (moments[a].event == moments[b].event && moments[a].step == moments[b].step).then_some([a, b])
}

/// A component's digests as other jobs see them. There is one if the replicas match.
pub fn digests(moment: &Moment, component: Component) -> &[u64] {
    let digests = moment.digests.0.get(&component).map_or(&[][..], Vec::as_slice);
    if moment.first_replica_only { &digests[..digests.len().min(1)] } else { digests }
}

/// The components in which two moments differ, without outputs and gradients.
pub fn differing(moments: &[Moment], pair: [MomentId; 2]) -> BTreeSet<Component> {
    let [a, b] = pair.map(|id| &moments[id]);
    let parts = a.digests.0.keys().chain(b.digests.0.keys()).copied();
    parts.filter(|&part| !part.is_result() && digests(a, part) != digests(b, part)).collect()
}
