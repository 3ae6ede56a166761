//! The two fields that say what a stored snapshot is.

use serde::{Deserialize, Serialize};

/// A new field, kind of loss or way of attaching keeps this, since older readers pass over those.
/// Whatever they would misread or refuse, such as a new `Place`, `Unit` or `Direction`, raises it.
const VERSION: u64 = 3;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Marker {
    #[default]
    #[serde(rename = "tracing-latency")]
    Ours,
}

/// A version that this code reads. The default is the one that it writes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
pub(crate) struct Version(pub(super) u64);

impl Default for Version {
    fn default() -> Self {
        Self(VERSION)
    }
}

impl From<Version> for u64 {
    fn from(version: Version) -> Self {
        version.0
    }
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        match version {
            1..=VERSION => Ok(Self(version)),
            0 => Err("there is no format version 0".into()),
            _ => Err(format!(
                "the snapshot has format version {version}, newer than version {VERSION} that \
                 this program reads: upgrade tracing-latency"
            )),
        }
    }
}
