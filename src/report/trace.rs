//! The slowest calls, or all calls of a short stretch, as Chrome's trace JSON, which Perfetto opens.
//!
//! A call is drawn on the track of its thread. Slices of one track must nest, and async calls need
//! not, so a thread gets further tracks for those that overlap a call which is not their ancestor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;

use serde_json::{Map, Value, json};

use super::titles::Titles;
use crate::snapshot::{
    Capture, CapturedCall, DeviceWork, MAX_DEPTH, Name, Pause, Process, Step, time_of_day,
};
use crate::sorting::{Sorting, groups};
use crate::{Call, Snapshot};

/// The name of the track that shows stalls and waits for a CPU.
const PAUSES: &str = "(pauses)";
/// The name of the track that shows the calls that others waited for.
const HOLDERS: &str = "(waited for)";

/// A process's id, and a thread's name and number.
type Thread = (u32, String, Option<u32>);

#[derive(Default)]
struct Slice {
    thread: Thread,
    name: String,
    /// In nanoseconds since the Unix epoch.
    during: Range<u128>,
    /// An index into the slices.
    parent: Option<usize>,
    args: Map<String, Value>,
    /// The index of the slice that went on when this one ended. An arrow leads there.
    wakes: Option<usize>,
}

pub(super) fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    write_slices(&slices(snapshot), &snapshot.processes, out)
}

pub(crate) fn write_capture(capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    let start = u128::from(capture.start_unix_us) * 1000;
    let slice = |call: &CapturedCall| {
        let ((_, name), labels) = capture.rows.get(call.row).cloned().unwrap_or_default();
        let (busy_ns, failed, cancelled) = (call.busy_ns, call.failed, call.cancelled);
        let mut args = args(&Step { busy_ns, failed, cancelled, ..Step::default() });
        args.extend(labels.iter().cloned().map(|(field, value)| (field, value.into())));
        args.extend(
            (call.earlier_ns > 0).then(|| ("began earlier by ns".into(), call.earlier_ns.into())),
        );
        args.extend(call.open.then(|| ("still open".into(), 1.into())));
        Slice {
            thread: named_thread(capture.process.pid, call.thread, &capture.threads),
            name,
            during: start + u128::from(call.start_ns)
                ..start + u128::from(call.end_ns.max(call.start_ns)),
            parent: call.parent.filter(|&parent| parent < capture.calls.len()),
            args,
            wakes: None,
        }
    };
    let on_device =
        capture.device_work.iter().map(|it| device_slice(it, capture.process.pid, start));
    let slices = Vec::from_iter(capture.calls.iter().map(slice).chain(on_device));
    write_slices(&slices, std::slice::from_ref(&capture.process), out)
}

fn write_slices(slices: &[Slice], processes: &[Process], out: &mut dyn Write) -> io::Result<()> {
    let start = slices.iter().map(|slice| slice.during.start / 1000).min().unwrap_or(0);
    let micros = |ns: u128| ns as f64 / 1e3;
    let mut events = Vec::new();
    for process in processes {
        let args = json!({ "name": process.program });
        events.push(json!({ "ph": "M", "name": "process_name", "pid": process.pid, "args": args }));
    }
    // Perfetto takes a thread with its process's number for the main one.
    let mut numbers = (1..).filter(|&it| processes.iter().all(|other| other.pid != it));
    let mut track_of = vec![0; slices.len()];
    for ((pid, thread, _), tracks) in tracks(slices) {
        for ((at, track), tid) in tracks.into_iter().enumerate().zip(&mut numbers) {
            let name = if at == 0 { thread.clone() } else { format!("{thread} +{at}") };
            let args = json!({ "name": name });
            events.push(
                json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args }),
            );
            track.iter().for_each(|&at| track_of[at] = tid);
            events.extend(track.into_iter().map(|at| {
                let Slice { name, during, args, .. } = &slices[at];
                let (ts, dur) = (micros(during.start - 1000 * start), micros(during.end - during.start));
                json!({ "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args })
            }));
        }
    }
    for (id, slice) in slices.iter().enumerate() {
        let Some(woken) = slice.wakes else { continue };
        // Each end of an arrow belongs to the slice around it, so it must lie just inside both.
        let at = slice.during.end.min(slices[woken].during.end).saturating_sub(1000);
        let (pid, ts) = (slice.thread.0, micros(at.max(slice.during.start) - 1000 * start));
        events.extend([("s", id), ("f", woken)].map(|(ph, end)| {
            let tid = track_of[end];
            json!({ "ph": ph, "bp": "e", "cat": "wake", "name": "wake", "id": id, "pid": pid, "tid": tid, "ts": ts })
        }));
    }
    let start = humantime::format_rfc3339_micros(time_of_day(start as u64)).to_string();
    let trace = json!({ "traceEvents": events, "otherData": { "start": start } });
    writeln!(out, "{trace}")
}

