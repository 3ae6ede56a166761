//! The work that calls declare, and where it is kept.

mod backends;
mod declared;
mod pending;
mod stored;

pub(super) use self::backends::{BackendId, Backends};
pub(crate) use self::declared::{Declared, Shape};
pub(crate) use self::pending::PendingWork;
pub(super) use self::stored::{StoredWork, WorkCaps, WorkClass, WorkTotals, add_work};
