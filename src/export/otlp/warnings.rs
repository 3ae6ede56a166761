//! Keeps a receiver's trouble to one warning, however long it lasts and whichever signal meets it.

use std::collections::HashSet;
use std::sync::Mutex;

use super::route::{Route, Trouble};
use crate::config::Signal;
use crate::sync::lock_std;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Failure,
    /// The receiver has no route for metrics.
    OnlyTraces,
    /// The receiver took everything, but had something to say.
    Remark,
}

#[derive(Debug, Default)]
pub(super) struct Warnings(Mutex<HashSet<(String, Topic)>>);

impl Warnings {
    pub(super) fn is_first(&self, origin: String, topic: Topic) -> bool {
        lock_std(&self.0).insert((origin, topic))
    }

    pub(super) fn has_told(&self, origin: String, topic: Topic) -> bool {
        lock_std(&self.0).contains(&(origin, topic))
    }
}

/// The last word on a run: all that was lost, and any cause that no warning has named yet.
pub(super) fn closing<'a>(
    routes: impl Iterator<Item = (&'a Route, &'a Option<Trouble>)>,
) -> Option<String> {
    let (mut parts, mut lost) = (Vec::new(), Vec::new());
    for (route, trouble) in routes.filter(|(route, _)| !route.is_known_dead_end()) {
        let news = trouble.as_ref().filter(|_| route.is_news(Topic::Failure));
        parts.extend(news.map(|trouble| trouble.cause.clone()));
        // A thread that is still stuck in an earlier request never made the last points.
        let unmade = trouble.is_some() && route.receiver.signal == Signal::Metrics;
        let count = route.in_words(route.ledger.lost_in_all());
        lost.extend(count.or_else(|| unmade.then(|| "the last metrics".to_owned())));
    }
    if !lost.is_empty() {
        parts.push(format!("not delivered: {}", lost.join(" and ")));
    }
    (!parts.is_empty()).then(|| format!("otlp: {}", parts.join("; ")))
}