fn slices(snapshot: &Snapshot) -> Vec<Slice> {
    let titles = Titles::new(snapshot);
    let mut calls = Vec::from_iter(
        snapshot.names.iter().flat_map(|name| name.slowest.iter().map(move |call| (name, call))),
    );
    // Parents first, since a slow child is often in its parent's timeline already.
    let steps = |call: &Call| call.timeline.as_ref().map_or(0, |it| it.steps.len());
    calls.order_by_key(|(_, call)| Reverse((call.wall_ns, steps(call))));
    let (mut slices, mut drawn) = (Vec::<Slice>::new(), HashSet::new());
    for (name, call) in calls {
        // Each call has its own reckoning of the time of day.
        let end_ms = call.end_unix_us / 1000;
        let mut near = end_ms.saturating_sub(1)..=end_ms + 1;
        if near.any(|ms| drawn.contains(&(name.key(), call.wall_ns, u128::from(ms)))) {
            continue;
        }
        let start = (u128::from(call.end_unix_us) * 1000).saturating_sub(call.wall_ns.into());
        let during = |from: u64, to: u64| start + u128::from(from)..start + u128::from(to);
        let Some(timeline) = &call.timeline else {
            slices.push(lone_call(
                snapshot,
                (name, call),
                during(0, call.wall_ns),
                &titles,
                &slices,
            ));
            continue;
        };
        let first = slices.len();
        for (at, step) in timeline.steps.iter().enumerate() {
            let (span, during) =
                ((&*step.span.0, &*step.span.1), during(step.start_ns, step.end_ns));
            if at > 0 {
                drawn.insert((span, step.wall_ns, during.end / 1_000_000));
            }
            let (thread, parent) = (
                named_thread(timeline.pid, step.thread, &timeline.threads),
                (at > 0).then_some(first + step.parent),
            );
            slices.push(Slice {
                thread,
                name: titles.get(span),
                during,
                parent,
                args: args(step),
                wakes: None,
            });
        }
        slices[first].args.extend(call.labels().map(|(field, value)| (field.into(), value.into())));
        slices.extend(timeline.device_work.iter().map(|it| device_slice(it, timeline.pid, start)));
        for pause in &timeline.pauses {
            let (thread, name) = ((timeline.pid, PAUSES.into(), None), pause_name(pause, &titles));
            let during = during(pause.start_ns, pause.end_ns);
            slices.push(Slice { thread, name, during, ..Slice::default() });
        }
        let step = |at: usize| first + at.min(timeline.steps.len() - 1);
        for wait in &timeline.notes.held {
            slices.push(Slice {
                thread: (timeline.pid, HOLDERS.into(), None),
                name: Vec::from_iter(wait.by.iter().map(|it| titles.of(it))).join(" > "),
                during: during(wait.start_ns, wait.start_ns.saturating_add(wait.ns)),
                wakes: Some(step(wait.step)),
                ..Slice::default()
            });
        }
        for line in &timeline.notes.events {
            let values =
                line.fields.iter().map(|(field, value)| (field.clone(), value.as_str().into()));
            slices.push(Slice {
                thread: slices[step(line.step)].thread.clone(),
                name: line.event.to_string(),
                during: during(line.at_ns, line.at_ns.saturating_add(line.write_ns)),
                parent: Some(step(line.step)),
                args: values.collect(),
                wakes: None,
            });
        }
    }
    slices
}

fn device_slice(work: &DeviceWork, pid: u32, start: u128) -> Slice {
    Slice {
        thread: (pid, format!("(gpu {})", work.device), None),
        name: work.span.1.clone(),
        during: start + u128::from(work.start_ns)
            ..start + u128::from(work.end_ns.max(work.start_ns)),
        ..Slice::default()
    }
}

