//! `child`, for a handler that most slow calls go through, if that alone makes them slow.

use crate::analysis::tail::Handler;
use crate::analysis::thresholds::{MOST, PLACE_SHARE, SLOWER};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Opening, Rank, Sign};
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::time;

pub(super) fn detect(Case { tail, handlers, .. }: &Case<'_>, found: &mut Found) {
    let is_slower = |it: &&Handler| it.typical_ns as f64 >= SLOWER * tail.typical_ns as f64;
    let Some(handler) = handlers.iter().filter(is_slower).find(|it| it.of_slowest > MOST) else {
        return;
    };
    let slower_ns = handler.typical_ns.saturating_sub(tail.typical_ns) as f64;
    let share = handler.of_slowest * slower_ns / tail.extra_ns().max(1) as f64;
    if share < PLACE_SHARE {
        return;
    }
    let text = say![
        "go through ",
        &handler.span,
        ", which is slower than the rest even in its usual calls: ",
        format!("{}, against {}", time(handler.typical_ns), time(tail.typical_ns)),
    ];
    found.leads.push(Lead {
        opening: Opening::Calls((handler.of_slowest * 1e6).round() / 1e6),
        sign: Sign::TimeInSubject,
        ..Lead::new(FindingKind::Child, Rank::Habit, share.min(1.0), text).about(&handler.span)
    });
}
