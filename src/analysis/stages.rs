//! Where the wall time goes, for a root that spreads over threads.
//!
//! Shares come from the critical path, and work from exact self times. Timelines say which spans hand
//! work to other threads, and how much of their own time they then only wait.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::tail::{Mean, Paths};
use crate::Snapshot;
use crate::snapshot::{Call, Labels, Place, SpanName, Step, Timeline, descendants};
use crate::sorting::Sorting;

/// A root that is shorter than this is no batch of work.
const SHORTEST_NS: f64 = 1e6;
/// A stage with less of both the wall time and the work than this is left out.
const LEAST_SHARE: f64 = 0.01;

/// One row. Times are for each call of the root, on average.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Stage {
    pub(crate) span: SpanName,
    /// 0 for the root.
    pub(crate) depth: usize,
    /// Of the root's wall time, how much was spent waiting for it. `None` for a thread of a pipeline,
    /// where the last to end need not be what the others wait for.
    pub(crate) critical_ns: Option<f64>,
    /// What threads spent in it and below it, less what they only waited.
    pub(crate) work_ns: f64,
    /// On average, while it ran.
    pub(crate) threads: f64,
    pub(crate) straggler: Option<Straggler>,
}

/// One task that sets the length of a stage, in the stage's slowest call.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Straggler {
    pub(crate) span: SpanName,
    /// Its labels and the values of its fields, as far as they are known.
    pub(crate) values: Labels,
    pub(crate) wall_ns: u64,
    pub(crate) stage_ns: u64,
    pub(crate) next_longest_ns: u64,
}

impl Snapshot {
    /// For each root that spreads over threads, most time first: the root, and then its stages.
    pub(crate) fn stages(&self) -> Vec<Vec<Stage>> {
        let paths = Paths::new(self);
        let is_root = |&at: &usize| {
            let mut above = std::iter::successors(self.paths[at].place.parent(), |&at| {
                self.paths[at].place.parent()
            });
            matches!(self.paths[at].place, Place::Root | Place::ChildOf(_))
                && self.paths[at].completed() > 0
                && above.all(|at| self.paths[at].completed() == 0)
        };
        let mut roots = Vec::from_iter((0..self.paths.len()).filter(is_root));
        roots.order_by_key(|&at| Reverse(self.paths[at].wall_sum_ns()));
        roots.into_iter().filter_map(|root| Spread::new(self, &paths, root)?.stages()).collect()
    }

    /// A span of a batch that slept while a root ran many times, and that root. It may be its work.
    pub(crate) fn uncarried(&self) -> Option<[SpanName; 2]> {
        let (children, name) =
            (self.children_by_path(), |at: usize| &self.names[self.paths[at].name]);
        let roots = || (0..self.paths.len()).filter(|&at| self.paths[at].place == Place::Root);
        let batches = roots().filter(|&at| self.paths[at].completed() == 1);
        let mut stages =
            batches.flat_map(|root| descendants(&children, root)).map(|(path, _)| path);
        stages.find_map(|stage| {
            let call =
                name(stage).slowest.first().filter(|_| self.paths[stage].completed() == 1)?;
            let step = &call.timeline.as_ref()?.steps[0];
            (step.split.blocked_ns > step.wall_ns / 10 * 8).then_some(())?;
            let (end, wall_ns) = (call.end_unix_us, call.wall_ns);
            let is_meanwhile =
                |it: &Call| (end.saturating_sub(wall_ns / 1000)..=end).contains(&it.end_unix_us);
            let task = roots().find(|&at| {
                name(at).slowest.len() > 1
                    && name(at).slowest.iter().all(is_meanwhile)
                    && self.wall_sum_ns(at) > 0.9 * wall_ns as f64
                    && name(at).reentries == 0
            })?;
            Some([stage, task].map(|at| (name(at).target.clone(), name(at).name.clone())))
        })
    }

    pub(super) fn wall_sum_ns(&self, path: usize) -> f64 {
        self.paths[path].wall_sum_ns() as f64
    }

    /// That of the slowest call of the path's name.
    fn timeline_of(&self, path: usize) -> Option<&Timeline> {
        self.names[self.paths[path].name].slowest.first()?.timeline.as_ref()
    }
}

