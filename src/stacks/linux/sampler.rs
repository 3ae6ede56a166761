//! Takes one sample of each thread that the lookout has found.
//!
//! A blocked thread's stack is copied from outside, with no signal. A computing thread gets a timer,
//! and its sample is collected at the next step.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::memory::StackCopy;
use super::modules::Modules;
use super::pool::{TokioThreads, is_in_block_in_place, is_of_a_busy_worker};
use super::proc::{self, State};
use super::progress::Progress;
use super::system_calls;
use super::timer::{self, Capture, Timer};
use super::unwind::{Registers, Unwound, unwind};
use crate::record::{EVERY_THREAD, Event, SampledCall, ThreadSample};
use crate::runtimes::{RuntimeId, Stalled};
use crate::snapshot::{Doing, Lack, SharedFrame};
use crate::track::{Tracker, Whereabouts};

/// So many threads are sampled in one round, and so many timers are set at a time.
const MAX_SAMPLES: usize = 16;
const MAX_TIMERS: usize = 4;
/// Linux ticks at least every 10 ms, so a thread whose timer has not fired by then has stopped running.
const TIMER_LIFE: Duration = Duration::from_millis(12);
/// About what a timer's signal and our handler cost the thread that gets it.
const SIGNAL_COST_NS: u64 = 20_000;
/// A thread's first sample stands for at most this much of the time before it.
const LOOK_BACK_NS: u64 = 64_000_000;
/// A thread that has had no look for this long is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(2);
/// While timers are set, the process's mappings are read this often.
const MAPPINGS_EVERY: Duration = Duration::from_secs(1);
/// A thread that spends its time in page faults has hundreds of them from one step to the next.
const MANY_PAGE_FAULTS: u64 = 32;

/// What the lookout has found in one look at one recorder. Threads go by the kernel's numbers.
#[derive(Debug)]
pub(super) struct Round {
    pub(super) tracker: Weak<Tracker>,
    pub(super) progress: Arc<Progress>,
    pub(super) suspects: Vec<Suspect>,
    /// The workers that have run a span.
    pub(super) workers: Vec<u32>,
    /// A stall that has other busy workers than those.
    pub(super) unknown_workers_in: Option<Stalled>,
    /// Whether calls may be waiting for the blocking pool.
    pub(super) has_the_pool: bool,
}

/// A thread to sample. See [`ThreadSample`].
#[derive(Debug, Clone)]
pub(super) struct Suspect {
    pub(super) thread: u32,
    /// With the bits of the call that it showed. `None` for a thread that was found by its name.
    pub(super) whereabouts: Option<(Arc<Whereabouts>, u64)>,
    pub(super) since: u64,
    pub(super) call: Option<SampledCall>,
    pub(super) stalled: Option<RuntimeId>,
}

#[derive(Debug, Default)]
pub(super) struct Cost {
    pub(super) has_read_symbols: bool,
    pub(super) on_other_threads_ns: u64,
}

pub(super) struct Sampler {
    modules: Modules,
    tokio_threads: TokioThreads,
    /// By the address of a tracker, and a thread.
    known: HashMap<(usize, u32), Known>,
    timers: Vec<Pending>,
    spare_copies: Vec<StackCopy>,
    /// When we last asked [`timer::could_interrupt_a_call`], and its answer.
    could_interrupt: Option<(Instant, bool)>,
    random: fastrand::Rng,
}

/// What is remembered of a thread from one round to the next.
struct Known {
    looked_at: Instant,
    cpu_ns: u64,
    /// The tick up to which its samples account for its time.
    covered_until: u64,
    /// Its last sample, if it was blocked then.
    asleep: Option<ThreadSample>,
    stack_end: Option<u64>,
}

/// A sample that waits for its timer.
struct Pending {
    timer: Timer,
    set_at: Instant,
    page_faults: u64,
    sample: ThreadSample,
    suspect: Suspect,
    tracker: Weak<Tracker>,
    progress: Arc<Progress>,
}

impl Round {
    pub(super) fn is_empty(&self) -> bool {
        self.suspects.is_empty() && self.unknown_workers_in.is_none() && !self.has_the_pool
    }
}

