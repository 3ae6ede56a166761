//! New values for the settings that can change while a program runs.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::text::{bare, list};
use super::{Settings, Stacks, values, variable};
use crate::Error;

/// New values for some settings of a running recorder. See [`Recorder::set`](crate::Recorder::set).
///
/// Each value takes the place of the old one, and means what it does on the
/// [`Builder`](crate::Builder).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use = "give it to `Recorder::set`"]
pub struct Change {
    /// Variables, and their values as they would be typed.
    pub(crate) values: BTreeMap<String, String>,
    pub(crate) lasting: Option<Duration>,
}

impl Change {
    /// Changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts timing, in a recorder that is on standby.
    pub fn on(self) -> Self {
        self.with(variable::SWITCH, "on")
    }

    /// Goes on standby. What was measured stays, and open calls are recorded when they end.
    pub fn off(self) -> Self {
        self.with(variable::SWITCH, "standby")
    }

    /// Which spans are timed. This also resumes those that the budget had stopped.
    pub fn filter(self, filter: &str) -> Self {
        self.with(variable::FILTER, filter)
    }

    /// The span fields that become labels.
    pub fn group_by(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with_list(variable::GROUP_BY, fields)
    }

    /// The span fields that also label the calls below a span.
    pub fn inherit(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with_list(variable::INHERIT, fields)
    }

    /// The span fields whose values are shown on slow calls and tested as causes. The values of any
    /// others leave the totals and the history.
    ///
    /// Unlike on the builder, `"*"` reads only numbers, booleans and strings, and so runs no `Debug`,
    /// `Display` or `Error` code of the program's. Other fields must be named.
    pub fn fields(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with_list(variable::FIELDS, fields)
    }

    /// Which events are noted in a call, and which count as calls.
    pub fn events(self, filter: &str) -> Self {
        self.with(variable::EVENTS, filter)
    }

    /// Which slow threads have their stacks sampled.
    pub fn stacks(self, stacks: Stacks) -> Self {
        self.with(variable::STACKS, stacks.as_str())
    }

    /// The share of CPU time that timing may take, as `"1%"`, or `"off"`. This also resumes the
    /// spans that the old budget had stopped.
    pub fn budget(self, share: &str) -> Self {
        self.with(variable::BUDGET, share)
    }

    /// Has the change undo itself after this long. A later change of the same setting overrules it.
    pub fn lasting(mut self, time: Duration) -> Self {
        self.lasting = Some(time);
        self
    }

    fn with(mut self, variable: &str, value: &str) -> Self {
        self.values.insert(variable.into(), bare(value).into());
        self
    }

    fn with_list(self, variable: &str, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let fields = Vec::from_iter(fields.into_iter().map(|field| field.as_ref().to_owned()));
        self.with(variable, &fields.join(","))
    }

    /// Whether it says anew which spans may be timed.
    pub(crate) fn chooses_spans(&self) -> bool {
        self.sets(variable::FILTER) || self.sets(variable::BUDGET)
    }

    /// Whether calls may have other children afterwards, since events can be calls too.
    pub(crate) fn chooses_calls(&self) -> bool {
        self.chooses_spans() || self.sets(variable::EVENTS)
    }

    pub(crate) fn sets(&self, variable: &str) -> bool {
        self.values.contains_key(variable)
    }

    /// What to tell whoever makes it, if it asks for all fields.
    pub(crate) fn limit_on_fields(&self) -> Option<&'static str> {
        list(self.values.get(variable::FIELDS)?).any(|it| it == values::ALL_FIELDS).then_some(
            "in a running process, * reads only the fields that are numbers, booleans or strings; \
             other fields must be named, which runs their Debug or Display code at each call",
        )
    }

    pub(crate) fn apply(&self, to: &mut Settings) -> Result<(), Error> {
        for (name, text) in &self.values {
            match name.as_str() {
                variable::SWITCH => to.standby = text != "on",
                variable::FILTER => to.filter = values::parse_filter(text)?,
                variable::GROUP_BY => to.group_by = values::group_by(list(text))?,
                variable::INHERIT => to.inherit = values::inherit(list(text))?,
                variable::FIELDS => to.fields = values::fields(list(text))?,
                variable::EVENTS => to.events = values::parse_events(text)?,
                variable::STACKS => to.stacks = Stacks::parse(text)?.if_built_in()?,
                variable::BUDGET => to.budget = values::parse_budget(text)?,
                _ => {
                    let problem = format!("this release cannot change {name:?} while it runs");
                    return Err(Error::Setting { variable: variable::SWITCH, problem });
                }
            }
        }
        Ok(())
    }
}

/// As `timing on, FILTER="debug" for 10m`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let assignment =
            |(name, text): (&String, &String)| match name.strip_prefix("TRACING_LATENCY_") {
                Some(name) => format!("{name}={text:?}"),
                None => format!("timing {}", if text == "on" { "on" } else { "off" }),
            };
        f.write_str(&Vec::from_iter(self.values.iter().map(assignment)).join(", "))?;
        self.lasting.map_or(Ok(()), |time| write!(f, " for {}", humantime::format_duration(time)))
    }
}
