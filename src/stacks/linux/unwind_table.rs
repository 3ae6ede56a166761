//! What a module's `.eh_frame` says of how to get from a function to its caller.

use std::borrow::Cow;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};

/// A section of a module, and its address in memory.
pub(super) type Section = (u64, Cow<'static, [u8]>);

pub(super) struct UnwindTable {
    pub(super) index: Section,
    pub(super) entries: Section,
}

/// What is known of one address of code.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Rule {
    /// No function of the table has it.
    Missing,
    /// It takes more registers than we have, as in a signal's trampoline.
    TooHard,
    /// It is the first function of a thread.
    Outermost,
    Caller(Caller),
}

/// The *frame address* is the caller's stack pointer. The return address lies right below it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Caller {
    /// Where the function sets up its frame pointer, if the frame address is counted from that. Otherwise it is
    /// counted from the stack pointer.
    pub(super) frame_pointer_since: Option<u64>,
    pub(super) offset: i64,
    /// Where the caller's frame pointer is saved, from the frame address. `None` if it is unchanged.
    pub(super) saved_frame_pointer: Option<i64>,
    /// How much lies below the frame address in return address and saved registers.
    pub(super) saved_bytes: u64,
}

/// Where the entries are, given their index.
pub(super) fn address_of_entries((address, bytes): &Section) -> Option<u64> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(*address);
    EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()
}

impl UnwindTable {
    /// `None` if the table has nothing on this address.
    pub(super) fn rule(&self, address: u64) -> Option<Rule> {
        let Self { index, entries } = self;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.0).set_eh_frame(entries.0);
        let index = EhFrameHdr::new(&index.1, LittleEndian).parse(&bases, 8).ok()?;
        let (entries, mut context) = (EhFrame::new(&entries.1, LittleEndian), UnwindContext::new());
        let found =
            index.table()?.fde_for_address(&entries, &bases, address, EhFrame::cie_from_offset);
        let function = found.ok()?;
        let (mut rows, mut frame_pointer_since) =
            (function.rows(&entries, &bases, &mut context).ok()?, None);
        while let Some(row) = rows.next_row().ok()? {
            let (base, offset) = match *row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => (Some(register), offset),
                CfaRule::Expression(_) => (None, 0),
            };
            let uses_frame_pointer = base == Some(X86_64::RBP);
            if uses_frame_pointer {
                frame_pointer_since.get_or_insert(row.start_address());
            }
            if !row.contains(address) {
                continue;
            }
            let saved_frame_pointer = match row.register(X86_64::RBP) {
                None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => None,
                Some(RegisterRule::Offset(offset)) => Some(offset),
                Some(_) => return Some(Rule::TooHard),
            };
            let saved = row.registers().map(|(_, rule)| match rule {
                RegisterRule::Offset(offset) => offset.unsigned_abs(),
                _ => 0,
            });
            return Some(match row.register(X86_64::RA) {
                Some(RegisterRule::Undefined) => Rule::Outermost,
                Some(RegisterRule::Offset(-8))
                    if uses_frame_pointer || base == Some(X86_64::RSP) =>
                {
                    Rule::Caller(Caller {
                        frame_pointer_since: frame_pointer_since.filter(|_| uses_frame_pointer),
                        offset,
                        saved_frame_pointer,
                        saved_bytes: saved.max().unwrap_or(8),
                    })
                }
                _ => Rule::TooHard,
            });
        }
        None
    }
}
