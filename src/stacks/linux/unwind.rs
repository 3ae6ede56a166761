//! Walks a copy of a stack, from the innermost function to the first of its thread.
//!
//! A walk that does not get that far has gone wrong somewhere, and is of no use.

use super::memory::{self, StackCopy};
use super::modules::Modules;
use super::unwind_table::{Caller, Rule};
use crate::snapshot::{MAX_FRAMES, SharedFrame};

/// How far into a function we look for the instruction that makes room for its variables.
const PROLOGUE_BYTES: u64 = 96;
/// musl's frames around a system call take less. So near, a call through a register is taken for its call.
const SMALL_FRAMES_BYTES: u64 = 192;

#[derive(Debug, Clone, Copy)]
pub(super) struct Registers {
    /// An address in the instruction that the thread is at.
    pub(super) instruction: u64,
    pub(super) stack_pointer: u64,
    /// Linux does not tell that of a blocked thread.
    pub(super) frame_pointer: Option<u64>,
}

pub(super) enum Unwound {
    /// Later copies of this thread's stack need go no further than `stack_end`.
    Whole {
        frames: Vec<SharedFrame>,
        stack_end: u64,
    },
    CutShort,
    /// It goes through a library that we did not know when it was copied. The next copy will do.
    TooEarly,
}

pub(super) fn unwind(from: Registers, stack: &StackCopy, modules: &mut Modules) -> Unwound {
    let mut walk = Walk { stack, modules, addresses: Vec::new() };
    let stack_end = walk.on_from(from);
    let Walk { addresses, .. } = walk;
    if !modules.confirm(&addresses, &stack.fingerprints) {
        return Unwound::TooEarly;
    }
    let whole = stack_end.and_then(|stack_end| {
        let frames = addresses.iter().map(|&address| modules.frame(address));
        Some(Unwound::Whole { frames: frames.collect::<Option<_>>()?, stack_end })
    });
    whole.unwrap_or(Unwound::CutShort)
}

struct Walk<'a> {
    stack: &'a StackCopy,
    modules: &'a mut Modules,
    addresses: Vec<u64>,
}

impl Walk<'_> {
    /// Gives the stack pointer of the outermost frame. Each step raises that, so the walk ends.
    fn on_from(&mut self, mut at: Registers) -> Option<u64> {
        loop {
            if self.addresses.len() < MAX_FRAMES && !self.addresses.contains(&at.instruction) {
                self.addresses.push(at.instruction);
            }
            at = match self.modules.rule(at.instruction)? {
                Rule::Outermost => return Some(at.stack_pointer),
                Rule::Caller(rule)
                    if rule.frame_pointer_since.is_some() && at.frame_pointer.is_none() =>
                {
                    return self.with_a_guessed_frame_pointer(at, &rule);
                }
                Rule::Caller(rule) => self.caller(at, &rule)?,
                // musl has no unwind tables, not even for the function that starts a thread.
                Rule::Missing if cfg!(target_env = "musl") => match self.search_for_caller(at) {
                    Some(caller) => caller,
                    None => return self.ends_in_musl(at),
                },
                // glibc has no rule for the middle of `clone`, where a thread waits for a child to `exec`.
                Rule::Missing if self.addresses.len() == 1 => self.caller_of_a_leaf(at)?,
                Rule::Missing | Rule::TooHard => return None,
            };
        }
    }

    fn caller(&self, at: Registers, rule: &Caller) -> Option<Registers> {
        let base =
            if rule.frame_pointer_since.is_some() { at.frame_pointer? } else { at.stack_pointer };
        let frame = base.checked_add_signed(rule.offset).filter(|&it| it > at.stack_pointer)?;
        let frame_pointer = match rule.saved_frame_pointer {
            Some(offset) => Some(self.stack.word(frame.checked_add_signed(offset)?)?),
            None => at.frame_pointer,
        };
        let instruction = self.stack.word(frame.checked_sub(8)?)?.checked_sub(1)?;
        Some(Registers { instruction, stack_pointer: frame, frame_pointer })
    }

    fn caller_of_a_leaf(&self, at: Registers) -> Option<Registers> {
        let address = self.stack.word(at.stack_pointer).filter(|&it| call_before(it).is_some())?;
        Some(Registers { instruction: address - 1, stack_pointer: at.stack_pointer + 8, ..at })
    }

    /// The frame pointer lies above the registers that the function has saved and the room that it has
    /// made, which its first instructions show. A wrong guess leads to no call, or to no outermost frame.
    fn with_a_guessed_frame_pointer(&mut self, at: Registers, rule: &Caller) -> Option<u64> {
        let since = rule.frame_pointer_since?;
        let len = at.instruction.saturating_sub(since).min(PROLOGUE_BYTES);
        let (prologue, known) = (memory::read_all(since, len as usize)?, self.addresses.len());
        let try_with = |room: u64| {
            let frame = at.stack_pointer.checked_add(room + rule.saved_bytes)?;
            // A call leaves the frame address aligned, so this covers a word that is pushed as padding.
            let frame_pointer = frame.next_multiple_of(16).checked_add_signed(-rule.offset);
            let caller = self.caller(Registers { frame_pointer, ..at }, rule)?;
            call_before(caller.instruction + 1)?;
            self.addresses.truncate(known);
            Some((self.on_from(caller)?, self.addresses.clone()))
        };
        let mut whole = Vec::from_iter(rooms_made(&prologue).into_iter().filter_map(try_with));
        whole.dedup();
        // If two guesses lead all the way, one has followed what a call that has ended left behind.
        let [(stack_end, addresses)] = <[_; 1]>::try_from(whole).ok()?;
        self.addresses = addresses;
        Some(stack_end)
    }

    /// The nearest word of the stack that returns from a call of code with no unwind table.
    ///
    /// Such a word may be left from a call that has ended. Then the word above it is no return address,
    /// or is itself the one that returns from such code.
    fn search_for_caller(&mut self, at: Registers) -> Option<Registers> {
        let stack = self.stack;
        stack.words_from(at.stack_pointer).find_map(|(address, word)| {
            let instruction = word.checked_sub(1)?;
            let Rule::Caller(rule) = self.modules.known_rule(instruction)? else { return None };
            match call_before(word)? {
                Some(called) => self.modules.known_rule(called)? == Rule::Missing,
                None => address - at.stack_pointer < SMALL_FRAMES_BYTES,
            }
            .then_some(())?;
            let found = Registers { instruction, stack_pointer: address + 8, frame_pointer: None };
            let Some(above) = self.caller(found, &rule) else {
                return rule.frame_pointer_since.map(|_| found);
            };
            let called = call_before(above.instruction + 1)?;
            called
                .is_none_or(|it| self.modules.known_rule(it) != Some(Rule::Missing))
                .then_some(found)
        })
    }

    /// It is the thread's first function only if nothing above returns to a function that we know.
    fn ends_in_musl(&mut self, at: Registers) -> Option<u64> {
        let words = Vec::from_iter(self.stack.words_from(at.stack_pointer));
        let returns = |&(_, word): &(u64, u64)| {
            matches!(self.modules.known_rule(word.wrapping_sub(1)), Some(Rule::Caller(_)))
                && call_before(word).is_some()
        };
        let is_first =
            self.addresses.len() > 1 && self.stack.is_whole(&words) && !words.iter().any(returns);
        // What is copied the next time must have those words too.
        is_first.then(|| words.last().map_or(at.stack_pointer, |(address, _)| address + 8))
    }
}

