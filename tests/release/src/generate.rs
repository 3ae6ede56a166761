//! Makes a program from a seed.

use fastrand::Rng;

use crate::program::{
    Action, Field, Mark, Parent, Program, SLOTS, Settings, Site, Step, THREADS, Wrapper,
};

/// What kind of program to make.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// The most steps, give or take a call. The fewest are half as many.
    pub steps: usize,
    /// Each program picks one, and its pauses are log-uniform up to two to that power, in ns.
    pub pause_bits: &'static [u32],
    /// What every pause has on top of that. Never zero, since the order of calls that end at one
    /// instant is not promised.
    pub least_pause_ns: u64,
    /// These need a manual clock, because the length of a pause decides whether one was cancelled.
    pub has_futures: bool,
}

type Move = fn(&mut Generator);

/// What a program may do, and how often. Each program leaves out some of these, since a fault that
/// needs a long run of one kind of step is hidden by the others.
const MOVES: &[(u32, Move)] = &[
    (30, |g| g.call(0)),
    (10, |g| g.add(|g| Action::Open { slot: g.slot(), site: g.site(), parent: g.parent() })),
    (12, |g| g.add(|g| Action::Enter { slot: g.slot() })),
    (14, |g| g.add(|_| Action::Exit { depth: 0 })),
    (5, |g| g.add(|g| Action::Exit { depth: g.rng.usize(1..4) })),
    (1, |g| g.add(|g| Action::ExitFor { thread: g.rng.usize(..THREADS) })),
    (1, |g| g.add(|g| Action::Forget { depth: g.rng.usize(..2) })),
    (2, |g| g.add(|g| Action::Clone { from: g.slot(), to: g.slot() })),
    (2, |g| g.add(|g| Action::Current { slot: g.slot() })),
    (6, |g| g.add(|g| Action::Drop { slot: g.slot() })),
    (8, |g| g.add(|g| Action::Set { slot: g.slot(), field: g.field() })),
    (3, |g| g.add(|g| Action::Error { parent: g.parent() })),
    (1, |g| g.add(|g| Action::Panic { guards: g.rng.usize(..4), timer: g.slot() })),
    (5, |g| g.add(|g| Action::Scope { name: g.rng.usize(..2) })),
    (3, |g| g.add(|g| Action::MarkScope { depth: g.rng.usize(..2), mark: g.mark() })),
    (4, |g| g.add(|g| Action::Timer { slot: g.slot(), name: g.rng.usize(..2) })),
    (4, |g| g.add(|g| Action::StopTimer { slot: g.slot(), mark: g.mark() })),
    (6, |g| g.add(|g| Action::Record { name: g.value(), ns: g.pause() - 1, mark: g.mark() })),
    (2, |g| g.add(|g| Action::Carry { slot: g.slot() })),
    (3, |g| g.add(|g| Action::RunCarried { slot: g.slot(), site: g.site(), ns: g.pause() })),
    (8, |g| g.thread = g.rng.usize(..THREADS)),
];

const FUTURE_MOVES: &[(u32, Move)] = &[
    (8, Generator::task),
    (4, |g| g.add(|g| Action::Wrap { slot: g.slot(), site: g.site(), wrapper: g.wrapper() })),
    (2, |g| g.add(|g| Action::WrapInClone { slot: g.slot(), wrapper: g.wrapper() })),
    (6, |g| {
        g.add(|g| Action::Poll { slot: g.slot(), ns: g.pause(), finishes: g.rng.u8(..3) == 0 })
    }),
    (3, |g| g.add(|g| Action::Wake { slot: g.slot() })),
    (2, |g| g.add(|g| Action::DropTask { slot: g.slot() })),
];

/// What is too slow to do often. A program does each a few times at most, however long it is.
const RARE_MOVES: &[(u32, Move)] = &[
    (4, |g| g.add(|_| Action::Snapshot)),
    (3, |g| g.add(|_| Action::Flush)),
    (2, |g| g.add(|_| Action::Reset)),
    (6, |g| g.add(|_| Action::EndThread)),
    (1, Generator::nest_too_deep),
];

const OWN_LABELS: &[&str] = &["@site", "@thread", "@parent"];

pub fn generate(seed: u64, shape: Shape) -> Program {
    let mut rng = Rng::with_seed(seed);
    let settings = Settings {
        max_series: pick(&mut rng, &[1, 3, 20, 10_000, 10_000, 10_000]),
        precision: pick(&mut rng, &[1, 2, 3, 3]),
        group_by: pick(&mut rng, &[&[][..], &["route"], &["route", "tenant"], OWN_LABELS]),
        inherit: pick(&mut rng, &[&[][..], &[], &["route"], &["tenant"]]),
        fields: pick(&mut rng, &[&[][..], &[], &["route"], &["*"]]),
    };
    let length = rng.usize(shape.steps / 2..=shape.steps);

    let mut moves = vec![MOVES[0].1];
    let with_futures = FUTURE_MOVES.iter().filter(|_| shape.has_futures);
    for &(weight, make) in MOVES.iter().chain(with_futures).filter(|_| rng.u8(..3) > 0) {
        moves.extend((0..weight).map(|_| make));
    }
    let mut rare = Vec::new();
    for &(most, make) in RARE_MOVES {
        let times = if rng.bool() { rng.u32(..=most) } else { 0 };
        rare.extend((0..times).map(|_| (rng.usize(..length), make)));
    }
    rare.sort_by_key(|&(at, _)| at);

    let mut generator = Generator {
        steps: Vec::new(),
        thread: 0,
        slots: pick(&mut rng, &[2, 4, SLOTS]),
        values: pick(&mut rng, &[2, 4, 12]),
        pause_bits: pick(&mut rng, shape.pause_bits),
        least_pause_ns: shape.least_pause_ns,
        rng,
    };
    let mut rare = rare.into_iter().peekable();
    while generator.steps.len() < length {
        let due = rare.next_if(|&(at, _)| at <= generator.steps.len());
        let make = due.map_or_else(|| pick(&mut generator.rng, &moves), |(_, make)| make);
        make(&mut generator);
    }
    generator.add(|_| Action::Snapshot);
    generator.steps.retain(|step| !release_gets_wrong(step.action, settings));
    Program { settings, steps: generator.steps }
}

