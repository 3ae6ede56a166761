//! Describes the calls that were kept, by what went on around them.
//!
//! A call is described a little after its end, since what held it up may still be going on when it
//! ends. Only our own threads and snapshots do this work, never the close of a span.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::describe_notes::NoteWriter;
use super::devices::Placed;
use super::evidence::{ClosedCall, Content, Evidence, SlotValues, values_in};
use super::surroundings::{Filed, Journal, KnownStall, intersection, length};
use super::tallies::Tally;
use super::timeline::TimePart;
use super::{LONG_NS, OpenCalls, Outcome, RawTimeline, SeriesId, Store, TimelineCall, Use};
use crate::snapshot::{
    self, DeviceWait, Example, FILE, Holder, MAX_PAUSES, MAX_STEPS, Overlap, Pause, Retries,
    SpanName, Stall, Step,
};
use crate::sorting::Sorting;
use crate::sync::lock_std;

/// How long after its end a call is described, unless a snapshot wants it sooner.
const SETTLE_NS: u64 = 50_000_000;
/// How long before a call some work may have been queued, and still hold up the call's device.
const QUEUED_NS: u64 = 2_000_000_000;
const MAX_OVERLAPS: usize = 4;
/// A span that is open for more than this share of the time overlaps any call, which proves nothing.
const NEARLY_ALWAYS: f64 = 0.75;
/// How far back we look to learn how often a span would overlap a call by chance.
const HORIZON_NS: u64 = 600_000_000_000;

impl Store {
    pub(crate) fn describe_older_calls(&self, open: &dyn Fn() -> OpenCalls) {
        let settled = self.clock.now().saturating_sub(self.clock.ticks(SETTLE_NS));
        self.describe_calls(settled.min(self.devices.known_until()), open);
    }

    pub(crate) fn describe_all_calls(&self, open: &dyn Fn() -> OpenCalls) {
        self.describe_calls(u64::MAX, open);
    }

    /// Forgets the values of all other fields, also in the calls that have yet to be described.
    pub(super) fn keep_only_values(&self, fields: &[String]) {
        // Held so that no call is described meanwhile.
        let _filed = self.surroundings.filed();
        *lock_std(&self.fields) = fields.to_vec();
        for (_, series) in self.catalog.paths() {
            series.for_each_evidence(&self.budget, |reservoir| reservoir.keep_only_values(fields));
        }
    }

    fn describe_calls(&self, ended_by: u64, open: &dyn Fn() -> OpenCalls) {
        let filed = &mut *self.surroundings.filed();
        self.surroundings.file_all(filed, &self.clock);
        if !filed.undescribed.is_empty() {
            let now = self.clock.now();
            for (path, (_, since)) in open() {
                if self.clock.ns(now.saturating_sub(since)) >= LONG_NS && self.is_top(path) {
                    filed.journal.add_open((path, false), since..now, &self.clock);
                }
            }
            // A call that closed during the search is in an inbox by now.
            self.surroundings.file_all(filed, &self.clock);
        }
        let Filed { journal, undescribed, charged, .. } = filed;
        self.tally_open_calls(journal);
        undescribed.retain(|&path| self.describe_path(path, ended_by, journal));
        self.budget.recharge(Use::Evidence, charged, journal.bytes());
    }

    fn tally_open_calls(&self, journal: &mut Journal) {
        for of_name in journal.count_open_calls() {
            let each = (0..).zip(of_name.time_by_open.drain(..)).filter(|&(_, ticks)| ticks > 0);
            self.update(of_name.path, |stats| {
                each.for_each(|(open, ticks)| {
                    stats.tallies.add(Tally::Open(open), self.clock.ns(ticks), 0)
                });
            });
        }
    }

    /// Describes those of a path's calls that ended before the tick `ended_by`. Gives whether any
    /// are left for later.
    fn describe_path(&self, path: SeriesId, ended_by: u64, journal: &Journal) -> bool {
        let Some(series) = self.catalog.get(path) else { return false };
        let (mut waiting, mut has_more) = (Vec::new(), false);
        series.for_each_evidence(&self.budget, |reservoir| {
            waiting.extend(reservoir.undescribed().map(|(key, evidence)| (key, evidence.clone())));
        });
        // A clock that has gone back would never catch up with a call.
        let too_recent = ended_by..=self.clock.now();
        for (key, old) in waiting {
            let Some(call) = old.undescribed().filter(|it| !too_recent.contains(&it.window.end))
            else {
                has_more = true;
                continue;
            };
            let describer = Describer { call, journal, store: self };
            let mut content = match &call.timeline {
                Some((calls, values)) => Content::Timeline(describer.timeline(calls, values)),
                None => Content::Example(describer.example(key.rank as u32)),
            };
            content.keep_only_values(&lock_std(&self.fields));
            let new = Arc::new(Evidence { bytes: old.bytes + content.stack_bytes(), content });
            series.for_each_evidence(&self.budget, |reservoir| {
                reservoir.replace_evidence(key, &old, &new)
            });
        }
        has_more
    }
}

