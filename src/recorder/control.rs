//! The settings that are in force, and all that changes them while the program runs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::governor::{Governor, SHORTEST_LOAD_NS};
use super::threads::warn_if_that_cannot_block;
use crate::clock::Moment;
use crate::config::{Change, Settings, values, variable};
use crate::histogram::duration;
use crate::instrument::Census;
use crate::record::{Load, Reader, Site, SiteLoad};
use crate::snapshot::{Changed, MOST_CHANGES, Stopped};
use crate::sync::lock_std;
use crate::track::{Ended, Extras, Tracker, inside_recorder};
use crate::{Error, kernel};

/// How many changes can wait to be undone. One that a later and longer one hides does not count.
const MOST_TEMPORARY: usize = 64;
/// A root that the budget has stopped is timed again after this long, to see whether it is still short.
const RETRY_NS: u64 = 10_000_000_000;

#[derive(Debug)]
pub(super) struct Control {
    census: Arc<Census>,
    /// Held until tracing and the store have taken up a change, so that two never cross. It is taken
    /// before `reader`, and that before `state`.
    changing: Mutex<()>,
    reader: Arc<Mutex<Reader>>,
    state: Mutex<InForce>,
    /// With the process's CPU time at the last review.
    governor: Mutex<(Governor, Option<u64>)>,
}

#[derive(Debug, Clone)]
pub(super) struct InForce {
    pub(super) settings: Settings,
    /// The same without the temporary changes.
    lasting: Settings,
    /// Whether a change has taken the place of the `FIELDS` that the program started with.
    has_set_fields: bool,
    /// Oldest first. Each has only the values that no lasting change has overruled since.
    temporary: Vec<Temporary>,
    /// The labels that lasting changes have dropped. Their series stay until a reset.
    former_labels: BTreeSet<String>,
    /// The same for `INHERIT`: these also stay on the series below their spans.
    former_inherited: BTreeSet<String>,
    pub(super) changes: Vec<Changed>,
    pub(super) stopped: Vec<Stop>,
    capturing: bool,
    /// Whether it has been anything but on standby.
    pub(super) has_been_on: bool,
}

#[derive(Debug, Clone)]
struct Temporary {
    change: Change,
    /// The default settings with `change` made.
    alone: Arc<Settings>,
    made: Moment,
    origin: Origin,
}

/// A call site that `BUDGET` has stopped.
#[derive(Debug, Clone)]
pub(super) struct Stop {
    site: Site,
    pub(super) report: Stopped,
    /// For a root, when it was last found to be too short and frequent.
    judged: Option<Moment>,
    /// Whether it is timed until the next review.
    is_on_trial: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Program,
    Outside,
}

impl Control {
    pub(super) fn new(
        settings: &Settings,
        census: Arc<Census>,
        reader: Arc<Mutex<Reader>>,
    ) -> Self {
        let state = InForce {
            settings: settings.clone(),
            lasting: settings.clone(),
            has_set_fields: false,
            temporary: Vec::new(),
            former_labels: BTreeSet::new(),
            former_inherited: BTreeSet::new(),
            changes: Vec::new(),
            stopped: Vec::new(),
            capturing: false,
            has_been_on: !settings.standby,
        };
        let (changing, governor) = Default::default();
        Self { census, changing, reader, state: state.into(), governor }
    }

    pub(super) fn in_force<R>(&self, read: impl FnOnce(&InForce) -> R) -> R {
        read(&lock_std(&self.state))
    }

    pub(super) fn set(
        &self,
        change: &Change,
        origin: Origin,
        tracker: &Tracker,
    ) -> Result<(), Error> {
        self.update(tracker, |state, now| {
            match change.lasting {
                Some(_) => state.add_temporary(change, origin, now)?,
                None => state.add_lasting(change)?,
            }
            state.note(change, change.to_string(), now);
            Ok(())
        })?;
        // The tool says so itself.
        if let Some(limit) = change.limit_on_fields().filter(|_| origin == Origin::Program) {
            warn_if_that_cannot_block(limit.into());
        }
        Ok(())
    }

