//! The sentences. Each says what was measured, words a coincidence as one, and ends in what to do next.

use crate::analysis::why::{
    Cancelled, DeviceTime, Doing, Explanation, Field, Overlap, Place, Reason, Rise, Stalls, Victims,
};
use crate::report::number::{counted, grouped, length, percent, time};
use crate::report::titles::Titles;
use crate::snapshot::SpanName;

/// A finding, in the parts that its forms are put together from.
pub(in crate::report) struct Wording {
    root: String,
    extra: String,
    opening: Opening,
    rest: String,
}

enum Opening {
    /// The rest says how this part of the extra time is spent.
    Time(f64),
    /// The rest says something of this fraction of the slow calls.
    Calls(f64),
    /// The rest says how this part of a rise is spent. The text says what rose.
    Rise(f64, String),
    /// The rest is a whole sentence.
    None,
}

impl Wording {
    pub(in crate::report) fn new(of: &Explanation, reason: &Reason, titles: &Titles<'_>) -> Self {
        let root = of.tail.path.last().map(|it| title(titles, it)).unwrap_or_default();
        let (reason, rise) = match reason {
            Reason::Rise(rise) => (&rise.reason, Some(&**rise)),
            other => (other, None),
        };
        let words = Words { titles, root: &root, against_before: rise.is_some() };
        let rest = match reason {
            Reason::Child(place) => words.child(place),
            Reason::Waiting(place) => words.waiting(place),
            Reason::Calls { place, usual, slow } => format!(
                "calling {} {} times, against {}",
                words.path(place),
                count(*slow),
                words.usual(&count(*usual))
            ),
            Reason::Cpu(place) => {
                format!("computing in {}: {}", words.path(place), words.against(place))
            }
            Reason::Blocked { place, stalls } => {
                words.blocked(place, stalls.as_ref(), of.uses_a_gpu)
            }
            Reason::Starved(starved) => format!(
                "ready to run, waiting for a CPU{}",
                match starved.throttled {
                    true =>
                        ", while the cgroup was throttled. Raise its CPU limit, or use less CPU",
                    false =>
                        ". Look for what else uses the machine, or for more threads than cores",
                }
            ),
            Reason::Executor(stalls) => words.executor(stalls),
            Reason::Device(device) => words.device(device),
            Reason::Field(field) => has_value(field),
            Reason::Overlap(overlap) => words.overlap(overlap),
            Reason::Cancelled(cancelled) => words.cancelled(cancelled),
            Reason::Handler(handler, _) => format!(
                "go through {}, which is slower than the rest even in its usual calls: {}, against {}",
                title(titles, &handler.span),
                time(handler.typical_ns),
                time(of.tail.typical_ns),
            ),
            Reason::Rise(_) => String::new(),
        };
        let opening = match reason {
            _ if rise.is_some() => {
                Opening::Rise(reason.share().unwrap_or(0.0), rise.map(risen).unwrap_or_default())
            }
            Reason::Field(Field { slow, .. }) | Reason::Overlap(Overlap { slow, .. }) => {
                Opening::Calls(*slow)
            }
            Reason::Handler(handler, _) => Opening::Calls((handler.of_slowest * 1e6).round() / 1e6),
            other => other.share().map_or(Opening::None, Opening::Time),
        };
        Self { root, extra: time(of.fair.extra_ns()), opening, rest }
    }

    /// It stands alone.
    pub(in crate::report) fn sentence(&self) -> String {
        let Self { root, extra, rest, .. } = self;
        match self.opening {
            Opening::Time(part) => {
                format!(
                    "the slowest 1% of {root} spend {} of their extra {extra} {rest}",
                    share(part)
                )
            }
            Opening::Calls(part) => format!("of the slowest 1% of {root}, {} {rest}", all_or(part)),
            Opening::Rise(part, ref risen) => {
                format!(
                    "usual calls of {root} {risen}, and spend {} of the rise {rest}",
                    share(part)
                )
            }
            Opening::None => rest.clone(),
        }
    }

    /// Whether its sentence names the slowest calls, so that the next can refer to them.
    pub(in crate::report) fn is_about_the_slowest(&self) -> bool {
        matches!(self.opening, Opening::Time(_) | Opening::Calls(_))
    }

