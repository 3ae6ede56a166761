//! What the tool and a process say to each other over the local socket.
//!
//! The tool sends a [`Request`] as one line of JSON. The process answers with a [`Reply`] as one line,
//! then as many bytes of JSON as that says, and hangs up. Those two types never change. A later
//! release may add an [`Ask`] or an option of one, which an earlier release refuses by name.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");
pub(crate) const LONGEST_TRACE: Duration = Duration::from_secs(60);
pub(super) const LONGEST_REQUEST: usize = 64 << 10;

/// The socket's abstract name goes on with the process's own pid, a slash and a random number, so that
/// nobody can take it first.
pub(super) const SOCKET_PREFIX: &str = "tracing-latency/";

/// The name of the thread that listens goes on with a random key. To read it one must see the process
/// in `/proc`, which rules out other pid namespaces that share the network's.
pub(super) const THREAD_PREFIX: &str = "latency:";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request<A> {
    pub(super) key: String,
    pub(super) ask: A,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Ask {
    /// It gets a [`Status`].
    Status {},
    Snapshot {
        last: Option<Duration>,
        with_past: bool,
    },
    /// It gets the [`Status`] afterwards.
    Set {
        values: BTreeMap<String, String>,
        lasting: Option<Duration>,
        reset: bool,
    },
    /// It gets a `Capture`.
    Trace {
        length: Duration,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) release: String,
    pub(super) error: Option<String>,
    pub(super) bytes: u64,
}

/// How a running process is set.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) program: String,
    pub(crate) release: String,
    pub(crate) uptime: Duration,
    pub(crate) standby: bool,
    pub(crate) read_only: bool,
    /// The settings that can be changed, as they would be typed.
    pub(crate) filter: String,
    pub(crate) group_by: String,
    pub(crate) inherit: String,
    pub(crate) fields: String,
    pub(crate) events: String,
    pub(crate) stacks: String,
    pub(crate) budget: String,
    /// The changes that will be undone, each with the time that it has left.
    pub(crate) temporary: Vec<(String, Duration)>,
}
