//! Looks up `OTEL_*` variables, and parses the forms of value that they share.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::text::bare;
use crate::Error;

/// Reads variables, and collects what is wrong with them.
pub(super) struct Variables<'a> {
    pub(super) lookup: &'a dyn Fn(&str) -> Option<String>,
    pub(super) problems: &'a mut Vec<Error>,
}

impl Variables<'_> {
    /// A variable's name and value. An empty one counts as unset.
    pub(super) fn text(&self, name: &'static str) -> Option<(&'static str, String)> {
        let value = bare(&(self.lookup)(name)?).to_owned();
        (!value.is_empty()).then_some((name, value))
    }

    /// The first of `names` that has a valid value.
    pub(super) fn get<T>(
        &mut self,
        names: &[&'static str],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        names.iter().find_map(|name| {
            let (_, value) = self.text(name)?;
            parse(&value).map_err(|problem| self.reject(name, problem)).ok()
        })
    }

    /// Both signals read the general variables, but a fault in one is told once.
    pub(super) fn reject(&mut self, variable: &'static str, problem: String) {
        let problem = Error::Setting { variable, problem };
        if !self.problems.iter().any(|told| told.to_string() == problem.to_string()) {
            self.problems.push(problem);
        }
    }
}

pub(super) fn one_of<T: Copy>(words: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|&(word, _)| word).collect();
            format!("{text:?} is not one of {}", words.join(", "))
        })
    }
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    one_of(&[("true", true), ("false", false)])(text)
}

pub(super) fn milliseconds(text: &str) -> Result<Duration, String> {
    match text.parse::<u32>() {
        Ok(millis) => Ok(Duration::from_millis(millis.into())),
        Err(_) => Err(format!("{text:?} is not a whole number of milliseconds, such as 10000")),
    }
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    let period = milliseconds(text)?;
    if period.is_zero() { Err("must be at least 1 millisecond".to_owned()) } else { Ok(period) }
}

/// `key=value,key=value`, percent-encoded. An error quotes nothing, since values may be secrets.
pub(super) fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let decode =
        |part: &str| Some(percent_decode_str(part.trim()).decode_utf8().ok()?.into_owned());
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
        decode(key).zip(decode(value))
    };
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty()).zip(1..);
    entries
        .map(|(entry, number)| {
            pair(entry).ok_or_else(|| {
                format!("entry {number} is not key=value (write a comma in a value as %2C)")
            })
        })
        .collect()
}

pub(super) fn headers(text: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for ((name, value), number) in pairs(text)?.into_iter().zip(1..) {
        let invalid = || format!("entry {number} holds characters that no HTTP header may have");
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.try_append(name, value).map_err(|_| "there are too many headers".to_owned())?;
    }
    Ok(headers)
}