fn release_gets_wrong(action: Action, settings: Settings) -> bool {
    let has_labels = !settings.group_by.is_empty() || !settings.inherit.is_empty();
    match action {
        // With a label, it leaves these in flight for good.
        Action::Timer { .. } | Action::Record { .. } => settings.group_by == OWN_LABELS,
        // It gives no room for label sets back.
        Action::Reset => has_labels && settings.max_series < 10_000,
        _ => false,
    }
}

fn pick<T: Copy>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())]
}

struct Generator {
    rng: Rng,
    steps: Vec<Step>,
    thread: usize,
    /// How many slots are in use. With few, steps often meet the same span.
    slots: usize,
    /// How many labels and run-time names there are.
    values: u32,
    pause_bits: u32,
    least_pause_ns: u64,
}

impl Generator {
    fn add(&mut self, action: impl FnOnce(&mut Self) -> Action) {
        let (action, then_ns) = (action(self), self.pause());
        self.steps.push(Step { thread: self.thread, action, then_ns });
    }

    /// A call as most programs make it: with children, and sometimes polled again on another thread.
    fn call(&mut self, depth: usize) {
        let slot = SLOTS - 1 - depth;
        self.add(|g| Action::Open { slot, site: g.site(), parent: Parent::Current });
        for poll in 0..pick(&mut self.rng, &[1, 1, 1, 1, 2, 3]) {
            if poll > 0 && depth == 0 {
                self.thread = self.rng.usize(..THREADS);
            }
            self.add(|_| Action::Enter { slot });
            while depth < 3 && self.rng.u8(..5) < 2 {
                self.call(depth + 1);
            }
            if self.rng.u8(..8) == 0 {
                self.add(|g| Action::Set { slot, field: g.field() });
            }
            self.add(|_| Action::Exit { depth: 0 });
        }
        self.add(|_| Action::Drop { slot });
    }

    /// A task as most programs have it: spans inside each other, which finish or are dropped together.
    fn task(&mut self) {
        let slot = SLOTS - 1;
        for _ in 0..self.rng.u8(1..=3) {
            self.add(|g| Action::Wrap { slot, site: g.site(), wrapper: g.wrapper() });
        }
        for _ in 0..self.rng.u8(..3) {
            self.add(|g| Action::Poll { slot, ns: g.pause(), finishes: false });
            self.add(|_| Action::Wake { slot });
            self.thread = self.rng.usize(..THREADS);
        }
        self.add(|g| match g.rng.bool() {
            true => Action::Poll { slot, ns: g.pause(), finishes: true },
            false => Action::DropTask { slot },
        });
    }

    /// Goes past the 64 names that a path can have.
    fn nest_too_deep(&mut self) {
        for name in 100..170 {
            self.add(|_| Action::Open {
                slot: 0,
                site: Site::Named(name),
                parent: Parent::Current,
            });
            self.add(|_| Action::Enter { slot: 0 });
        }
        (100..170).for_each(|_| self.add(|_| Action::Exit { depth: 0 }));
    }

    fn pause(&mut self) -> u64 {
        let bits = self.rng.u32(..=self.pause_bits);
        self.least_pause_ns + self.rng.u64(..1 << bits)
    }

    fn slot(&mut self) -> usize {
        self.rng.usize(..self.slots)
    }

    fn value(&mut self) -> u32 {
        self.rng.u32(..self.values)
    }

    fn amount(&mut self) -> u64 {
        self.rng.u64(..1 << 12) << pick(&mut self.rng, &[0, 0, 20])
    }

    fn backend(&mut self) -> &'static str {
        pick(&mut self.rng, &["cpu", "GPU", "simd"])
    }

    fn site(&mut self) -> Site {
        match self.rng.u8(..13) {
            0..5 => Site::Plain(self.rng.usize(..5)),
            5..7 => Site::Labelled(self.value()),
            7 => Site::Named(self.value()),
            8 => Site::Working(self.amount()),
            9..11 => Site::Empty,
            11 => Site::Kept(self.value()),
            _ => Site::Untimed,
        }
    }

    fn wrapper(&mut self) -> Wrapper {
        pick(&mut self.rng, &[Wrapper::Timed, Wrapper::Instrument, Wrapper::PollsOnly])
    }

    fn parent(&mut self) -> Parent {
        let slot = self.slot();
        pick(&mut self.rng, &[Parent::Current, Parent::Current, Parent::Slot(slot), Parent::None])
    }

    fn field(&mut self) -> Field {
        match self.rng.u8(..12) {
            0..3 => Field::Route(self.value()),
            3 => Field::LongTenant(self.value()),
            4..6 => Field::Name(self.value()),
            6..8 => Field::Status(pick(&mut self.rng, &["ok", "error", "ERROR"])),
            8..10 => Field::Bytes(self.amount() as i64),
            10 => Field::Bytes(-self.rng.i64(1..9)),
            _ => Field::Backend(self.backend()),
        }
    }

    fn mark(&mut self) -> Mark {
        let work = (self.rng.u8(..3) == 0).then(|| (self.amount(), self.backend()));
        Mark { failed: self.rng.u8(..4) == 0, cancelled: self.rng.u8(..4) == 0, work }
    }
}
