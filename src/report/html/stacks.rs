//! The stacks of the slowest calls, as a flame graph for each root. It needs no script.

use maud::{Markup, html};

use super::prose;
use crate::analysis::stacks::OwnCode;
use crate::number::{counted, time};
use crate::report::sections::Analyses;
use crate::report::text::plain;
use crate::snapshot::{Sampled, ThreadRole, short_site};
use crate::sorting::{Sorting, groups};

const MAX_GRAPHS: usize = 4;
/// Of a deeper stack, so many of the innermost functions are drawn.
const MAX_DEPTH: usize = 40;
/// A bar with less than this part of the width is left out.
const NARROWEST: f64 = 0.005;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bar {
    text: String,
    site: String,
    class: &'static str,
}

/// `None` if no slow call has a stack.
pub(super) fn chapter(analyses: &Analyses<'_>) -> Option<Markup> {
    let (snapshot, mut roots) = (analyses.snapshot, Vec::from_iter(&analyses.answer().main));
    roots.retain(|it| !it.slow_stacks.is_empty());
    let (own, titles) = (OwnCode::of(snapshot), prose::titles(snapshot));
    let bars = |sample: &Sampled| {
        let span = sample.within.as_ref().map(|span| prose::unmarked(&titles.of(span)));
        let text = match (sample.thread, span) {
            (ThreadRole::Own, Some(span)) => format!("in {span}"),
            (ThreadRole::Pool, Some(span)) => format!("the blocking pool, for {span}"),
            (_, Some(span)) => format!("stalled workers, in {span}"),
            (_, None) => "stalled workers, in no span".into(),
        };
        let mut all = vec![Bar { text, site: String::new(), class: "state" }];
        let entries = own.inner_entries(sample).into_iter().take(MAX_DEPTH).rev();
        all.extend(entries.map(|it| {
            let file =
                short_site(it.site.rsplit_once(':').map_or(it.site, |(file, _)| file)).into();
            Bar {
                text: it.name.into(),
                site: file,
                class: if it.is_own { "own" } else { "library" },
            }
        }));
        let state = if sample.doing.blocked { "blocked in" } else { "in" };
        let kernel = Some(&sample.doing.kernel).filter(|it| !it.is_empty());
        all.extend(kernel.map(|it| Bar {
            text: format!("{state} {it}"),
            site: String::new(),
            class: "state",
        }));
        (all, sample.ns as f64)
    };
    (!roots.is_empty()).then(|| html! {
        @for root in roots.iter().take(MAX_GRAPHS) {
            @let stacks = Vec::from_iter(root.slow_stacks.iter().map(bars));
            @let stacks = Vec::from_iter(stacks.iter().map(|(bars, ns)| (&bars[..], *ns)));
            @let whole_ns = stacks.iter().map(|(_, ns)| ns).sum();
            figure.stacks {
                figcaption { (prose::markup(&format!("The slowest 1% of {}", titles.of(root.span())))) }
                (level(stacks, whole_ns, whole_ns))
            }
        }
        p.small {
            "Width is the time that was sampled in a mean slow call. Callers are above what they call, \
             and the program's own functions are coloured. Stalled workers are those that kept \
             a slow call waiting, whichever call they ran."
            @if snapshot.stacks.dropped > 0 {
                " Since the start, " (counted(snapshot.stacks.dropped, "stack"))
                " could not be read to the end, against " (snapshot.stacks.taken) " that could."
            }
        }
    })
}

/// The first bar of each of these stacks, with all that lies below it.
fn level(stacks: Vec<(&[Bar], f64)>, parent_ns: f64, whole_ns: f64) -> Markup {
    let split = stacks
        .into_iter()
        .filter_map(|(bars, ns)| bars.split_first().map(|(bar, rest)| (bar, (rest, ns))));
    let with_time =
        |(bar, below): (_, Vec<(_, f64)>)| (bar, below.iter().map(|it| it.1).sum::<f64>(), below);
    let mut all = Vec::from_iter(groups(split).into_iter().map(with_time));
    all.retain(|&(_, ns, _)| ns > NARROWEST * whole_ns);
    all.order_by(|a, b| b.1.total_cmp(&a.1));
    html! {
        @if !all.is_empty() {
            ul {
                @for (bar, ns, below) in all {
                    @let title = format!("{}: {} {}", bar.text, time(ns as u64), bar.site);
                    li style={ "width:" (format!("{:.2}", 100.0 * ns / parent_ns)) "%" } {
                        div class=(bar.class) title=(plain(title.trim_end())) { (plain(&bar.text)) " " small { (time(ns as u64)) } }
                        (level(below, ns, whole_ns))
                    }
                }
            }
        }
    }
}
