//! Reads samples of stacks: which function of the program's own they are in, and what it was doing.

mod culprit;
mod names;
#[cfg(test)]
mod names_no_innocent;
mod own_code;

pub(crate) use self::culprit::{Culprit, Weighed, culprits};
pub(crate) use self::own_code::OwnCode;
