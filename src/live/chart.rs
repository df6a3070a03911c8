//! The plan as rectangles on nodes and time, ready to be drawn.
//!
//! A few nodes get a band each, with a rectangle for every job. Many nodes are grouped by the first
//! reservation that they wait for, and each group's CPUs are stacked: running jobs from below,
//! reservations from above. What lies between is a hole that backfill can use.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::jobs::Job;
use super::{LiveError, Picture, Snapshot};
use crate::model::{CPUS, NEVER, NodeId, NodeSet, Seconds, Time};
use crate::plan::Span;

/// Up to this many nodes are drawn one by one.
pub const MOST_SINGLE_NODES: usize = 40;
/// Reservations beyond these are drawn alike, and get no group of their own.
const MOST_NAMED: usize = 26;
const MOST_GROUPS: usize = 10;
const STEPS: i64 = 480;
const SHORTEST_SPAN: Seconds = 600;
const LONGEST_SPAN: Seconds = 7 * 24 * 3600;

#[derive(Debug, Serialize)]
pub struct Chart {
    pub start: Time,
    pub end: Time,
    pub bands: Vec<Band>,
    /// Pieces refer to these by position. Reserved jobs come first, in rank order.
    pub claims: Vec<Entry>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Band {
    /// As a host range.
    pub nodes: String,
    pub node_count: usize,
    pub cpus: i64,
    /// What its nodes have in common, if it is a group.
    pub theme: Option<String>,
    pub pieces: Vec<Piece>,
}

#[derive(Debug, Serialize)]
pub struct Piece {
    pub kind: Kind,
    pub claim: Option<usize>,
    pub start: Time,
    pub end: Time,
    /// Its place among the band's CPUs, from 0 at the bottom.
    pub low: i64,
    pub high: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Down,
    AdvanceReservation,
    /// Held by jobs that the caller cannot see, until nobody knows when.
    Hidden,
    Running,
    Reserved,
}

/// A job, or an advance reservation.
#[derive(Debug, Serialize)]
pub struct Entry {
    pub kind: Kind,
    pub id: String,
    pub name: String,
    pub user: String,
    pub node_count: usize,
    pub start: Time,
    pub end: Time,
}

/// An empty list leaves the nodes unrestricted.
pub struct View<'a> {
    pub partitions: &'a [String],
    pub nodes: &'a str,
    pub span: Option<Seconds>,
}

/// A span to draw, and its place in [`Chart::claims`] if it is named.
type Drawn<'a> = (Kind, Option<usize>, &'a Span);

pub fn chart(snapshot: &Snapshot, view: &View) -> Result<Chart, LiveError> {
    let (machine, now) = (&snapshot.machine, snapshot.now);
    let shown = shown_nodes(snapshot, view)?;
    let is_shown = |span: &Span| span.allocation.node_ids().any(|node| shown[node.index()]);
    let one_by_one = shown.count_ones(..) <= MOST_SINGLE_NODES;
    let picture = Picture::new(snapshot)?;

    let (mut claims, mut drawn) = (Vec::new(), Vec::<Drawn>::new());
    let mut name = |entry: Entry| {
        claims.push(entry);
        claims.len() - 1
    };
    for (place, claim) in picture.reserved.iter().filter(|claim| is_shown(&claim.span)).enumerate() {
        let named =
            claim.job.filter(|_| place < MOST_NAMED).map(|job| name(entry(Kind::Reserved, job, &claim.span)));
        // When a hidden reservation starts is not known, so it is told in words and not drawn.
        drawn.extend(claim.job.map(|_| (Kind::Reserved, named, &claim.span)));
    }
    for advance in machine.advance.iter().filter(|advance| is_shown(&advance.span)) {
        let (kind, Span { allocation, start, end }) = (Kind::AdvanceReservation, &advance.span);
        let (id, node_count) = (advance.name.clone(), allocation.nodes.len());
        let entry = Entry {
            kind,
            id,
            name: String::new(),
            user: String::new(),
            node_count,
            start: *start,
            end: *end,
        };
        drawn.push((kind, Some(name(entry)), &advance.span));
    }
    let mut running: Vec<_> = picture.running.iter().filter(|claim| is_shown(&claim.span)).collect();
    // With the longest at the bottom, no job moves when another ends.
    running.sort_by_key(|claim| Reverse(claim.span.end));
    for claim in running {
        let named = claim.job.filter(|_| one_by_one).map(|job| name(entry(Kind::Running, job, &claim.span)));
        drawn.push((if claim.span.end == NEVER { Kind::Hidden } else { Kind::Running }, named, &claim.span));
    }

    let last_end = |kind| drawn.iter().filter(|it| it.0 == kind).map(|it| it.2.end - now).max();
    let natural = last_end(Kind::Reserved).or(last_end(Kind::Running)).unwrap_or(0);
    let end = now + view.span.unwrap_or((natural + natural / 10).clamp(SHORTEST_SPAN, LONGEST_SPAN));
    let groups = match one_by_one {
        true => shown.ones().map(|node| (machine.set_of([NodeId::at(node)]), None)).collect(),
        false => groups(snapshot, &shown, &drawn, &claims),
    };
    let band = |(nodes, theme): (NodeSet, Option<String>)| {
        let cpus =
            nodes.ones().map(|node| i64::from(machine.cluster.nodes[node].hardware.capacity[CPUS])).sum();
        let is_down = nodes.ones().all(|node| !machine.cluster.nodes[node].up);
        let down =
            is_down.then_some(Piece { kind: Kind::Down, claim: None, start: now, end, low: 0, high: cpus });
        let pieces = down.into_iter().chain(stack(&drawn, &nodes, cpus, now, end)).collect();
        Band { nodes: machine.range_of(&nodes), node_count: nodes.count_ones(..), cpus, theme, pieces }
    };
    let bands = groups.into_iter().map(band).collect();

    let mut notes = snapshot.blind_spots();
    for unseen in picture.reserved.iter().filter(|claim| claim.job.is_none() && is_shown(&claim.span)) {
        let planned = &machine.set_of(unseen.span.allocation.node_ids()) & &shown;
        notes.push(format!("Planned for a waiting job: {}.", machine.range_of(&planned)));
    }
    Ok(Chart { start: now, end, bands, claims, notes })
}