impl Suspect {
    fn is_still_in(&self, call: u64) -> bool {
        self.whereabouts.as_ref().is_none_or(|&(_, shown)| shown == call)
    }

    fn current_call(&self) -> u64 {
        self.whereabouts.as_ref().map_or(0, |(it, _)| it.call.load(Relaxed))
    }
}

fn key(tracker: &Tracker, thread: u32) -> (usize, u32) {
    (std::ptr::from_ref(tracker).addr(), thread)
}

impl Sampler {
    pub(super) fn new() -> Self {
        let (tokio_threads, known, timers, spare_copies) = Default::default();
        let (modules, random) = (Modules::new(), fastrand::Rng::with_seed(1));
        Self { modules, tokio_threads, known, timers, spare_copies, could_interrupt: None, random }
    }

    pub(super) fn has_timers(&self) -> bool {
        !self.timers.is_empty()
    }

    pub(super) fn step(&mut self, rounds: Vec<Round>) -> Cost {
        let is_over = |it: &mut Pending| it.timer.has_fired() || it.set_at.elapsed() >= TIMER_LIFE;
        let over = Vec::from_iter(self.timers.extract_if(.., is_over));
        let on_other_threads_ns = over.len() as u64 * SIGNAL_COST_NS;
        over.into_iter().for_each(|pending| _ = self.collect(pending));
        rounds.into_iter().for_each(|round| _ = self.sample_all(round));
        let now = Instant::now();
        self.known.retain(|_, it| now - it.looked_at < FORGET_AFTER);
        let has_read_symbols = std::mem::take(&mut self.modules.has_read_a_file);
        Cost { has_read_symbols, on_other_threads_ns }
    }

    fn sample_all(&mut self, mut round: Round) -> Option<()> {
        let tracker = round.tracker.upgrade()?;
        let (clock, mut suspects) = (&tracker.store.clock, std::mem::take(&mut round.suspects));
        // Where there are too many, each gets its turn.
        self.random.shuffle(&mut suspects);
        if round.has_the_pool || round.unknown_workers_in.is_some() {
            let (now, stall) = (clock.now(), round.unknown_workers_in.as_ref());
            let mut others = self.tokio_threads.others(&round.workers, clock.ns(now));
            others.retain(|&thread| suspects.iter().all(|it| it.thread != thread));
            self.random.shuffle(&mut others);
            let (since, stalled) =
                (stall.map_or(0, |it| it.during.start), stall.map(|it| it.runtime));
            let by_name =
                |thread| Suspect { thread, whereabouts: None, since, call: None, stalled };
            suspects.extend(others.into_iter().map(by_name));
        }
        let mut taken = 0;
        for suspect in suspects {
            if !self.sleeps_on(&suspect, &tracker) && taken < MAX_SAMPLES {
                taken += 1;
                self.sample(suspect, &tracker, &round.progress);
            }
        }
        Some(())
    }

    /// If the thread has not run since its last sample, that now stands for this time too.
    fn sleeps_on(&mut self, suspect: &Suspect, tracker: &Tracker) -> bool {
        let Some(known) = self.known.get_mut(&key(tracker, suspect.thread)) else { return false };
        let Some(sample) = &mut known.asleep else { return false };
        let now = tracker.store.clock.now();
        if proc::cpu_ns(suspect.thread) != Some(known.cpu_ns) {
            return false;
        }
        (known.looked_at, known.covered_until, sample.during.end) = (Instant::now(), now, now);
        sample.stalled = sample.stalled.or(suspect.stalled);
        tell(sample.clone(), suspect, tracker);
        true
    }

