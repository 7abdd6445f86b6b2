//! The report as one page, with no script and nothing fetched.

mod plot;

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::model::{Body, Listing, ScenarioResult};
use super::words;
use crate::compare::{Difference, Verdict};
use crate::finding::{Charts, Check, Explanation, Finding, Item};
use crate::state::history::Event;
use crate::support::text::{self, fraction, printable, runs};
use crate::{Error, Result};
use plot::{Curve, plot};

/// With more rows a browser gets slow, and JSON is the better form.
const MAX_ROWS: usize = 5000;
const MAX_MAP_ROWS: usize = 120;

pub fn render(body: &Body) -> Result<String> {
    let mut page = match body {
        Body::Failure(error) => json!({"title": "error", "error": error.to_string()}),
        Body::Single { check, listings } => json!({
            "title": format!("{}: {}", words::verdict(&check.finding), check.title),
            "answer": finding(&check.finding, check.passed, &check.title),
            "listings": listings.iter().map(listing).collect::<Value>(),
        }),
        Body::Script { checklist, listings } => json!({
            "title": format!("{}: {}", words::status(checklist.status()), checklist.title),
            "checklist": checklist.items.iter().map(item).collect::<Value>(),
            "listings": listings.iter().map(listing).collect::<Value>(),
            "notes": checklist.notes,
        }),
        Body::Run { scenarios, notes } => {
            let mut sorted: Vec<_> = scenarios.iter().collect();
            sorted.sort_by_key(|scenario| scenario.passed());
            json!({
                "title": words::outcome(scenarios),
                "scenarios": sorted.into_iter().map(scenario).collect::<Value>(),
                "notes": notes,
            })
        }
    };
    make_printable(&mut page);
    // The name's ending turns escaping on.
    let page =
        Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(&page));
    Ok(page.map_err(Error::input)?.replacen("/* style */", include_str!("style.css"), 1))
}

fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

fn scenario(scenario: &ScenarioResult) -> Value {
    json!({
        "name": scenario.name,
        "description": scenario.description,
        "passed": scenario.passed(),
        "host": format!("{} on {}", scenario.engine, scenario.device),
        "digest": scenario.digest,
        "checks": scenario.checks.iter().map(check).collect::<Value>(),
        "notes": scenario.notes,
        "error": scenario.error.as_ref().map(Error::to_string),
    })
}

fn item(item: &Item) -> Value {
    let Check { finding: found, passed, title, .. } = &item.check;
    let mut shown = finding(found, *passed, &format!("{}: {title}", item.name));
    shown["verdict"] = words::status(item.status()).into();
    shown["error"] = json!(item.error.as_ref().map(Error::to_string));
    shown
}

fn check(check: &Check) -> Value {
    let mut shown = finding(&check.finding, check.passed, &check.title);
    shown["verdict"] = words::result(check).into();
    shown["place"] = words::place(check).into();
    if !check.passed {
        (shown["expected"], shown["replay"]) = (json!(check.expected), json!(check.replay));
    }
    shown
}

fn finding(finding: &Finding, passed: bool, title: &str) -> Value {
    let row = |tensor: &&Difference| {
        json!({
            "name": tensor.name,
            "replicas": runs(&tensor.replicas(), 8),
            "gap": words::gap(tensor, &finding.sides),
            "level": level(tensor.gap.relative()),
        })
    };
    let explanation = |one| explanation(one, finding);
    let groups = words::groups(finding).into_iter().map(|(name, tensors)| {
        json!({"name": name, "count": tensors.len(), "rows": tensors.iter().take(MAX_ROWS).map(row).collect::<Value>()})
    });
    json!({
        "title": title,
        "verdict": words::verdict(finding),
        "tone": match finding.verdict {
            Verdict::Inconclusive => "doubtful",
            _ if passed => "good",
            _ => "bad",
        },
        "tally": words::tensor_counts(finding),
        "sides": finding.sides,
        "causes": finding.causes.iter().map(explanation).collect::<Value>(),
        "remarks": finding.remarks.iter().map(explanation).collect::<Value>(),
        "first": finding.first.as_ref().map(|first| pieces(&words::first_difference(first, finding.replicas))),
        "sources": Vec::from_iter(&finding.sources),
        "effects": finding.effects.iter().map(|effect| pieces(effect)).collect::<Value>(),
        "warnings": finding.warnings,
        "notes": finding.notes,
        "map": finding.charts.as_ref().and_then(map),
        "plots": finding.charts.as_ref().map(|charts| plots(charts, &finding.sides)),
        "groups": groups.collect::<Value>(),
    })
}

