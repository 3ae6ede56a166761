//! The setting that says whose stacks are sampled.

use super::text::refuse;
use super::values::parse_boolean;
use super::variable;
use crate::Error;

/// Which slow threads have their stacks sampled, with the feature `stacks`: `TRACING_LATENCY_STACKS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stacks {
    /// None.
    Off,
    /// Those that are blocked. This takes no signal.
    Blocked,
    /// Also those that compute, which get the signal SIGURG for it.
    On,
}

/// `Blocked` with the feature, and `Off` without.
impl Default for Stacks {
    fn default() -> Self {
        if cfg!(feature = "stacks") { Self::Blocked } else { Self::Off }
    }
}

impl Stacks {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Blocked => "blocked",
            Self::On => "on",
        }
    }

    /// Whatever features this build has.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        match parse_boolean(text) {
            Some(on) => Ok(if on { Self::On } else { Self::Off }),
            None if text.eq_ignore_ascii_case("blocked") => Ok(Self::Blocked),
            None => Err(refuse(variable::STACKS, text, "blocked, on or off")),
        }
    }

    pub(crate) fn if_built_in(self) -> Result<Self, Error> {
        let problem = "needs the crate's `stacks` feature, which is not built in".into();
        let is_built_in = cfg!(feature = "stacks") || self == Self::Off;
        is_built_in.then_some(self).ok_or(Error::Setting { variable: variable::STACKS, problem })
    }
}
