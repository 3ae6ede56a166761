//! Reads the values of options, by the library's own rules.

use std::time::Duration;

use crate::config::{self, variable};
use crate::{Error, Stacks};

pub(super) fn parse_time(text: &str) -> Result<Duration, String> {
    let time = config::values::parse_duration(text).filter(|time| !time.is_zero());
    time.ok_or_else(|| "use a time above 0 with its unit, such as 30s or 5m".into())
}

pub(super) fn parse_stacks(text: &str) -> Result<Stacks, String> {
    Stacks::parse(text.trim()).map_err(problem)
}

/// Gives the variable that a flag such as `group-by` stands for, or what is wrong with its value.
pub(super) fn check_flag(flag: &str, value: &str) -> Result<String, String> {
    let name = format!("{}_{}", variable::SWITCH, flag.to_uppercase().replace('-', "_"));
    let first_error = |value: &str| {
        let (_, errors) = config::env::read(&|other| (other == name).then(|| value.into()));
        errors.into_iter().next()
    };
    // What depends on the features that the program was built with is left for it to judge.
    let error = match &*name {
        variable::SPANS | variable::OTLP_METRICS | variable::GPU => None,
        variable::LISTEN => config::reach::parse_address(value).err(),
        variable::STACKS => Stacks::parse(value.trim()).err(),
        variable::OUTPUT => {
            let others = config::text::list(value).filter(|it| !it.eq_ignore_ascii_case("otlp"));
            first_error(&Vec::from_iter(others).join(","))
        }
        _ => first_error(value),
    };
    error.map_or(Ok(name), |error| Err(format!("--{flag} {}", problem(error))))
}

/// An error's text, without the name of a variable that the user did not type.
pub(super) fn problem(error: Error) -> String {
    match error {
        Error::Setting { problem, .. } => problem,
        other => other.to_string(),
    }
}
