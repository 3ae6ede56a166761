//! The line that a call over `SLOW` gets in the log.

use std::fmt;

use crate::number::{counted, time};
use crate::record::{CriticalPart, Outcome, SlowCall};
use crate::report::text;
use crate::snapshot::time_of_day;

/// Its fields. Text is not escaped, except by `Display`.
#[derive(Debug)]
pub(super) struct SlowLine {
    pub(super) name: String,
    pub(super) target: String,
    pub(super) labels: Option<String>,
    pub(super) wall_ns: u64,
    pub(super) ended: String,
    pub(super) outcome: &'static str,
    pub(super) critical_path: String,
    pub(super) fields: Option<String>,
    pub(super) trace_id: Option<String>,
}

impl From<SlowCall> for SlowLine {
    fn from(call: SlowCall) -> Self {
        let (target, name) = call.span;
        let part = |CriticalPart { names, calls, ns }: CriticalPart| {
            let place = if names.is_empty() { name.clone() } else { names.join(" > ") };
            let calls = (calls > 1).then(|| format!(" in {}", counted(calls, "call")));
            format!("{place} {}{}", time(ns), calls.unwrap_or_default())
        };
        let other = (call.other_ns > 0).then(|| format!("others {}", time(call.other_ns)));
        let parts = Vec::from_iter(call.critical_path.into_iter().map(part).chain(other));
        let if_any = |text: String| Some(text).filter(|text| !text.is_empty());
        Self {
            name,
            target,
            labels: if_any(text::labels(&call.labels)),
            wall_ns: call.wall_ns,
            ended: humantime::format_rfc3339_millis(time_of_day(call.end_unix_us)).to_string(),
            outcome: match call.outcome {
                Outcome::Succeeded => "ok",
                Outcome::Failed => "failed",
                Outcome::Cancelled => "cancelled",
            },
            critical_path: parts.join(", "),
            fields: if_any(text::fields(&call.values)),
            trace_id: call.trace.map(|it| format!("{:032x}", it.alone)),
        }
    }
}

impl SlowLine {
    pub(super) fn message(&self) -> String {
        format!("slow call of {}", time(self.wall_ns))
    }
}

/// As a plain log would show the event. Debug quotes text, and escapes all that a terminal would act on.
impl fmt::Display for SlowLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, target, wall_ns, ended, outcome, critical_path, .. } = self;
        let optional = |key: &str, value: &Option<String>| {
            value.as_ref().map(|value| format!(" {key}={value:?}")).unwrap_or_default()
        };
        write!(f, "{} name={name:?} target={target:?}", self.message())?;
        write!(f, "{} wall_ns={wall_ns} ended={ended}", optional("labels", &self.labels))?;
        write!(f, " outcome={outcome} critical_path={critical_path:?}")?;
        write!(f, "{}{}", optional("fields", &self.fields), optional("trace_id", &self.trace_id))
    }
}