    /// Undoes the changes whose time is up, and gives a line for each that came from outside.
    pub(super) fn undo_what_is_due(&self, tracker: &Tracker) -> Vec<String> {
        let (mut lines, now) = (Vec::new(), tracker.store.clock.moment());
        if self.in_force(|state| state.temporary.iter().any(|it| it.left_ns(now) == 0)) {
            let undone = self.update(tracker, |state, now| {
                let due = Vec::from_iter(state.temporary.extract_if(.., |it| it.left_ns(now) == 0));
                for Temporary { change, origin, .. } in due {
                    let text = format!("the end of {change}");
                    lines.extend(
                        (origin == Origin::Outside)
                            .then(|| format!("undone, as planned: {change}")),
                    );
                    state.note(&change, text, now);
                }
                Ok(())
            });
            debug_assert!(
                undone.is_ok(),
                "the settings that come back have kept all that they need"
            );
        }
        lines
    }

    /// Stops the call sites that `BUDGET` has no room for. Gives their names, and whether the rules
    /// have changed. It takes `load` once that is long enough, and leaves `None` there for as long as
    /// there is no budget.
    pub(super) fn review(
        &self,
        load: &mut Option<Load>,
        cost_ns: f64,
        tracker: &Tracker,
    ) -> (Vec<String>, bool) {
        let (store, (governor, cpu_before)) = (&tracker.store, &mut *lock_std(&self.governor));
        let budget = self.in_force(|state| state.settings.budget);
        if budget.is_some() && load.as_ref().is_some_and(|it| it.elapsed_ns < SHORTEST_LOAD_NS) {
            return Default::default();
        }
        let cpu =
            (budget.is_some() && !store.clock.is_manual()).then(kernel::process_cpu_ns).flatten();
        let used =
            cpu.zip(std::mem::replace(cpu_before, cpu)).map(|(now, then)| now.saturating_sub(then));
        let Some((load, percent)) =
            std::mem::replace(load, budget.map(|_| Load::default())).zip(budget)
        else {
            *governor = Governor::default();
            return Default::default();
        };
        governor.spare(&load, &self.census.sites());
        let mut chosen =
            governor.choose(&load, (percent, used.unwrap_or(load.elapsed_ns)), cost_ns);
        let (now, stopped) = (store.clock.moment(), self.in_force(InForce::stopped_sites));
        // Calls that began before a site was stopped go on ending.
        chosen.retain(|(site, _)| !stopped.contains(site));
        let has_news = |it: &Stop| it.is_on_trial || it.is_due_for_trial(now);
        if chosen.is_empty() && !self.in_force(|state| state.stopped.iter().any(has_news)) {
            return Default::default();
        }
        let mut names = Vec::new();
        let stop = |state: &mut InForce, now: Moment| {
            // Another thread may have changed the budget during the review.
            chosen.retain(|_| state.settings.budget == budget);
            state.settle_trials(&mut chosen, now);
            for (site, calls) in chosen {
                let report = Stopped {
                    span: store.span_name(calls.path),
                    site: format!("{}:{}", site.0, site.1),
                    unix_us: now.unix_us(),
                    until_unix_us: None,
                    calls_per_second: (calls.started as f64 * 1e9 / load.elapsed_ns as f64) as u64,
                    mean_ns: (calls.wall_ns / u128::from(calls.completed)) as u64,
                };
                names.push(report.span.1.clone());
                let judged = calls.is_root.then_some(now);
                state.stopped.retain(|other| other.site != site);
                state.stopped.push(Stop { site, report, judged, is_on_trial: false });
            }
            Ok(())
        };
        let has_changed = self.update(tracker, stop).is_ok();
        (names, has_changed)
    }

    pub(super) fn set_capturing(&self, on: bool, tracker: &Tracker) -> Result<(), Error> {
        self.update(tracker, |state, _| {
            state.capturing = on;
            Ok(())
        })
    }