fn named_thread(pid: u32, thread: u32, names: &BTreeMap<u32, String>) -> Thread {
    (pid, names.get(&thread).cloned().unwrap_or_else(|| format!("thread {thread}")), Some(thread))
}

/// A call with no timeline has only the name of its thread, which several may share.
fn lone_call(
    snapshot: &Snapshot,
    (name, call): (&Name, &Call),
    during: Range<u128>,
    titles: &Titles<'_>,
    others: &[Slice],
) -> Slice {
    let pid = if let [only] = &snapshot.processes[..] { only.pid } else { 0 };
    let mut alike =
        others.iter().map(|it| &it.thread).filter(|it| it.0 == pid && it.1 == call.thread);
    let number = alike.next().filter(|first| alike.all(|it| it == *first)).and_then(|it| it.2);
    let mut args =
        args(&Step { failed: call.failed, cancelled: call.cancelled, ..Step::default() });
    args.extend(call.labels().map(|(field, value)| (field.into(), value.into())));
    let (thread, name) = ((pid, call.thread.clone(), number), titles.get(name.key()));
    Slice { thread, name, during, args, ..Slice::default() }
}

fn args(step: &Step) -> Map<String, Value> {
    let figures = [
        ("merged calls", step.merged.into()),
        ("busy ns", step.busy_ns),
        ("critical ns", step.critical_ns),
        ("computing ns", step.split.computing_ns),
        ("blocked ns", step.split.blocked_ns),
        ("no CPU ns", step.split.starved_ns),
        ("failed", step.failed.into()),
        ("cancelled", step.cancelled.into()),
    ];
    let figures = figures.into_iter().filter(|&(_, figure)| figure > 0);
    let mut args = Map::from_iter(figures.map(|(key, figure)| (key.into(), figure.into())));
    if !step.fields.is_empty() {
        args.insert("fields".into(), json!(step.fields));
    }
    args
}

fn pause_name(pause: &Pause, titles: &Titles<'_>) -> String {
    match pause.stall.as_ref().map(|stall| stall.holders.first()) {
        Some(Some(holder)) => {
            format!("runtime stalled in {}", titles.get((&holder.span.0, &holder.span.1)))
        }
        Some(None) => "runtime stalled".into(),
        None if pause.whole_process => "process paused".into(),
        None => "no CPU".into(),
    }
}

/// For each thread, its tracks, each with the indexes of its slices in order.
fn tracks(slices: &[Slice]) -> Vec<(&Thread, Vec<Vec<usize>>)> {
    let mut order = Vec::from_iter(0..slices.len());
    order.order_by_key(|&at| {
        (slices[at].during.start, Reverse(slices[at].during.end), ancestors(slices, at).count())
    });
    let threads = groups(order.into_iter().map(|at| (&slices[at].thread, at))).into_iter();
    threads.map(|(thread, order)| (thread, tracks_of_one_thread(slices, order))).collect()
}

fn ancestors(slices: &[Slice], at: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(slices[at].parent, |&above| slices[above].parent).take(MAX_DEPTH)
}

fn tracks_of_one_thread(slices: &[Slice], order: Vec<usize>) -> Vec<Vec<usize>> {
    // Each track also has the indexes of the slices that are open, the innermost last.
    let mut tracks = Vec::<(Vec<usize>, Vec<usize>)>::new();
    for at in order {
        let slice = &slices[at];
        for (_, open) in tracks.iter_mut() {
            open.retain(|&other| slices[other].during.end > slice.during.start);
        }
        let inside = ancestors(slices, at).find_map(|above| {
            let holds_it = slices[above].during.end >= slice.during.end;
            tracks.iter().position(|(_, open)| holds_it && open.last() == Some(&above))
        });
        let free = || tracks.iter().position(|(_, open)| open.is_empty());
        let track = inside.or_else(free).unwrap_or(tracks.len());
        tracks.resize_with(tracks.len().max(track + 1), Default::default);
        tracks[track].0.push(at);
        tracks[track].1.push(at);
    }
    tracks.into_iter().map(|(slices, _)| slices).collect()
}