    fn sample(
        &mut self,
        suspect: Suspect,
        tracker: &Arc<Tracker>,
        progress: &Arc<Progress>,
    ) -> Option<()> {
        let (thread, clock, now) =
            (suspect.thread, &tracker.store.clock, tracker.store.clock.now());
        let (looked_at, cpu_ns) = (Instant::now(), proc::cpu_ns(thread)?);
        let covered_until = now.saturating_sub(clock.ticks(LOOK_BACK_NS));
        let new = || Known { looked_at, cpu_ns, covered_until, asleep: None, stack_end: None };
        let known = self.known.entry(key(tracker, thread)).or_insert_with(new);
        (known.looked_at, known.cpu_ns, known.asleep) = (looked_at, cpu_ns, None);
        let start = known.covered_until.max(suspect.since);
        let sample = ThreadSample {
            thread,
            taken: now,
            during: start..now,
            held_since: if suspect.since == 0 { start } else { suspect.since },
            call: suspect.call,
            stalled: suspect.stalled,
            ..ThreadSample::default()
        };
        let state = proc::state(thread).or_else(|error| {
            let status = proc::status(thread).ok_or(())?;
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) {
                progress.so_far().none_of_blocked = Some(Lack::Refused);
            }
            status.is_running.then_some(State::Running).ok_or(())
        });
        match state.ok()? {
            State::Running => self.sample_running(sample, suspect, tracker, progress),
            State::Blocked { system_call, stack_pointer, instruction } => {
                // After a system call, the thread goes on with the next instruction.
                let instruction = instruction.saturating_sub(system_call.is_some().into());
                let registers = Registers { instruction, stack_pointer, frame_pointer: None };
                self.sample_blocked(sample, (system_call, registers), &suspect, tracker, progress)
            }
        }
    }

    fn sample_blocked(
        &mut self,
        mut sample: ThreadSample,
        (system_call, registers): (Option<(i64, u64)>, Registers),
        suspect: &Suspect,
        tracker: &Tracker,
        progress: &Progress,
    ) -> Option<()> {
        let known = self.known.get_mut(&key(tracker, sample.thread))?;
        let mut copy = empty_copy(&mut self.spare_copies, &self.modules);
        copy.fill(registers.stack_pointer, known.stack_end);
        let (kernel, file) =
            system_call.map_or((Doing::PAGE_FAULT.into(), None), system_calls::describe);
        sample.doing = Doing { blocked: true, kernel };
        sample.file = file.filter(|_| tracker.rules().keeps_files());
        let is_elsewhere = !suspect.is_still_in(suspect.current_call());
        let is_torn = proc::cpu_ns(sample.thread) != Some(known.cpu_ns);
        if !is_elsewhere && is_torn {
            progress.so_far().dropped += 1;
        } else if !is_elsewhere
            && let Some(stack) = stack_in(&copy, registers, known, &mut self.modules, progress)
        {
            progress.so_far().none_of_blocked = copy.is_empty().then_some(Lack::Refused);
            sample.stack = stack;
            (known.covered_until, known.asleep) = (sample.taken, Some(sample.clone()));
            tell(sample, suspect, tracker);
        }
        self.spare_copies.push(copy);
        Some(())
    }

    fn sample_running(
        &mut self,
        sample: ThreadSample,
        suspect: Suspect,
        tracker: &Arc<Tracker>,
        progress: &Arc<Progress>,
    ) -> Option<()> {
        let claimed = tracker.rules().samples_computing().then(|| self.claim_signal());
        let (thread, known) = (sample.thread, self.known.get_mut(&key(tracker, sample.thread))?);
        if let Some(Err(lack)) = claimed {
            progress.so_far().none_of_computing = Some(lack);
        }
        let status = claimed.and_then(Result::ok).and_then(|()| proc::status(thread));
        let Some(status) = status.filter(timer::can_signal) else {
            known.covered_until = sample.taken;
            return suspect
                .is_still_in(suspect.current_call())
                .then(|| tell(sample, &suspect, tracker));
        };
        if self.timers.len() >= MAX_TIMERS
            || self.timers.iter().any(|it| it.sample.thread == thread)
        {
            return None;
        }
        let copy = empty_copy(&mut self.spare_copies, &self.modules);
        let whereabouts = suspect.whereabouts.as_ref().map(|(it, _)| it.clone());
        let (set_at, timer) = (Instant::now(), Timer::arm(thread, whereabouts, copy));
        let is_refused = timer.is_none() && proc::cpu_ns(thread).is_some();
        progress.so_far().none_of_computing = is_refused.then_some(Lack::Refused);
        self.timers.push(Pending {
            timer: timer?,
            set_at,
            page_faults: status.page_faults,
            sample,
            suspect,
            tracker: Arc::downgrade(tracker),
            progress: progress.clone(),
        });
        Some(())
    }

    fn claim_signal(&mut self) -> Result<(), Lack> {
        let recent = self.could_interrupt.filter(|(at, _)| at.elapsed() < MAPPINGS_EVERY);
        let look = || (Instant::now(), timer::could_interrupt_a_call());
        match self.could_interrupt.insert(recent.unwrap_or_else(look)) {
            (_, true) => Err(Lack::WouldInterrupt),
            (_, false) => timer::claim_signal(),
        }
    }

    fn collect(&mut self, mut pending: Pending) -> Option<()> {
        let (capture, has_fired) = pending.timer.disarm()?;
        let Pending { mut sample, suspect, tracker, progress, page_faults, set_at, .. } = pending;
        if has_fired
            && suspect.is_still_in(capture.call)
            && let Some(tracker) = tracker.upgrade()
            && let Some(known) = self.known.get_mut(&key(&tracker, sample.thread))
            && let Some(stack) =
                stack_in(&capture.stack, capture.registers(), known, &mut self.modules, &progress)
        {
            let later = capture.taken_at.saturating_duration_since(set_at);
            sample.taken += tracker.store.clock.ticks(later.as_nanos() as u64);
            (sample.during.end, sample.stack) = (sample.taken, stack);
            sample.doing.kernel = in_the_kernel(&capture, sample.thread, page_faults).into();
            known.covered_until = known.covered_until.max(sample.taken);
            tell(sample, &suspect, &tracker);
        }
        self.spare_copies.push(capture.stack);
        Some(())
    }
}

