use super::slot::Handle;

/// A span or scope that this thread has entered.
#[derive(Debug, Clone, Copy)]
pub(super) struct Frame {
    pub(super) handle: Handle,
    /// 0 if the span is not timed.
    pub(super) entered: u64,
    /// Ticks spent with this frame on top. An untimed frame collects them for the one below.
    pub(super) own: u64,
    /// Further enters of the same span that have yet to exit.
    pub(super) repeats: u32,
    /// The slot's count at entry. A higher one means that the exit came on another thread.
    pub(super) strays: u16,
    /// Whether the thread was panicking already.
    pub(super) unwinding: bool,
    /// Whether another thread opened the span.
    pub(super) guest: bool,
}

/// What a thread is inside of. Time goes to whichever frame is on top, so self times never fall
/// below zero and add up to the time inside any frame, in whatever order frames leave.
#[derive(Debug, Default)]
pub(super) struct Frames {
    pub(super) stack: Vec<Frame>,
    /// When a timed frame last came or went.
    mark: u64,
}

impl Frame {
    /// The first entry, by its owner, of a timed span that nothing odd has happened to.
    #[inline(always)]
    pub(super) fn plain(handle: Handle, entered: u64) -> Self {
        Self { handle, entered, own: 0, repeats: 0, strays: 0, unwinding: false, guest: false }
    }
}

impl Frames {
    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.stack.len() != self.stack.capacity()
    }

    /// The ticks inside the top frame and its self time, were it to leave now. `None` unless it is
    /// the one entry of `handle`, and the clock has not run backwards since the mark.
    #[inline(always)]
    pub(super) fn plain_times(&self, handle: Handle, now: u64) -> Option<(u64, u64)> {
        let top = self.stack.last().filter(|top| top.handle == handle && top.repeats == 0)?;
        Some((now.wrapping_sub(top.entered), top.own + now.checked_sub(self.mark)?))
    }

    #[inline(always)]
    pub(super) fn drop_top(&mut self, now: u64) {
        self.stack.pop();
        self.mark = now;
    }

    #[inline(always)]
    pub(super) fn push(&mut self, frame: Frame) {
        if frame.entered != 0 {
            self.credit_top(frame.entered);
        }
        self.stack.push(frame);
    }

    /// Pushes a [`Frame::plain`], for a caller that has checked for room.
    #[inline(always)]
    pub(super) fn push_plain(&mut self, handle: Handle, now: u64) {
        self.credit_top(now);
        // Always true. It shows the compiler that the push cannot allocate.
        if self.has_room() {
            self.stack.push(Frame::plain(handle, now));
        }
    }

    /// Takes off the top frame if it is the one entry of `handle`, as it nearly always is.
    #[inline(always)]
    pub(super) fn pop(&mut self, handle: Handle, now: u64) -> Option<Frame> {
        let mut frame = (self.stack)
            .pop_if(|top| top.handle == handle && top.repeats == 0 && top.entered != 0)?;
        frame.own += now.saturating_sub(self.mark);
        self.mark = now;
        Some(frame)
    }

    pub(super) fn position(&self, handle: Handle) -> Option<usize> {
        self.stack.iter().rposition(|frame| frame.handle == handle)
    }

    /// Takes out a frame from any position. `now` matters only if it is timed.
    pub(super) fn remove(&mut self, at: usize, now: u64) -> Frame {
        if self.stack[at].entered != 0 {
            self.credit_top(now);
        }
        let mut frame = self.stack.remove(at);
        if frame.entered != 0 {
            let untimed = self.stack[at..].iter_mut().take_while(|above| above.entered == 0);
            frame.own += untimed.map(|above| std::mem::take(&mut above.own)).sum::<u64>();
        } else if let Some(below) = self.stack[..at].last_mut() {
            below.own += frame.own;
        }
        frame
    }

    #[inline(always)]
    fn credit_top(&mut self, now: u64) {
        if let Some(top) = self.stack.last_mut() {
            top.own += now.saturating_sub(self.mark);
        }
        self.mark = now;
    }
}
