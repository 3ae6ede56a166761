//! Frees the labels and label sets that are no longer in use, except those that open calls still have.

use hashbrown::{HashMap, HashSet};

use super::slot::{Slot, flag};
use super::tracker::Tracker;
use crate::config::{Filter, values};
use crate::record::{LabelMask, Reader, Site};

/// What has ended with some temporary changes.
#[derive(Debug)]
pub(crate) struct Ended<'a> {
    pub(crate) labels: Vec<String>,
    /// Fields that no longer label the calls below their spans.
    pub(crate) inherited: Vec<String>,
    /// If a filter has ended, those that are left.
    pub(crate) filters_left: Option<Vec<&'a Filter>>,
}

impl Tracker {
    /// From now on series can have these labels and no others. False, with nothing changed, if they
    /// do not all fit. One thread at a time may call this.
    pub(crate) fn keep_only_labels(&self, names: &[String]) -> bool {
        self.store.label_names.keep_only(names, || {
            let thread = self.store.label_names.mask([values::THREAD]);
            let of_slot = |slot: &Slot| {
                let roles = self.sites.of(slot).map(|site| &site.roles);
                let positions = roles.into_iter().flatten().filter_map(|role| role.label);
                let by_thread = if slot.has(flag::BY_THREAD) { thread } else { 0 };
                positions.fold(by_thread, |all, at| all | 1 << at)
            };
            self.open_slots().fold(0, |all, slot| all | of_slot(slot))
        })
    }

    /// Moves the calls of the label sets that only those changes made to the sets that they would
    /// have had with the labels that are left.
    pub(crate) fn fold_label_sets(&self, ended: &Ended<'_>, reader: &mut Reader) {
        let names = &self.store.label_names;
        let (labels, inherited) = (names.mask(&ended.labels), names.mask(&ended.inherited));
        let (mut own_fields, mut untimed) = (HashMap::<Site, LabelMask>::new(), HashSet::new());
        let mut timed_for_good = HashSet::new();
        for site in self.sites.iter() {
            let Some(place) = site.metadata.file().zip(site.metadata.line()) else { continue };
            let fields = site.metadata.fields().iter().map(|field| field.name());
            *own_fields.entry(place).or_default() |= names.mask(fields);
            let is_left_out = |left: &Vec<&Filter>| !left.iter().any(|it| it.takes(site.metadata));
            if site.is_temporary && ended.filters_left.as_ref().is_some_and(is_left_out) {
                untimed.insert(place);
            } else if !site.is_temporary && site.flags != 0 {
                timed_for_good.insert(place);
            }
        }
        // These have labels from before a lasting change left them out.
        untimed.retain(|place| !timed_for_good.contains(place));
        let ended = |sites: &[Site], sites_of_path: &[Site]| {
            let own = sites.iter().filter_map(|site| own_fields.get(site)).fold(0, |a, b| a | b);
            match sites_of_path.iter().any(|site| untimed.contains(site)) {
                true => LabelMask::MAX,
                false => labels | inherited & !own,
            }
        };
        self.free_label_sets(reader, true);
        reader.fold_label_sets(&self.store, &self.threads, ended, || self.renew_epoch());
    }

    /// Forgets all samples, and gives back every label set.
    pub(crate) fn reset(&self, reader: &mut Reader) {
        self.free_label_sets(reader, true);
        reader.reset(&self.store, &self.threads, || self.renew_epoch());
        #[cfg(feature = "otlp")]
        self.requests.iter().for_each(|requests| drop(requests.take()));
    }

    /// Frees the retired label sets that no call refers to: after a while, or `at_once`.
    pub(crate) fn free_label_sets(&self, reader: &mut Reader, at_once: bool) {
        // A trace looks up the labels of its calls only at its end.
        if !self.capture.is_under_way() {
            let in_use = || self.open_slots().map(|slot| slot.series.get()).collect();
            reader.retired.free((&self.store, &self.threads), at_once, in_use);
        }
    }

    fn open_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.in_use().filter(|slot| slot.handle.get() != 0)
    }
}