    /// It follows one that has named the slowest calls.
    pub(in crate::report) fn sequel(&self) -> String {
        match self.in_columns() {
            (Some(share), rest) => format!("{share} of the extra is spent {rest}"),
            (None, rest) => rest,
        }
    }

    /// For under a heading that names them: its share of their extra time, and the rest.
    pub(in crate::report) fn in_columns(&self) -> (Option<String>, String) {
        match self.opening {
            Opening::Time(part) | Opening::Rise(part, _) => (Some(share(part)), self.rest.clone()),
            Opening::Calls(part) => (None, format!("{} of them {}", all_or(part), self.rest)),
            Opening::None => (None, self.rest.clone()),
        }
    }
}

/// What to try next, if only the place of a delay is known.
pub(in crate::report) fn untried_fields(of: &Explanation, pid: Option<u32>) -> Option<String> {
    const MOST_NAMED: usize = 8;
    let named = of.untried_fields.chunks(MOST_NAMED).next()?.join(",");
    let all = if of.untried_fields.len() > MOST_NAMED { ", or * for all" } else { "" };
    let how = match pid {
        // A field that is named gets formatted, which would run untried code in a live process.
        Some(pid) => format!("run tracing-latency set --pid {pid} --for 10m --fields '*'"),
        None => format!("set TRACING_LATENCY_FIELDS={named}{all}"),
    };
    let caution = if pid.is_some() { "it shows any secrets too" } else { "leave out secrets" };
    Some(format!("to see whether a value marks the slow calls, {how} ({caution})"))
}

struct Words<'a> {
    titles: &'a Titles<'a>,
    root: &'a str,
    /// Whether the usual figures are those of the stretch before.
    against_before: bool,
}

