//! Pure functions of snapshots.

pub(crate) mod blocking;
pub(crate) mod tail;
mod tree;
pub mod work;

pub use tail::{Cause, Culprit, Tail, Verdict};
pub use tree::{CallTree, Node};
