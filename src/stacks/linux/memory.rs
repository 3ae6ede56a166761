//! Reads this process's memory through the kernel, so that a bad address is an error and no crash.

#![allow(unsafe_code)]

use crate::kernel::keeping_errno;

/// Code may keep data this far below the stack pointer, and signals leave that alone.
const RED_ZONE: u64 = 128;

/// Gives how many bytes it read. It stops at the first page that cannot be read. This is safe in a
/// signal handler.
pub(super) fn read(address: u64, into: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    keeping_errno(|| {
        // By the thread's id, since the process's own has no memory once the main thread has ended.
        let thread = crate::kernel::thread_id() as libc::pid_t;
        // SAFETY: the kernel writes only to `into`, and checks the other address.
        unsafe { libc::process_vm_readv(thread, &local, 1, &remote, 1, 0) }.max(0) as usize
    })
}

pub(super) fn read_all(address: u64, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    (read(address, &mut bytes) == len).then_some(bytes)
}

/// Some bytes of a library that no other has, and their address.
pub(super) type Fingerprint = (u64, Vec<u8>);

/// The part of a thread's stack that is in use.
#[derive(Debug)]
pub(super) struct StackCopy {
    /// What lay, at that very moment, where these were. A library may be replaced right afterwards.
    pub(super) fingerprints: Vec<Fingerprint>,
    start: u64,
    len: usize,
    bytes: Box<[u8]>,
}

impl StackCopy {
    /// A deeper stack is cut short. Only the pages that are written to take memory.
    const MAX_BYTES: usize = 512 << 10;

    pub(super) fn new() -> Self {
        Self { fingerprints: Vec::new(), start: 0, len: 0, bytes: vec![0; Self::MAX_BYTES].into() }
    }

    /// `end` is where the thread's stack is known to end, if that is so. It is safe in a signal handler.
    pub(super) fn fill(&mut self, stack_pointer: u64, end: Option<u64>) {
        self.start = stack_pointer.saturating_sub(RED_ZONE);
        let known = end.and_then(|end| end.checked_sub(self.start));
        let wanted = known.map_or(Self::MAX_BYTES, |len| Self::MAX_BYTES.min(len as usize));
        self.len = read(self.start, &mut self.bytes[..wanted]);
        for (address, bytes) in &mut self.fingerprints {
            bytes.fill(0);
            read(*address, bytes);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the stack ends within the copy, if these are [its words](Self::words_from).
    pub(super) fn is_whole(&self, words: &[(u64, u64)]) -> bool {
        self.len < Self::MAX_BYTES || words.last().is_some_and(|it| self.word(it.0 + 8).is_some())
    }

    /// Each with its address, up to the thread's descriptor, which starts with its own address. The copy
    /// may go on into other memory, such as another thread's stack.
    pub(super) fn words_from(&self, address: u64) -> impl Iterator<Item = (u64, u64)> {
        let all = (address..).step_by(8).map_while(|at| Some((at, self.word(at)?)));
        all.take_while(|(at, word)| at != word)
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        let at = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_le_bytes(*self.bytes[..self.len].get(at..)?.first_chunk()?))
    }
}