impl Words<'_> {
    fn usual(&self, figure: &str) -> String {
        if self.against_before { format!("{figure} before") } else { format!("a usual {figure}") }
    }

    fn against(&self, place: &Place) -> String {
        let usual = match place.usual_ns {
            0 if self.against_before => "next to none before".into(),
            0 => "next to none in usual calls".into(),
            usual => self.usual(&time(usual)),
        };
        format!("{}, against {usual}", time(place.slow_ns))
    }

    fn path(&self, place: &Place) -> String {
        let spans = place.under.iter().flatten().chain([&place.span]);
        Vec::from_iter(spans.map(|span| title(self.titles, span))).join(" > ")
    }

    fn child(&self, place: &Place) -> String {
        match place.under {
            Some(_) => format!("in {}: {}", self.path(place), self.against(place)),
            None => format!("in its own time: {}", self.against(place)),
        }
    }

    fn waiting(&self, place: &Place) -> String {
        let within = place.under.as_ref().map(|_| format!(" in {}", self.path(place)));
        format!(
            "waiting{}, outside any child. If it awaits something, put a span on that",
            within.unwrap_or_default()
        )
    }

    fn blocked(&self, place: &Place, stalls: Option<&Stalls>, uses_a_gpu: bool) -> String {
        let on =
            format!("{}a lock, blocking I/O or a sleep", if uses_a_gpu { "the GPU, " } else { "" });
        match stalls {
            None => format!("blocked in {}, on {on}: {}", self.path(place), self.against(place)),
            Some(stalls) => format!(
                "blocked in {}, or queued behind calls that were. That stalled the runtime {}. Look there for {on}",
                self.path(place),
                how_often(stalls)
            ),
        }
    }

    fn executor(&self, stalls: &Stalls) -> String {
        let (workers, were) = match (stalls.workers, stalls.all_held) {
            (1, _) => ("its thread".to_owned(), "was"),
            (_, false) => ("a worker".to_owned(), "was"),
            (2, _) => ("both workers".to_owned(), "were"),
            (count, _) => (format!("all {count} workers"), "were"),
        };
        let (doing, advice) = match &stalls.holder {
            Some((span, doing)) => {
                let verb = match doing {
                    Doing::Computing => "computing",
                    Doing::Blocked => "blocked",
                    Doing::Unknown => "held",
                };
                let part = (stalls.holder_part < 0.75)
                    .then(|| format!(" in {} of that time", share(stalls.holder_part)));
                (
                    format!("{verb} in {}{}", title(self.titles, span), part.unwrap_or_default()),
                    "Move that to spawn_blocking",
                )
            }
            None => (
                "busy, and in no one span".to_owned(),
                "Look for a task without a span that blocks or computes, or for too much work",
            ),
        };
        let others = if stalls.all_held { "" } else { " while the others slept" };
        let stalled = format!(
            "while the runtime was stalled: {workers} {were} {doing}{others}, {}. {advice}",
            how_often(stalls)
        );
        match stalls.victims {
            Victims::Slowest => format!("waiting {stalled}"),
            Victims::Others => format!("calls of {} were held up {stalled}", self.root),
            Victims::Usual(part) => {
                format!(
                    "even usual calls of {} spend {} of their time waiting {stalled}",
                    self.root,
                    share(part)
                )
            }
        }
    }

    fn device(&self, it: &DeviceTime) -> String {
        let waiting = format!(
            "waiting for gpu {}, most of it for {}",
            it.device,
            title(self.titles, &it.span)
        );
        match it.usual_ns {
            Some(usual) => {
                format!("{waiting}: {}, against {}", time(it.ns), self.usual(&time(usual)))
            }
            None => format!(
                "usual calls of {} spend {} of their time ({}) {waiting}",
                self.root,
                share(it.share),
                time(it.ns)
            ),
        }
    }

    fn overlap(&self, overlap: &Overlap) -> String {
        let (span, usual) = (title(self.titles, &overlap.span), percent(overlap.other_times, 0));
        let against = format!("against {usual} of equally long stretches at other times");
        match overlap.held_a_thread {
            false => format!("ran while {span} was open, {against}. See what they share with it"),
            true => format!(
                "waited while {span} kept a thread to itself, {against}. It may hold a runtime's worker"
            ),
        }
    }

    fn cancelled(&self, cancelled: &Cancelled) -> String {
        let place = cancelled.place.as_ref().map(|(span, part)| (title(self.titles, span), *part));
        let place =
            place.filter(|(span, _)| span != self.root).map(|(span, part)| match cancelled.count {
                1 => format!("; it was waiting in {span}"),
                _ => format!("; {} of those were waiting in {span}", all_or(part)),
            });
        format!(
            "{} of {} ({}) {} cancelled, typically after {}{}",
            counted(cancelled.count, "call"),
            title(self.titles, &cancelled.span),
            percent(cancelled.count as f64 / cancelled.calls.max(1) as f64, 1),
            if cancelled.count == 1 { "was" } else { "were" },
            time(cancelled.median_ns),
            place.unwrap_or_default(),
        )
    }
}

fn title(titles: &Titles<'_>, (target, name): &SpanName) -> String {
    titles.get((target, name))
}

fn has_value(field: &Field) -> String {
    let usual = match field.usual {
        0.0 => {
            format!("none of {} usual calls that were sampled", grouped(field.usual_examples, ','))
        }
        part => format!("about {} of usual calls", percent(part, 0)),
    };
    let or_more = if field.or_more { " or more" } else { "" };
    format!("have {}={}{or_more}, against {usual}", field.name, field.value)
}

fn risen(Rise { before, .. }: &Rise) -> String {
    let [now, then] = [before.p50.now_ns, before.p50.then_ns].map(time);
    format!("take {now}, up from {then} in the {} before", length(before.elapsed_ns))
}

fn how_often(stalls: &Stalls) -> String {
    match stalls.count {
        1 => format!("for {}", time(stalls.longest_ns)),
        count => format!("{count} times or more, for up to {}", time(stalls.longest_ns)),
    }
}

/// An estimate, so it is simply rounded.
fn share(fraction: f64) -> String {
    format!("{:.0}%", 100.0 * fraction)
}

fn all_or(fraction: f64) -> String {
    if fraction == 1.0 { "all".to_owned() } else { percent(fraction, 0) }
}

/// A mean number of calls.
fn count(mean: f64) -> String {
    match mean >= 9.95 || (mean - mean.round()).abs() < 0.05 {
        true => grouped(mean.round() as u64, ','),
        false => format!("{mean:.1}"),
    }
}