/// Splits a text at its backticks: every second piece is code.
fn pieces(text: &str) -> Value {
    text.split('`').collect()
}

fn explanation(Explanation { cause, evidence, .. }: &Explanation, finding: &Finding) -> Value {
    let fixes = cause
        .fixes(finding.framework)
        .into_iter()
        .map(|(framework, fix)| json!({"framework": framework, "text": pieces(fix)}));
    json!({
        "id": cause.id(),
        "title": cause.title(),
        "allowed": finding.allowed.contains(cause),
        "evidence": pieces(evidence),
        "meaning": pieces(cause.meaning()),
        "fixes": fixes.collect::<Value>(),
    })
}

/// The colour of a gap: 1 to 5 as it passes 1e-6, 1e-4, 1% and 10%, and 6 if it has no size.
fn level(relative: f64) -> usize {
    1 + [1e-6, 1e-4, 1e-2, 1e-1, f64::MAX].iter().filter(|&&bound| relative > bound).count()
}

/// The tensors that ever differed, those that did so first at the top.
fn map(charts: &Charts) -> Option<Value> {
    let since = |gaps: &[Option<f64>]| gaps.iter().position(Option::is_some);
    let mut rows: Vec<_> = charts.gaps.iter().filter(|(_, gaps)| since(gaps).is_some()).collect();
    rows.sort_by_key(|(_, gaps)| since(gaps));
    let shown = rows.iter().take(MAX_MAP_ROWS).map(|(name, gaps)| {
        let cells = gaps.iter().take(charts.columns.len()).map(|gap| {
            let text = gap.map(|gap| {
                if gap.is_finite() { fraction(gap) } else { "missing or not finite".into() }
            });
            json!({"level": gap.map_or(0, level), "text": text})
        });
        json!({"name": name, "cells": cells.collect::<Value>()})
    });
    let columns = charts.columns.iter().map(|mark| match &mark.event {
        Event::Train => mark.step.to_string(),
        Event::Eval => "eval".into(),
        event => event.name().into(),
    });
    (!rows.is_empty()).then(|| {
        json!({
            "columns": columns.collect::<Value>(),
            "rows": shown.collect::<Value>(),
            "more": rows.len().saturating_sub(MAX_MAP_ROWS),
            "agreeing": charts.gaps.len() - rows.len(),
        })
    })
}

fn plots(charts: &Charts, sides: &[String; 2]) -> Value {
    let losses = charts.losses.iter().enumerate();
    let losses =
        losses.map(|(side, points)| Curve { label: sides[side].clone(), side, series: 0, points });
    let loss = plot("training loss", &losses.collect::<Vec<_>>(), &charts.marks);
    let distances = charts.loss_differences();
    let distance = Curve { label: "difference".into(), side: 0, series: 0, points: &distances };
    let divergence = plot("difference between the losses", &[distance], &charts.marks);
    let statistics = charts.statistics.iter().filter_map(|channel| {
        let curves = channel.curves.iter().map(|(&[side, replica], points)| {
            let label = format!("{} of {}", text::replicas(&[replica]), sides[side]);
            Curve { label, side, series: replica, points }
        });
        let title = format!("{}[{}]", channel.tensor, channel.index);
        plot(&title, &curves.collect::<Vec<_>>(), &charts.marks)
    });
    let replicas = charts
        .statistics
        .iter()
        .flat_map(|channel| channel.curves.keys())
        .map(|[_, replica]| replica + 1);
    json!({
        "all": loss.into_iter().chain(divergence).chain(statistics).collect::<Value>(),
        "sides": sides[..charts.losses.len()],
        "replicas": replicas.max().unwrap_or(0),
    })
}

fn listing(listing: &Listing) -> Value {
    let rows = listing
        .rows
        .iter()
        .take(MAX_ROWS)
        .map(|row| row.iter().map(words::cell).collect::<Value>());
    json!({
        "title": listing.title,
        "columns": listing.columns,
        "rows": rows.collect::<Value>(),
        "more": listing.rows.len().saturating_sub(MAX_ROWS),
    })
}
