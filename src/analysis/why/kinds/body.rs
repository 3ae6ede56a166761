//! `waiting`, for time that went into sending a response's body.

use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead};
use crate::analysis::why::spent::{Among, Spent};

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let spent = Spent::find(case, |call| call.notes.sending_ns).filter(|_| case.is_a_unit());
    let Some(spent) = spent else { return };
    let (span, text) = (case.span(), "sending the body, after the handler had returned");
    if spent.among == Among::Slowest {
        found.explain_in(&[&span], spent.share);
    }
    found.leads.push(Lead {
        advice: Some("The client may read slowly, or the body may be slow to produce"),
        explains: vec![span.clone()],
        ..spent.lead(case, FindingKind::Waiting, 1.0, text.into()).about(&span)
    });
}
