//! What an export thread shares with everyone else about its signal.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use super::Host;
use super::courier::{Courier, Ticket, Turn};
use super::deliveries::Deliveries;
use super::warnings::{Topic, Warnings};
use crate::Loss;
use crate::config::{Receiver, Signal};
use crate::export::warn;

#[derive(Debug)]
pub(super) struct ExportState {
    pub(super) receiver: Receiver,
    pub(super) courier: Courier,
    pub(super) deliveries: Deliveries,
    pub(super) host: Arc<dyn Host>,
    warnings: Arc<Warnings>,
}

/// What went wrong with one signal up to a flush.
#[derive(Debug)]
pub(super) struct Trouble {
    cause: String,
    /// Such as "3 spans", if any were lost.
    lost: Option<String>,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.lost.iter().try_for_each(|lost| write!(f, " (lost: {lost})"))
    }
}

impl ExportState {
    pub(super) fn new(receiver: Receiver, host: Arc<dyn Host>, warnings: Arc<Warnings>) -> Self {
        let loss = match receiver.signal {
            Signal::Metrics => Loss::PointNotSent,
            Signal::Traces => Loss::SpanNotSent,
        };
        let deliveries = Deliveries::new(host.clone(), loss);
        Self { receiver, courier: Courier::default(), deliveries, host, warnings }
    }

    /// The URL without its password and query, which may be credentials.
    pub(super) fn address(&self) -> String {
        let path = if self.receiver.grpc { "" } else { self.receiver.url.path() };
        self.receiver.origin() + path
    }

    pub(super) fn too_slow(&self) -> String {
        format!("{} takes spans more slowly than they are made", self.address())
    }

    /// Once the final report is under way a failure is left to it, so that cause and count make
    /// one warning.
    pub(super) fn warn(&self, topic: Topic, cause: &str, turn: &Turn) {
        let left_to_the_report = topic == Topic::Failure && turn.is_closing();
        if !left_to_the_report && self.is_news(topic) {
            warn(format!("otlp: {cause}"));
        }
    }

    /// Waits for a turn. After the `last` one, whatever has not been delivered is lost.
    pub(super) fn conclude(
        &self,
        ticket: Ticket,
        deadline: Instant,
        last: bool,
    ) -> Option<Trouble> {
        let silence = || Err(format!("{}: no answer in time", self.address()));
        let failure = self.courier.wait(ticket, deadline).unwrap_or_else(silence).err();
        if let Some(cause) = failure.as_ref().filter(|_| last) {
            self.deliveries.lose_pending(u64::MAX, cause);
        }
        if last {
            self.courier.give_up();
        }
        let (lost, cause) = self.deliveries.take_recent_losses();
        let cause = failure.or(cause).or_else(|| (lost > 0).then(|| self.too_slow()))?;
        Some(Trouble { cause, lost: self.in_words(lost) })
    }

    /// Such as "3 spans". `None` for none.
    fn in_words(&self, items: u64) -> Option<String> {
        let noun = if self.receiver.signal == Signal::Traces { "span" } else { "metric point" };
        (items > 0).then(|| format!("{items} {noun}{}", if items == 1 { "" } else { "s" }))
    }

    /// True once for each receiver and topic.
    fn is_news(&self, topic: Topic) -> bool {
        self.warnings.is_first(self.receiver.origin(), topic)
    }

    /// Whether a warning has said that these metrics have nowhere to go.
    fn is_known_dead_end(&self) -> bool {
        self.receiver.signal == Signal::Metrics
            && self.warnings.has_told(self.receiver.origin(), Topic::OnlyTraces)
    }
}

/// The last word on a run: all that was lost, and any cause that no warning has named yet.
pub(super) fn closing_line<'a>(
    states: impl Iterator<Item = (&'a ExportState, &'a Option<Trouble>)>,
) -> Option<String> {
    let (mut parts, mut lost) = (Vec::new(), Vec::new());
    for (state, trouble) in states.filter(|(state, _)| !state.is_known_dead_end()) {
        let news = trouble.as_ref().filter(|_| state.is_news(Topic::Failure));
        parts.extend(news.map(|trouble| trouble.cause.clone()));
        // A thread that is still stuck in an earlier request never made the last points.
        let unmade = trouble.is_some() && state.receiver.signal == Signal::Metrics;
        let count = state.in_words(state.deliveries.lost_in_all());
        lost.extend(count.or_else(|| unmade.then(|| "the last metrics".to_owned())));
    }
    if !lost.is_empty() {
        parts.push(format!("not delivered: {}", lost.join(" and ")));
    }
    (!parts.is_empty()).then(|| format!("otlp: {}", parts.join("; ")))
}