    /// Runs `reset_totals`, and forgets what no report can be about any more.
    pub(super) fn reset(&self, tracker: &Tracker, reset_totals: impl FnOnce()) {
        let _alone = lock_std(&self.changing);
        let labels = {
            let state = &mut *lock_std(&self.state);
            state.stopped.retain(|stop| stop.report.until_unix_us.is_none());
            state.former_labels.clear();
            state.former_inherited.clear();
            state.kept_labels()
        };
        inside_recorder(|| tracker.keep_only_labels(&labels));
        reset_totals();
    }

    /// Nothing changes if this fails.
    fn update(
        &self,
        tracker: &Tracker,
        edit: impl FnOnce(&mut InForce, Moment) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _alone = lock_std(&self.changing);
        let old = self.in_force(InForce::clone);
        let mut new = old.clone();
        edit(&mut new, tracker.store.clock.moment())?;
        new.settings = new.lasting.clone();
        new.temporary.iter().try_for_each(|it| it.change.apply(&mut new.settings))?;
        new.has_been_on |= !new.settings.standby;
        if !inside_recorder(|| tracker.keep_only_labels(&new.kept_labels())) {
            let problem = format!(
                "at most {} different labels can be in use; a reset forgets those that are no longer set",
                values::MAX_LABELS
            );
            return Err(Error::Setting { variable: variable::GROUP_BY, problem });
        }
        inside_recorder(|| {
            // With the reader held, no snapshot has half of a change.
            let reader = &mut *lock_std(&self.reader);
            tracker.change(&new.settings, &new.extras(&new.stopped_sites()));
            if let Some(ended) = new.ended_since(&old) {
                tracker.fold_label_sets(&ended, reader);
            }
            if new.kept_fields() != old.kept_fields() {
                reader.keep_only_values(&tracker.store, &new.kept_fields());
            }
            *lock_std(&self.state) = new.clone();
        });
        self.census.follow(&new.settings);
        Ok(())
    }
}

impl InForce {
    fn add_temporary(&mut self, change: &Change, origin: Origin, now: Moment) -> Result<(), Error> {
        let mut alone = Settings::default();
        change.apply(&mut alone)?;
        let new = Temporary { change: change.clone(), alone: alone.into(), made: now, origin };
        // It would outlast those, and hide them for as long as they last.
        self.overrule(change, |old| old.left_ns(now) <= new.left_ns(now));
        if self.temporary.len() >= MOST_TEMPORARY {
            let problem = format!("{MOST_TEMPORARY} changes wait to be undone, which is the most");
            return Err(Error::Setting { variable: variable::SWITCH, problem });
        }
        self.temporary.push(new);
        Ok(())
    }

    fn add_lasting(&mut self, change: &Change) -> Result<(), Error> {
        self.former_labels.extend(self.lasting.labels());
        self.former_inherited.extend(self.lasting.inherit.iter().cloned());
        change.apply(&mut self.lasting)?;
        self.has_set_fields |= change.sets(variable::FIELDS);
        self.overrule(change, |_| true);
        Ok(())
    }