fn shown_nodes(snapshot: &Snapshot, view: &View) -> Result<NodeSet, LiveError> {
    let machine = &snapshot.machine;
    let mut shown = machine.nodes_in(if view.nodes.is_empty() { "ALL" } else { view.nodes })?;
    let partitions = machine.named(view.partitions)?.into_iter().map(|partition| partition.nodes.clone());
    if let Some(members) = partitions.reduce(|all, more| &all | &more) {
        shown.intersect_with(&members);
    }
    if shown.is_clear() { Err(LiveError::NoNodes) } else { Ok(shown) }
}

fn entry(kind: Kind, job: &Job, span: &Span) -> Entry {
    let (id, name, user) = (job.label.clone(), job.name.clone(), job.user.clone());
    let start = job.start.unwrap_or(span.start);
    let end = job.limit.map_or(span.end, |limit| start + limit);
    Entry { kind, id, name, user, node_count: span.allocation.nodes.len(), start, end }
}

fn groups(
    snapshot: &Snapshot,
    shown: &NodeSet,
    drawn: &[Drawn],
    claims: &[Entry],
) -> Vec<(NodeSet, Option<String>)> {
    let machine = &snapshot.machine;
    let down = &machine.cluster.nodes_where(|node| !node.up) & shown;
    let mut rest = shown ^ &down;
    let mut leads: Vec<_> =
        drawn.iter().filter_map(|&(_, claim, span)| Some((&claims[claim?], span))).collect();
    leads.sort_by_key(|(_, span)| Reverse(span.allocation.nodes.len()));
    leads.truncate(MOST_GROUPS);
    leads.sort_by_key(|(_, span)| span.start);
    let mut groups = Vec::new();
    for (entry, span) in leads {
        let own = &machine.set_of(span.allocation.node_ids()) & &rest;
        rest.difference_with(&own);
        groups.push((own, Some(format!("for {}", entry.id))));
    }
    let others = if groups.is_empty() { "up" } else { "besides" };
    groups.extend([(rest, Some(others.to_owned())), (down, Some("down".to_owned()))]);
    groups.retain(|(nodes, _)| !nodes.is_clear());
    groups
}

fn stack(drawn: &[Drawn], nodes: &NodeSet, cpus: i64, start: Time, end: Time) -> Vec<Piece> {
    let steps = STEPS.min(end - start);
    let step_at = |time: Time| ((time.clamp(start, end) - start) * steps / (end - start)) as usize;
    let time_at = |step: usize| start + step as i64 * (end - start) / steps;
    // For each layer, by how much its CPUs change at each step.
    let mut layers: IndexMap<(Kind, Option<usize>), Vec<i64>> = IndexMap::new();
    for &(kind, claim, span) in drawn.iter().filter(|(.., span)| span.start < end) {
        let inside = span.allocation.nodes.iter().filter(|(node, _)| nodes[node.index()]);
        let held: i64 = inside.map(|(_, amount)| i64::from(amount[CPUS])).sum();
        if held > 0 {
            let changes = layers.entry((kind, claim)).or_insert_with(|| vec![0; steps as usize + 1]);
            changes[step_at(span.start)] += held;
            changes[step_at(span.end).max(step_at(span.start) + 1)] -= held;
        }
    }
    layers.sort_by_key(|&(kind, _), _| kind);

    let mut pieces: Vec<Piece> = Vec::new();
    let (mut floors, mut ceilings) = (vec![0; steps as usize], vec![cpus; steps as usize]);
    for ((kind, claim), changes) in layers {
        let (first, mut held) = (pieces.len(), 0);
        for (step, change) in changes[..steps as usize].iter().enumerate() {
            held += change;
            let (low, high) = match kind {
                Kind::Running | Kind::Hidden => (floors[step], (floors[step] + held).min(cpus)),
                Kind::Reserved => ((ceilings[step] - held).max(0), ceilings[step]),
                // Jobs run inside an advance reservation, so it lies behind them and displaces none.
                _ => ((cpus - held).max(0), cpus),
            };
            match kind {
                Kind::Running | Kind::Hidden => floors[step] = high,
                Kind::Reserved => ceilings[step] = low,
                _ => {}
            }
            let (start, end) = (time_at(step), time_at(step + 1));
            match pieces[first..].last_mut() {
                Some(last) if (last.end, last.low, last.high) == (start, low, high) => last.end = end,
                _ if low < high => pieces.push(Piece { kind, claim, start, end, low, high }),
                _ => {}
            }
        }
    }
    pieces
}