/// How much room a function may have made on the stack after these instructions.
fn rooms_made(prologue: &[u8]) -> Vec<u64> {
    let amounts = (0..prologue.len()).filter_map(|at| match prologue[at..] {
        // `sub rsp, N` in its two lengths, and `add rsp, -128`.
        [0x48, 0x83, 0xec, amount @ ..0x80, ..] => Some(amount.into()),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        _ => None,
    });
    let sums = amounts.scan(0, |sum, amount: u64| {
        *sum += amount;
        Some(*sum)
    });
    Some(Vec::from_iter(sums)).filter(|all| !all.is_empty()).unwrap_or(vec![0])
}

/// `None` unless the instruction before this address may be a call. Otherwise what it calls, if the
/// instruction says.
fn call_before(address: u64) -> Option<Option<u64>> {
    let code: [u8; 7] = memory::read_all(address.checked_sub(7)?, 7)?.try_into().ok()?;
    let relative = address.wrapping_add_signed(i32::from_le_bytes(*code.last_chunk()?).into());
    match code {
        [_, _, 0xe8, ..] => Some(Some(relative)),
        [_, 0xff, 0x15, ..] => {
            Some(Some(u64::from_le_bytes(memory::read_all(relative, 8)?.try_into().ok()?)))
        }
        // Through a register, with an operand of any length.
        _ => code.windows(2).any(|it| it[0] == 0xff && it[1] >> 3 & 7 == 2).then_some(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_of_a_function_is_found_among_its_other_first_instructions() {
        let (push, move_argument) = ([0x41, 0x57], [0x49, 0x89, 0xff]);
        let of_gcc = [&push[..], &move_argument, &push, &[0x48, 0x83, 0xec, 0x38]].concat();
        assert_eq!(rooms_made(&of_gcc), [0x38]);
        let page = [0x48, 0x81, 0xec, 0, 0x10, 0, 0];
        let probed = [&page[..], &[0x48, 0x83, 0x0c, 0x24, 0], &[0x48, 0x83, 0xc4, 0x80]].concat();
        assert_eq!(rooms_made(&probed), [4096, 4224]);
        assert_eq!(rooms_made(&push), [0]);
    }
}
