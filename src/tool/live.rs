//! A running process on this machine, as the tool reaches it.

use std::time::Duration;

use serde::de::DeserializeOwned;

#[cfg(target_os = "linux")]
use crate::serve::client;
use crate::serve::protocol::{self, Ask, Status};
use crate::snapshot::{Capture, Meter};
use crate::{Change, Snapshot};

/// A process that is short of CPU can take a while over a snapshot.
const PATIENCE: Duration = Duration::from_secs(30);

#[cfg(not(target_os = "linux"))]
mod client {
    pub(super) fn listening() -> Vec<u32> {
        Vec::new()
    }

    pub(super) fn ask(_: u32, _: &super::Ask, _: super::Duration) -> Result<Vec<u8>, String> {
        Err("only Linux can reach a process by its pid; set TRACING_LATENCY_LISTEN, and give its URL".into())
    }
}

/// The processes that listen, whoever they belong to.
pub fn listening() -> Vec<u32> {
    client::listening()
}

pub fn status(pid: u32) -> Result<Status, String> {
    parse(&client::ask(pid, &Ask::Status {}, Duration::from_secs(5))?)
}

pub fn snapshot(pid: u32, last: Option<Duration>, with_past: bool) -> Result<Snapshot, String> {
    let json = client::ask(pid, &Ask::Snapshot { last, with_past }, PATIENCE)?;
    Snapshot::from_json(json).map_err(|error| error.to_string())
}

/// Gives how it is set afterwards.
pub fn set(pid: u32, Change { values, lasting }: Change, reset: bool) -> Result<Status, String> {
    parse(&client::ask(pid, &Ask::Set { values, lasting, reset }, PATIENCE)?)
}

pub fn trace(pid: u32, length: Duration) -> Result<Capture, String> {
    parse(&client::ask(pid, &Ask::Trace { length }, length + PATIENCE)?)
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    let mut input = serde_json::Deserializer::from_slice(json);
    let answer = T::deserialize(Meter::new().around(&mut input));
    answer.and_then(|answer| input.end().map(|()| answer)).map_err(|error| {
        format!("its answer makes no sense to tracing-latency {}: {error}", protocol::RELEASE)
    })
}
