//! What threads were doing while calls were slow: samples of their stacks.
//!
//! Many samples share most of their frames. So a stored sample has only the ids of its frames, and
//! the snapshot lists each frame once.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::notes::SpanName;
use super::part::is_zero;
use crate::sorting::Sorting;

/// In `FIELDS`, the path of a file that a thread was blocked on.
pub(crate) const FILE: &str = "@file";
/// A snapshot has at most so many samples of threads that have long been held.
pub(super) const MAX_ONGOING: usize = 32;
/// An example keeps so many different samples of each [`ThreadRole`].
pub(crate) const MAX_SAMPLES_OF_A_ROLE: usize = 8;
/// So many of a stack's innermost frames are kept, not counting those that recursion repeats.
pub(crate) const MAX_FRAMES: usize = 64;
/// So many of the functions at one address are kept: the outermost.
pub(crate) const MAX_FUNCTIONS: usize = 17;
/// A function's name, or its file, is cut to about this. Those of generic functions can run to kilobytes.
pub(crate) const MAX_NAME_BYTES: usize = 256;

/// One or more samples that were alike, and the time that they stand for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sampled {
    pub(crate) thread: ThreadRole,
    /// The span that the thread was in. For a thread of the blocking pool, the one that waited for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) within: Option<SpanName>,
    /// Only in [`StackTable::ongoing`]: the spans from the root down to that one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) path: Vec<SpanName>,
    pub(crate) ns: u64,
    pub(crate) doing: Doing,
    /// The innermost first. Empty if no stack could be taken.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stack: Vec<SharedFrame>,
}

/// What a sampled thread has to do with a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ThreadRole {
    /// It was inside the call, or inside a descendant.
    #[default]
    Own,
    /// It was a busy worker of the call's runtime, while that was stalled.
    Worker,
    /// It was a thread of the blocking pool, which then woke the call.
    Pool,
    /// Only a later release knows.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Doing {
    /// Whether the thread was asleep in the kernel. Otherwise it was using its CPU.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) blocked: bool,
    /// What the kernel was doing for it, as `fsync on a file` or [`Self::PAGE_FAULT`], if anything.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) kernel: String,
}

impl Doing {
    pub(crate) const PAGE_FAULT: &str = "a page fault";
    /// Of a thread that was not blocked. Its registers no longer say which call it was.
    pub(crate) const SYSTEM_CALL: &str = "a system call";
}

/// A place in a program's code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StackFrame {
    /// A hash of the next three. It fits in a double, so that JSON tools leave it unchanged.
    pub(crate) id: u64,
    /// The name of the executable or the library.
    pub(crate) module: String,
    /// In hexadecimal, or empty if the module has none.
    pub(crate) build_id: String,
    /// The address as the module's file gives it.
    pub(crate) offset: u64,
    /// Those that were inlined here, the innermost first, and then the real one. Empty with no symbol.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) functions: Vec<Function>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Function {
    pub(crate) name: String,
    /// As `file:line`, or empty without line tables.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) site: String,
    /// Another function with the same code, of which the compiler has made one. Either may be meant.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) twin: String,
}

/// It is stored as its frame's id. One that has just been read has nothing else, until it is linked.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SharedFrame(pub(crate) Arc<StackFrame>);

/// All that a snapshot has of stacks, apart from the samples in its examples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StackTable {
    /// Why blocked threads have no stacks, if they have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) none_of_blocked: Option<Lack>,
    /// The same for computing threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) none_of_computing: Option<Lack>,
    /// These two are counted since the recorder started. A stack is dropped if it is torn or cut short.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) taken: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) dropped: u64,
    /// The crates that have a function `main`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) main_crates: BTreeSet<String>,
    /// The folder of this crate's source. If Cargo did not fetch it, it looks like the program's own.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) our_folders: BTreeSet<String>,
    /// Of the threads that had been held for a second or more at the snapshot's end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ongoing: Vec<Sampled>,
    /// Sorted by id.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "in_full")]
    pub(crate) frames: Vec<SharedFrame>,
}

/// Why a process takes no stacks of some kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lack {
    /// It was built without the feature.
    Feature,
    /// It is not on x86-64 Linux.
    Platform,
    /// `STACKS` does not ask for them.
    Setting,
    /// `THREAD_TIMES` is off.
    ThreadTimes,
    /// The kernel is so old that a timer's signal could interrupt a system call.
    OldKernel,
    /// The program uses the signal itself.
    SignalInUse,
    /// The process uses io_uring or KVM, whose calls the signal could interrupt.
    WouldInterrupt,
    /// The system refuses, as it does to a process that is not dumpable.
    Refused,
    #[serde(other)]
    Unknown,
}

impl Serialize for SharedFrame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.id.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SharedFrame {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Arc::new(StackFrame { id: u64::deserialize(deserializer)?, ..Default::default() })))
    }
}

mod in_full {
    use super::{Deserialize, Deserializer, Serializer, SharedFrame, StackFrame};

    pub(super) fn serialize<S: Serializer>(all: &[SharedFrame], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all.iter().map(|frame| &*frame.0))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Vec<SharedFrame>, D::Error> {
        let all = Vec::<StackFrame>::deserialize(from)?;
        Ok(all.into_iter().map(|frame| SharedFrame(frame.into())).collect())
    }
}

impl StackFrame {
    /// As `libc.so.6+0x8a1f0`.
    pub(crate) fn address(&self) -> String {
        format!("{}+{:#x}", self.module, self.offset)
    }
}

impl Sampled {
    /// About how much memory it takes, with a share of that of its frames.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + 128 + 32 * self.stack.len()
    }
}

impl StackTable {
    /// `same_source` says that both are of the same processes, and `is_later` that `other` ends later.
    pub(super) fn merge(&mut self, other: &Self, same_source: bool, is_later: bool) {
        if same_source && is_later {
            (self.none_of_blocked, self.none_of_computing) =
                (other.none_of_blocked, other.none_of_computing);
            (self.taken, self.dropped) = (other.taken, other.dropped);
            self.ongoing.clone_from(&other.ongoing);
        } else if !same_source {
            self.none_of_blocked = self.none_of_blocked.or(other.none_of_blocked);
            self.none_of_computing = self.none_of_computing.or(other.none_of_computing);
            self.taken = self.taken.saturating_add(other.taken);
            self.dropped = self.dropped.saturating_add(other.dropped);
            self.ongoing.extend(other.ongoing.iter().cloned());
            self.ongoing.order_by_key(|it| std::cmp::Reverse(it.ns));
            self.ongoing.truncate(MAX_ONGOING);
        }
        self.main_crates.extend(other.main_crates.iter().cloned());
        self.our_folders.extend(other.our_folders.iter().cloned());
        let is_new = |it: &&SharedFrame| find(&self.frames, it).is_none();
        let new = Vec::from_iter(other.frames.iter().filter(is_new).cloned());
        if !new.is_empty() {
            self.frames.extend(new);
            self.frames.order_by_key(|it| it.0.id);
        }
    }
}

pub(super) fn find<'a>(table: &'a [SharedFrame], frame: &SharedFrame) -> Option<&'a SharedFrame> {
    Some(&table[table.binary_search_by_key(&frame.0.id, |it| it.0.id).ok()?])
}
