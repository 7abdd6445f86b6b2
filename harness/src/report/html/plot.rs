//! Curves over training steps, as the coordinates of an SVG picture.

use serde_json::{Value, json};

use crate::finding::Mark;
use crate::support::text::told_apart;

/// The edges of the area inside the axes, in a picture of 360 by 180.
const LEFT: f64 = 52.0;
const RIGHT: f64 = 350.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 158.0;
const MAX_POINTS: usize = 600;

pub struct Curve<'a> {
    pub label: String,
    pub side: usize,
    /// Picks the colour.
    pub series: usize,
    pub points: &'a [(u64, f64)],
}

/// Nothing where no curve has a finite point.
pub fn plot(title: &str, curves: &[Curve], marks: &[Mark]) -> Option<Value> {
    let points = || curves.iter().flat_map(|curve| curve.points);
    let (first, last) =
        (points().map(|point| point.0).min()?, points().map(|point| point.0).max()?);
    let values = || points().map(|point| point.1).filter(|value| value.is_finite());
    let (low, high) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
    let scale = |value: f64, [low, high]: [f64; 2], [from, to]: [f64; 2]| {
        let share = if high > low { (value - low) / (high - low) } else { 0.5 };
        ((from + share * (to - from)) * 10.0).round() / 10.0
    };
    let x = |step: u64| scale(step as f64, [first as f64, last as f64], [LEFT, RIGHT]);
    let y = |value: f64| scale(value, [low, high], [BOTTOM, TOP]);
    let drawn = curves.iter().rev().map(|curve| {
        // A value that is not finite breaks the line. Each piece starts with a dot.
        let pieces = curve.points.split(|point| !point.1.is_finite()).filter(|piece| !piece.is_empty());
        let path = pieces.map(|piece| {
            let stride = curve.points.len().div_ceil(MAX_POINTS);
            let shown = piece.iter().step_by(stride).chain(piece.last());
            let lines: String = shown.map(|&(step, value)| format!("L{} {}", x(step), y(value))).collect();
            format!("M{} {}{lines}", x(piece[0].0), y(piece[0].1))
        });
        json!({"label": curve.label, "side": curve.side, "series": curve.series, "path": path.collect::<String>()})
    });
    let within: Vec<_> = marks.iter().filter(|mark| (first..=last).contains(&mark.step)).collect();
    let mut labelled = f64::NEG_INFINITY;
    let marks = within.chunk_by(|a, b| a.step == b.step).map(|together| {
        let (at, events) = (x(together[0].step), together.iter().map(|mark| mark.event.name()));
        let has_room = at - labelled > 60.0;
        labelled = if has_room { at } else { labelled };
        json!({"x": at, "label": events.collect::<Vec<_>>().join(", "), "shown": has_room})
    });
    let steps = (first..=last).step_by((last - first).div_ceil(8).max(1) as usize);
    let [bottom, top] = told_apart([low, high]);
    Some(json!({
        "title": title,
        "curves": drawn.collect::<Value>(),
        "marks": marks.collect::<Value>(),
        "steps": steps.map(|step| json!({"x": x(step), "label": step})).collect::<Value>(),
        "levels": [{"y": y(low), "label": bottom}, {"y": y(high), "label": top}],
        "left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM,
    }))
}