/// One closed call, and what is known of the time around it.
struct Describer<'a> {
    call: &'a ClosedCall,
    journal: &'a Journal,
    store: &'a Store,
}

impl Describer<'_> {
    fn example(&self, priority: u32) -> Example {
        let (clock, window) = (&self.store.clock, &self.call.window);
        let (starved, paused) = (
            self.journal.starved(&self.call.threads, window).cover(window),
            self.journal.paused.cover(window),
        );
        // A cgroup's quota stops the whole process too, for lack of CPU time.
        let was_throttled = self.journal.throttled.cover(window) > 0;
        let (starved, paused) = if was_throttled {
            (starved.max(paused), 0)
        } else {
            (starved.saturating_sub(paused), paused)
        };
        let share = |stall: &KnownStall| length(&intersection(&stall.stalled.during, window));
        let stalled = self.stalled(self.stalls().map(share).sum());
        let stalls = self.stalls().filter(|_| stalled > 0).map(|it| it.stalled.during.clone());
        let (stacks, file) =
            self.journal.samples.of_call(self.call, &Vec::from_iter(stalls), self.store);
        let mut fields = self.call.fields.clone();
        fields.extend(file.map(|path| (FILE.to_owned(), path)));
        Example {
            priority,
            end_unix_us: self.unix_us(window.end),
            wall_ns: clock.ns(length(window)),
            main: self.call.main.iter().flatten().map(|&path| self.name(path)).collect(),
            cancelled_in: self.call.cancelled_in.map(|path| self.name(path)),
            starved_ns: clock.ns(starved),
            throttled: starved > 0 && was_throttled,
            paused_ns: clock.ns(paused),
            stalled_ns: clock.ns(stalled),
            stall: (self.stalls().max_by_key(|it| share(it)).filter(|_| stalled > 0))
                .map(|stall| self.stall(stall)),
            overlaps: self.overlaps(),
            device_wait: self.device_wait().map(Box::new),
            notes: self.notes().for_example(),
            retries: self.call.retried.map(|it| {
                let (span, within, ns) =
                    (self.name(it.path), self.name(it.within), clock.ns(it.ticks));
                Box::new(Retries {
                    span,
                    within,
                    times: it.times,
                    ns,
                    after_failure: it.after_failure,
                })
            }),
            arrivals: self.journal.arrivals(self.call.path, window.start, clock),
            saturated: self.call.saturated,
            stacks,
            fields,
        }
    }

    fn notes(&self) -> NoteWriter<'_> {
        NoteWriter { call: self.call, journal: self.journal, store: self.store }
    }

    /// Whether this call or one of its descendants queued the work.
    fn is_own(&self, work: &Placed) -> bool {
        work.launch.owners.contains(&self.call.window.start)
            && self.store.is_within(work.launch.path, self.call.path)
    }

    /// The work that this call queued on a device, and the work of others that had yet to finish
    /// when it began. Empty for a call that queued nothing, or whose work was not timed.
    fn on_device(&self) -> Vec<Placed> {
        let window = &self.call.window;
        let lately = window.start.saturating_sub(self.store.clock.ticks(QUEUED_NS))..=window.end;
        let mut all = self.store.devices.placed(|launch| lately.contains(&launch.during.start));
        let is_used = all.iter().any(|it| self.is_own(it));
        all.retain(|it| {
            is_used
                && (self.is_own(it)
                    || it.launch.during.end <= window.start && it.during.end > window.start)
        });
        all
    }

    /// How long the call waited for a device: from the end of each launch to the end of its work.
    /// Work that outlasts the call does not count, since the call cannot have waited for it.
    fn device_wait(&self) -> Option<DeviceWait> {
        let (window, mut all) = (&self.call.window, self.on_device());
        // A program that leaves more than two calls' work queued does not wait for earlier work.
        let own = all.iter().filter(|it| self.is_own(it)).count();
        if all.iter().filter(|it| !self.is_own(it) && it.during.end > window.end).count() > 2 * own
        {
            all.retain(|it| self.is_own(it));
        }
        let waited = |it: &Placed| match it.during.end <= window.end + length(window) / 50 {
            true => intersection(&(it.launch.during.end..it.during.end), window),
            false => window.start..window.start,
        };
        let mut waits = Vec::from_iter(all.iter().map(waited));
        waits.order_by_key(|it| it.start);
        let add = |(sum, until): (u64, u64), it: Range<u64>| {
            (sum + it.end.saturating_sub(it.start.max(until)), until.max(it.end))
        };
        let (ticks, _) = waits.into_iter().fold((0, 0), add);

        let mut by_path = BTreeMap::<_, u64>::new();
        for it in &all {
            *by_path.entry((it.device, it.launch.path)).or_default() +=
                length(&intersection(&it.during, &waited(it)));
        }
        // A span's time includes that of its children. So we name the deepest span that has at
        // least half as much as the largest, which is the most specific one.
        let most = *by_path.values().max()?;
        let depth = |path| self.store.catalog.ancestry(path).count();
        let large = by_path.into_iter().filter(|&(_, ticks)| ticks >= most / 2);
        let ((device, path), _) = large.max_by_key(|&((_, path), ticks)| (depth(path), ticks))?;
        Some(DeviceWait { ns: self.store.clock.ns(ticks), device, span: self.name(path) })
    }

    /// The stalls that held it up. A call goes on as such a stall ends, or once the tasks that were
    /// queued before it have run.
    fn stalls(&self) -> impl Iterator<Item = &KnownStall> {
        let all = self.journal.stalls(self.call.runtime, &self.call.threads, &self.call.window);
        all.filter(|KnownStall { stalled, .. }| {
            let (end, slack) = (stalled.during.end, self.store.clock.ticks(LONG_NS));
            let soon_after =
                end.saturating_sub(slack)..=end.saturating_add(length(&stalled.during));
            self.call.went_on.iter().any(|tick| soon_after.contains(tick))
        })
    }

    /// Of the `ticks` for which its runtime was stalled, how many the call surely spent waiting.
    /// During the others it may have been running, and so have been the cause.
    fn stalled(&self, ticks: u64) -> u64 {
        ticks.saturating_sub(self.call.own).min(self.call.waiting)
    }

    fn stall(&self, KnownStall { stalled, holders }: &KnownStall) -> Stall {
        let (clock, ticks) = (&self.store.clock, length(&stalled.during));
        let holder =
            |&(path, ticks, split)| Holder { span: self.name(path), ns: clock.ns(ticks), split };
        Stall {
            start_unix_us: self.unix_us(stalled.during.start),
            ns: clock.ns(ticks),
            workers: stalled.workers,
            held: stalled.held,
            holders: holders.iter().filter(|it| 3 * it.1 >= ticks).take(3).map(holder).collect(),
        }
    }

    /// The other spans that were open for over half of the call, the least likely by chance first.
    fn overlaps(&self) -> Vec<Overlap> {
        let clock = &self.store.clock;
        let (window, wall, own_path) =
            (&self.call.window, length(&self.call.window), self.call.path);
        let is_above = |above, below| self.store.is_within(below, above);
        let (now, mut found, mut handlers) = (clock.now(), Vec::new(), Vec::new());
        for (&(path, held_a_thread), ranges) in &self.journal.open {
            let covered = |it: &Range<u64>| length(&intersection(it, window));
            let Some(range) = ranges.touching(window).find(|it| 2 * covered(it) > wall) else {
                continue;
            };
            let is_its_own = match held_a_thread {
                true => 2 * self.call.waiting <= wall,
                false => is_above(own_path, path) && !self.is_another_handler(path),
            };
            if is_its_own || is_above(path, own_path) && !(held_a_thread && path == own_path) {
                continue;
            }
            let known_since = self.journal.began.max(ranges.forgotten_until);
            let horizon = known_since.max(now.saturating_sub(clock.ticks(HORIZON_NS)))..now;
            let [usual, as_closely] =
                [wall.div_ceil(2), covered(range)].map(|it| ranges.chance(it, wall, &horizon));
            if usual < NEARLY_ALWAYS {
                let [usual_ppm, as_closely_ppm] =
                    [usual, as_closely].map(|it| (it * 1e6).ceil() as u32);
                let (span, ns) = (self.name(path), clock.ns(length(range)));
                let overlap = Overlap { span, held_a_thread, ns, usual_ppm, as_closely_ppm };
                match held_a_thread || self.store.is_top(path) {
                    true => found.push(overlap),
                    false => handlers.extend(self.is_another_handler(path).then_some(overlap)),
                }
            }
        }
        found.order_by_key(|overlap| overlap.as_closely_ppm);
        found.truncate(MAX_OVERLAPS);
        // Handlers that are fellow victims are many, and must not crowd out a job.
        handlers.order_by_key(|overlap| Reverse(overlap.ns));
        found.extend(handlers.into_iter().take(MAX_OVERLAPS / 2));
        found
    }

    /// Whether a child of this call's span, if it was open for most of the call, was another call's.
    fn is_another_handler(&self, path: SeriesId) -> bool {
        let ClosedCall { path: own, main, has_rivals, .. } = *self.call;
        let parent = self.store.catalog.ancestry(path).nth(1).map(|it| it.path);
        parent == Some(own) && main[0] != Some(path) && !has_rivals
    }

    fn timeline(&self, calls: &[TimelineCall], values: &SlotValues) -> snapshot::Timeline {
        let (clock, window) = (&self.store.clock, &self.call.window);
        let since_start = |tick: u64| clock.ns(tick.saturating_sub(window.start));
        let mut timeline = RawTimeline::of(calls.to_vec());
        if timeline.calls.len() > MAX_STEPS {
            timeline.coalesce(MAX_STEPS, |_| {});
        }
        let parts = timeline.split_time(|_| true).to_vec();
        let step = |(call, part): (&TimelineCall, TimePart)| Step {
            span: self.name(call.path),
            parent: call.parent as usize,
            thread: call.thread,
            merged: call.merged,
            start_ns: since_start(call.start),
            end_ns: since_start(call.end.max(call.start)),
            wall_ns: clock.ns(call.wall),
            busy_ns: clock.ns(call.busy),
            own_ns: clock.ns(call.own),
            split: call.split(),
            critical_ns: clock.ns(part.own + part.waiting + part.untracked),
            failed: call.outcome == Outcome::Failed,
            cancelled: call.outcome == Outcome::Cancelled,
            incomplete: call.incomplete,
            fields: values_in(values, call).clone(),
        };
        let pause = |during: &Range<u64>, stall| {
            let during = intersection(during, window);
            let (start_ns, end_ns) = (since_start(during.start), since_start(during.end));
            Pause { start_ns, end_ns, stall, whole_process: false }
        };
        let starved = self.journal.starved(&self.call.threads, window);
        // A wait for a CPU delayed the call only if a step was running then, or ended right after.
        let held_it_up = |during: &&Range<u64>| {
            let near = during.start..=during.end.saturating_add(clock.ticks(LONG_NS / 2));
            timeline.calls.iter().any(|it| {
                let ran = it.split().starved_ns > 0
                    && !intersection(&(it.start..it.end), during).is_empty();
                ran || it.merged > 1 || near.contains(&it.end)
            })
        };
        let starved = starved.touching(window).filter(held_it_up);
        let mut pauses = Vec::from_iter(starved.map(|during| pause(during, None)));
        pauses.extend(self.stalls().map(|it| pause(&it.stalled.during, Some(self.stall(it)))));
        pauses.extend(
            self.journal
                .paused
                .touching(window)
                .map(|it| Pause { whole_process: true, ..pause(it, None) }),
        );
        pauses.order_by_key(|pause| Reverse(pause.end_ns - pause.start_ns));
        pauses.truncate(MAX_PAUSES);
        pauses.order_by_key(|pause| pause.start_ns);
        let named = |it: &TimelineCall| Some((it.thread, self.store.thread_names.get(it.thread)?));
        let mut on_device = self.on_device();
        on_device.order_by_key(|it| Reverse(length(&it.during)));
        on_device.truncate(MAX_STEPS);
        on_device.order_by_key(|it| it.during.start);
        snapshot::Timeline {
            device_work: on_device
                .iter()
                .map(|it| self.store.device_work(it, window.start))
                .collect(),
            pid: std::process::id(),
            steps: timeline.calls.iter().zip(parts).map(step).collect(),
            threads: timeline.calls.iter().filter_map(named).collect(),
            pauses,
            notes: self.notes().for_timeline(&timeline.calls),
        }
    }

    fn name(&self, path: SeriesId) -> SpanName {
        self.store.span_name(path)
    }

    fn unix_us(&self, tick: u64) -> u64 {
        self.store.clock.unix_us(tick, self.store.clock.moment())
    }
}