    /// What the temporary changes that still set this variable come to, each by itself.
    fn setting<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = &'a Settings> {
        self.temporary.iter().filter(|it| it.change.sets(variable)).map(|it| &*it.alone)
    }

    /// The names in a list of fields: now, and after any number of changes have been undone. Sorted.
    fn listed(&self, variable: &str, list: fn(&Settings) -> &[String]) -> BTreeSet<String> {
        self.setting(variable).chain([&self.lasting]).flat_map(list).cloned().collect()
    }

    fn inherited(&self) -> BTreeSet<String> {
        self.listed(variable::INHERIT, |it| &it.inherit)
    }

    /// The fields whose values may stay in reports.
    fn kept_fields(&self) -> Vec<String> {
        Vec::from_iter(self.listed(variable::FIELDS, |it| &it.fields))
    }

    /// The labels that may stay on series.
    fn kept_labels(&self) -> Vec<String> {
        let mut all = self.listed(variable::GROUP_BY, |it| &it.group_by);
        all.extend(self.inherited().into_iter().chain(self.former_labels.iter().cloned()));
        Vec::from_iter(all)
    }

    /// `None` unless a temporary change that can make label sets has been undone or overruled.
    fn ended_since(&self, old: &Self) -> Option<Ended<'_>> {
        let (mut labels, kept) = (old.kept_labels(), self.kept_labels());
        labels.retain(|it| !kept.contains(it));
        let mut inherited = Vec::from_iter(&old.inherited() - &self.inherited());
        inherited.retain(|it| !self.former_inherited.contains(it));
        let filters = self.setting(variable::FILTER).chain([&self.lasting]).map(|it| &it.filter);
        let filters = Vec::from_iter(filters);
        let has_ended = old.setting(variable::FILTER).any(|it| !filters.contains(&&it.filter));
        (has_ended || !labels.is_empty() || !inherited.is_empty()).then(|| Ended {
            labels,
            inherited,
            filters_left: has_ended.then_some(filters),
        })
    }

    fn extras<'a>(&'a self, stopped: &'a [Site]) -> Extras<'a> {
        let has_set_fields = self.has_set_fields || self.setting(variable::FIELDS).next().is_some();
        Extras {
            stopped,
            capturing: self.capturing,
            // Nobody has tried the program with `*`, and any `Debug` in it may panic, block or be slow.
            only_plain_values: has_set_fields,
            lasting_filter: self.setting(variable::FILTER).next().map(|_| &self.lasting.filter),
        }
    }

    /// Stops again those of the roots on trial that are `chosen`, and takes them out of that. The
    /// others stay timed, and the next trials begin.
    fn settle_trials(&mut self, chosen: &mut Vec<(Site, &SiteLoad)>, now: Moment) {
        for stop in &mut self.stopped {
            if !std::mem::take(&mut stop.is_on_trial) {
                stop.is_on_trial = stop.is_due_for_trial(now);
            } else if let Some(at) = chosen.iter().position(|(site, _)| *site == stop.site)
                && stop.report.until_unix_us.is_none()
            {
                chosen.remove(at);
                stop.judged = Some(now);
            } else {
                stop.report.until_unix_us.get_or_insert(now.unix_us());
            }
        }
    }

    /// Takes the settings that `change` has out of some temporary changes.
    fn overrule(&mut self, change: &Change, which: impl Fn(&Temporary) -> bool) {
        for old in self.temporary.iter_mut().filter(|old| which(old)) {
            old.change.values.retain(|name, _| !change.values.contains_key(name));
        }
        self.temporary.retain(|it| !it.change.values.is_empty());
    }

    /// For when `change` is made, and for when it is undone.
    fn note(&mut self, change: &Change, text: String, now: Moment) {
        for stop in self.stopped.iter_mut().filter(|_| change.chooses_spans()) {
            stop.report.until_unix_us.get_or_insert(now.unix_us());
        }
        self.changes.push(Changed {
            unix_us: now.unix_us(),
            text,
            chooses_spans: change.chooses_calls(),
        });
        self.changes.drain(..self.changes.len().saturating_sub(MOST_CHANGES));
    }

    /// Each temporary change, and the time that it has left.
    pub(super) fn to_be_undone(&self, now: Moment) -> Vec<(String, Duration)> {
        let each = |it: &Temporary| {
            (Change { lasting: None, ..it.change.clone() }.to_string(), duration(it.left_ns(now)))
        };
        self.temporary.iter().map(each).collect()
    }

    fn stopped_sites(&self) -> Vec<Site> {
        let still = self.stopped.iter().filter(|stop| stop.report.until_unix_us.is_none());
        still.filter(|stop| !stop.is_on_trial).map(|stop| stop.site).collect()
    }
}

impl Stop {
    fn is_due_for_trial(&self, now: Moment) -> bool {
        self.report.until_unix_us.is_none()
            && self.judged.is_some_and(|then| now.ns_since(then) >= RETRY_NS)
    }
}

impl Temporary {
    fn left_ns(&self, now: Moment) -> u128 {
        self.change
            .lasting
            .unwrap_or_default()
            .as_nanos()
            .saturating_sub(now.ns_since(self.made).into())
    }
}
