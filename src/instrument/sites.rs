//! A bounded set of call sites, which takes no lock and allocates only when it is made.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use tracing_core::Metadata;

pub(crate) type Site = &'static Metadata<'static>;

const PLACES: usize = 4096;
/// How many places are tried for one call site.
const TRIES: usize = 64;

/// Each call site has a `T`, which starts as its default.
#[derive(Debug)]
pub(super) struct Sites<T> {
    places: Box<[(AtomicPtr<Metadata<'static>>, T)]>,
    /// Relaxed: it orders nothing else.
    overflowed: AtomicBool,
}

impl<T: Default> Default for Sites<T> {
    fn default() -> Self {
        let places = std::iter::repeat_with(Default::default).take(PLACES).collect();
        Self { places, overflowed: false.into() }
    }
}

impl<T> Sites<T> {
    #[inline]
    fn places_for(&self, site: Site) -> impl Iterator<Item = &(AtomicPtr<Metadata<'static>>, T)> {
        // Addresses come from the program and not from its input, so this hash is enough.
        let hash = (ptr::from_ref(site).addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
        (0..TRIES).map(move |step| &self.places[(hash as usize + step) % PLACES])
    }

    /// `None` if there is no room for it.
    pub(super) fn add(&self, site: Site) -> Option<&T> {
        let address = ptr::from_ref(site).cast_mut();
        let found = self.places_for(site).find(|(place, _)| {
            // AcqRel: a call site may have been made at run time, and `iter` reads it.
            let taken = place.compare_exchange(ptr::null_mut(), address, AcqRel, Acquire);
            taken.err().is_none_or(|other| other == address)
        });
        self.overflowed.fetch_or(found.is_none(), Relaxed);
        found.map(|(_, value)| value)
    }

    #[inline]
    pub(super) fn get(&self, site: Site) -> Option<&T> {
        // Relaxed: the addresses are only compared.
        let places = self.places_for(site).map(|(place, value)| (place.load(Relaxed), value));
        let mut taken = places.take_while(|(address, _)| !address.is_null());
        taken.find(|&(address, _)| ptr::eq(address, site)).map(|(_, value)| value)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Site, &T)> {
        self.places.iter().filter_map(|(place, value)| {
            // SAFETY: it is null, or the `&'static` that `add` was given.
            Some((unsafe { place.load(Acquire).as_ref() }?, value))
        })
    }

    /// Whether it has every call site that it was given.
    pub(super) fn is_whole(&self) -> bool {
        !self.overflowed.load(Relaxed)
    }
}

/// Whether spans are made here. `span_enabled!` has the same kind, and only its name differs.
pub(super) fn makes_spans(site: &Metadata<'_>) -> bool {
    let is_check = || site.name().strip_prefix("enabled ").zip(site.file());
    site.is_span() && !is_check().is_some_and(|(place, file)| place.starts_with(file))
}

#[cfg(test)]
mod tests {
    use tracing_core::Level;

    use super::*;
    use crate::instrument::neighbours::made_up_span;

    #[test]
    fn it_keeps_what_fits_and_knows_when_more_came() {
        let all = Vec::from_iter((0..2 * PLACES).map(|_| made_up_span("", Level::INFO)));
        let (all, sites) = (&*all.leak(), Sites::<()>::default());
        let (first, rest) = all.split_at(PLACES / 2);
        assert!(first.iter().chain(first).all(|site| sites.add(site).is_some()));
        assert!(sites.is_whole() && sites.iter().count() == first.len());
        assert!(rest.iter().all(|site| sites.get(site).is_none()));

        let kept = rest.iter().filter(|&site| sites.add(site).is_some()).count();
        assert!(!sites.is_whole() && first.iter().all(|site| sites.get(site).is_some()));
        assert_eq!(sites.iter().count(), first.len() + kept);
    }
}