/// See [`Doing::kernel`]. The thread had had so many page faults when its timer was set.
fn in_the_kernel(capture: &Capture, thread: u32, page_faults: u64) -> &'static str {
    let has_had_many = || {
        proc::status(thread).is_some_and(|now| now.page_faults >= page_faults + MANY_PAGE_FAULTS)
    };
    match () {
        () if capture.was_in_a_system_call() => Doing::SYSTEM_CALL,
        () if capture.may_have_been_in_a_page_fault() && has_had_many() => Doing::PAGE_FAULT,
        () => "",
    }
}

fn empty_copy(spare: &mut Vec<StackCopy>, modules: &Modules) -> StackCopy {
    let mut copy = spare.pop().unwrap_or_else(StackCopy::new);
    copy.fingerprints = modules.fingerprints();
    copy
}

/// Empty, and counted as dropped, if it cannot be unwound to its end. `None` if the next sample should
/// stand for this one's time too.
fn stack_in(
    copy: &StackCopy,
    registers: Registers,
    known: &mut Known,
    modules: &mut Modules,
    progress: &Progress,
) -> Option<Vec<SharedFrame>> {
    match unwind(registers, copy, modules) {
        Unwound::Whole { frames, stack_end } => {
            let mut so_far = progress.so_far();
            (known.stack_end, so_far.taken) = (Some(stack_end), so_far.taken + 1);
            if modules.has_read_a_file {
                so_far.main_crates.extend(modules.main_crates().cloned());
            }
            Some(frames)
        }
        Unwound::CutShort => {
            progress.so_far().dropped += 1;
            known.stack_end = None;
            Some(Vec::new())
        }
        Unwound::TooEarly => None,
    }
}

fn tell(mut sample: ThreadSample, suspect: &Suspect, tracker: &Tracker) {
    // Only its stack shows that a thread which was found by its name is a worker.
    if suspect.whereabouts.is_none() && !is_of_a_busy_worker(&sample.stack)
        || is_in_block_in_place(&sample.stack)
    {
        sample.stalled = None;
    }
    tracker.store.tell(EVERY_THREAD, Event::Sampled(Box::new(sample)));
}