struct Spread<'a> {
    snapshot: &'a Snapshot,
    children: &'a [Vec<usize>],
    root: usize,
    calls: f64,
    critical: HashMap<usize, Mean>,
    /// These two are by path, for it and all below it.
    work_ns: HashMap<usize, f64>,
    forks_within: HashSet<usize>,
}

impl<'a> Spread<'a> {
    fn new(snapshot: &'a Snapshot, paths: &'a Paths<'_>, root: usize) -> Option<Self> {
        let forks = |path: usize| snapshot.timeline_of(path).is_some_and(forks);
        let all = descendants(&paths.children, root);
        let wall = all.iter().any(|&(path, _)| forks(path)).then(|| snapshot.paths[root].wall())?;
        let calls = wall.count() as f64;
        // Of a call that began before the snapshot did, some work is missing.
        let is_whole = u128::from(wall.max_ns()?)
            <= snapshot.elapsed_ns.saturating_add(snapshot.elapsed_ns / 100);
        (is_whole && wall.sum_ns() as f64 >= SHORTEST_NS * calls).then_some(())?;

        let (mut work_ns, mut forks_within) = (HashMap::new(), HashSet::new());
        for &(path, _) in all.iter().rev() {
            let waiting = match snapshot.timeline_of(path).filter(|_| forks(path)) {
                Some(timeline) => waiting_part(timeline),
                None => idle_part(snapshot, paths, path),
            };
            let below: f64 = paths.children[path].iter().map(|child| work_ns[child]).sum();
            work_ns.insert(
                path,
                below + snapshot.paths[path].self_ns as f64 * (1.0 - waiting) / calls,
            );
            if forks(path) || paths.children[path].iter().any(|child| forks_within.contains(child))
            {
                forks_within.insert(path);
            }
        }
        let critical = paths.means(root, &wall, 0..wall.count()).1?;
        Some(Self {
            snapshot,
            children: &paths.children,
            root,
            calls,
            critical,
            work_ns,
            forks_within,
        })
    }

    /// An async request moves between threads too, but it neither stays entered nor keeps them busy.
    fn stages(&self) -> Option<Vec<Stage>> {
        let first = &self.snapshot.timeline_of(self.root)?.steps[0];
        let mut all = Vec::new();
        self.add(self.root, 0, true, &mut all);
        (first.busy_ns as f64 >= 0.9 * first.wall_ns as f64 || all[0].threads >= 1.2).then_some(all)
    }

    fn add(&self, path: usize, depth: usize, in_turn: bool, all: &mut Vec<Stage>) {
        let (snapshot, timeline) = (self.snapshot, self.snapshot.timeline_of(path));
        let name = &snapshot.names[snapshot.paths[path].name];
        let span = (name.target.clone(), name.name.clone());
        let (critical_ns, work_ns) = (self.critical[&path].with_children, self.work_ns[&path]);
        let is_slight = |root: &Stage| {
            critical_ns < LEAST_SHARE * root.critical_ns.unwrap_or(0.0)
                && work_ns < LEAST_SHARE * root.work_ns
        };
        if all.first().is_some_and(is_slight) {
            return;
        }
        let ran_ns = snapshot.wall_sum_ns(path) / self.calls / self.calls_at_once(path, &span);
        let straggler = timeline.and_then(|timeline| straggler(snapshot, timeline));
        all.push(Stage {
            span,
            depth,
            critical_ns: in_turn.then_some(critical_ns),
            work_ns,
            threads: work_ns / ran_ns.max(1.0),
            straggler,
        });
        let (children, calls) = (&self.children[path], |at: usize| snapshot.paths[at].completed());
        let forks = timeline.is_some_and(forks);
        let throughout = |&&at: &&usize| {
            calls(at) <= calls(path) && snapshot.wall_sum_ns(at) > 0.8 * snapshot.wall_sum_ns(path)
        };
        let is_pipeline = forks && children.iter().filter(throughout).count() > 1;
        if depth == 0 || is_pipeline || self.forks_within.contains(&path) && !forks {
            children
                .iter()
                .for_each(|&child| self.add(child, depth + 1, in_turn && !is_pipeline, all));
        }
    }

    /// How many calls of a path are open while any is.
    fn calls_at_once(&self, path: usize, span: &SpanName) -> f64 {
        let above =
            self.snapshot.paths[path].place.parent().and_then(|at| self.snapshot.timeline_of(at));
        let steps = || above.into_iter().flat_map(children).filter(|step| step.span == *span);
        let sum_ns: f64 = steps().map(|step| step.wall_ns as f64).sum();
        (sum_ns / covered_ns(steps()).max(1) as f64).max(1.0)
    }
}

fn children(timeline: &Timeline) -> impl Iterator<Item = &Step> + Clone {
    timeline.steps[1..].iter().filter(|step| step.parent == 0)
}

fn forks(timeline: &Timeline) -> bool {
    children(timeline).any(|step| step.thread != timeline.steps[0].thread)
}

/// The fraction of a call's own time in which its thread slept, or only other threads worked for it.
fn waiting_part(timeline: &Timeline) -> f64 {
    let Step { own_ns, split, thread, .. } = timeline.steps[0];
    let nested = children(timeline).filter(|step| step.thread == thread);
    let only_others_ns = covered_ns(children(timeline)) - covered_ns(nested);
    let awake_ns = split.computing_ns.saturating_add(split.starved_ns);
    let waiting_ns = only_others_ns.min(own_ns.saturating_sub(awake_ns)).max(split.blocked_ns);
    (waiting_ns as f64 / own_ns.max(1) as f64).min(1.0)
}

/// The fraction of a path's own time in which its thread was seen to sleep, or to wait for a CPU.
fn idle_part(snapshot: &Snapshot, paths: &Paths<'_>, path: usize) -> f64 {
    let wall = snapshot.paths[path].wall();
    let Some(means) = paths.means(path, &wall, 0..wall.count()).1 else { return 0.0 };
    let Some(step) =
        snapshot.timeline_of(path).map(|it| &it.steps[0]).filter(|_| wall.count() == 1)
    else {
        let Mean { own, blocked, starved, .. } = means[&path];
        return ((blocked + starved) / own.max(1.0)).min(1.0);
    };
    // It may have been entered on several threads at once, which no critical path shows.
    (step.split.blocked_ns.saturating_add(step.split.starved_ns) as f64 / step.own_ns.max(1) as f64)
        .min(1.0)
}

/// How long at least one of them was open.
fn covered_ns<'a>(steps: impl Iterator<Item = &'a Step>) -> u64 {
    let mut stretches: Vec<Range<u64>> = steps.map(|step| step.start_ns..step.end_ns).collect();
    stretches.order_by_key(|stretch| stretch.start);
    let add = |(sum, until): (u64, u64), it: Range<u64>| {
        (sum + it.end.saturating_sub(it.start.max(until)), until.max(it.end))
    };
    stretches.into_iter().fold((0, 0), add).0
}

/// A task that fills the stage, or has a third of it and goes on for a quarter after all others.
fn straggler(snapshot: &Snapshot, timeline: &Timeline) -> Option<Straggler> {
    let stage = timeline.steps.first().filter(|_| forks(timeline))?;
    let last =
        children(timeline).filter(|step| step.merged == 0).max_by_key(|step| step.wall_ns)?;
    let others =
        children(timeline).filter(|step| step.span == last.span && !std::ptr::eq(*step, last));
    let alone_ns = last.end_ns.saturating_sub(others.clone().map(|step| step.end_ns).max()?);
    // With too many tasks to keep, only their totals tell whether the others went on too.
    let is_alone = last.wall_ns >= stage.wall_ns / 10 * 9
        || !stage.incomplete && alone_ns >= stage.wall_ns / 4 && last.wall_ns >= stage.wall_ns / 3;
    let next_longest_ns = others.map(|step| step.wall_ns / u64::from(step.merged.max(1))).max()?;
    let name = snapshot.names.iter().find(|name| name.key() == (&*last.span.0, &*last.span.1));
    let same =
        name.into_iter().flat_map(|name| &name.slowest).filter(|call| call.wall_ns == last.wall_ns);
    let labels = same.take(1).flat_map(|call| call.labels.iter().cloned());
    (is_alone && last.wall_ns as f64 >= 1.5 * next_longest_ns as f64).then(|| Straggler {
        span: last.span.clone(),
        values: last.fields.clone().into_iter().chain(labels).collect(),
        wall_ns: last.wall_ns,
        stage_ns: stage.wall_ns,
        next_longest_ns,
    })
}
