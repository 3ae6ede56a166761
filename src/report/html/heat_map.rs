//! Latency over time: for each root, a cell for each step of the history and band of wall time.

use std::ops::Range;

use maud::{Markup, html};

use crate::Snapshot;
use crate::histogram::Geometry;
use crate::number::{clock, counted, time};
use crate::report::text;
use crate::report::titles::Titles;
use crate::snapshot::{Course, Past};

const MOST_MAPS: usize = 6;
/// The edges of the plot, in a picture of 720 by 220.
const X: Range<f64> = 52.0..712.0;
const Y: Range<f64> = 8.0..196.0;

/// `None` if the snapshot knows nothing of its past.
pub(super) fn chapter(snapshot: &Snapshot) -> Option<Markup> {
    let titles = Titles::new(snapshot);
    let maps = snapshot.past.courses.iter().filter_map(|course| {
        let title = titles.get(snapshot.names[snapshot.paths[course.path].name].key());
        map(snapshot, course, &text::plain(&title))
    });
    let maps = Vec::from_iter(maps.take(MOST_MAPS));
    (!maps.is_empty()).then(|| html! {
        .charts.wide { @for map in maps { (map) } }
        p.small {
            "Each cell has the calls that ended then and took that long. A stronger colour is more \
             calls a second, and the line is p99. Times of day are UTC."
        }
    })
}

fn map(snapshot: &Snapshot, course: &Course, title: &str) -> Option<Markup> {
    let past = &snapshot.past;
    let bands = || course.points.iter().flat_map(|point| &point.bands).map(|&(band, _)| band);
    let (lowest, highest) = (bands().min()?, bands().max()?);
    let (start, end) = (*past.times_unix_us.first()?, *past.times_unix_us.last()?);
    let along = |axis: &Range<f64>, part: f64| {
        ((axis.start + part * (axis.end - axis.start)) * 10.0).round() / 10.0
    };
    let x = |us: u64| {
        along(&X, us.saturating_sub(start) as f64 / end.saturating_sub(start).max(1) as f64)
    };
    let rows = f64::from(highest - lowest + 1);
    let y = |band: f64| along(&Y, 1.0 - (band - f64::from(lowest)) / rows);

    let cells = Vec::from_iter(cells(past, course));
    let (least, most) =
        cells.iter().fold((f64::MAX, 0f64), |(a, b), it| (a.min(it.rate), b.max(it.rate)));
    let strength = |rate: f64| 0.25 + 0.75 * (rate / least).ln() / (most / least).ln().max(1e-9);
    let p99s = past.steps().zip(&course.points).filter(|(_, point)| point.calls > 0).map(
        |(step, point)| {
            let level = y(f64::from(Geometry::COURSE.index(point.p99_ns)) + 0.5);
            format!("M{} {level}H{}", x(step.start), x(step.end))
        },
    );
    Some(html! {
        figure.card {
            figcaption { b { (title) } }
            svg viewBox="0 0 720 220" role="img" aria-label={ "Wall time of " (title) " over time" } {
                @for band in (lowest..=highest).step_by((rows / 6.0).ceil() as usize) {
                    path.grid d={ "M" (X.start) " " (y(band.into())) "H" (X.end) } {}
                    text.end x=(X.start - 6.0) y=(y(band.into()) + 3.0) { (time(Geometry::COURSE.bounds(band).0)) }
                }
                @for Cell { step, band, calls, rate } in &cells {
                    @let (top, bottom) = (y(f64::from(*band) + 1.0), y(f64::from(*band)));
                    @let (low, high) = Geometry::COURSE.bounds(*band);
                    rect.heat x=(x(step.start)) y=(top)
                        width=(format!("{:.1}", (x(step.end) - x(step.start)).max(0.2)))
                        height=(format!("{:.1}", bottom - top)) opacity=(format!("{:.2}", strength(*rate))) {
                        title { (counted(*calls, "call")) " of " (time(low)) " to " (time(high)) ", by " (clock(step.end)) }
                    }
                }
                path.trace.colour-1 d=(String::from_iter(p99s)) {}
                @if (start + 1..end).contains(&snapshot.start_unix_us) && past.before.is_some() {
                    path.rule d={ "M" (x(snapshot.start_unix_us)) " " (Y.start) "V" (Y.end) } {}
                }
                @for quarter in 0..=4 {
                    @let at = start + end.saturating_sub(start) / 4 * quarter;
                    text.start[quarter == 0].end[quarter == 4] x=(x(at)) y=(Y.end + 16.0) { (clock(at)) }
                }
            }
        }
    })
}

struct Cell {
    step: Range<u64>,
    band: u32,
    calls: u64,
    /// Steps differ in length, so the colour goes by this.
    rate: f64,
}

fn cells<'a>(past: &'a Past, course: &'a Course) -> impl Iterator<Item = Cell> + 'a {
    past.steps().zip(&course.points).flat_map(|(step, point)| {
        // The step that a request cut short would be all noise.
        let seconds = ((step.end - step.start) as f64 / 1e6).max(0.5);
        let bands = point.bands.iter().filter(|&&(_, calls)| calls > 0);
        bands.map(move |&(band, calls)| Cell {
            step: step.clone(),
            band,
            calls,
            rate: calls as f64 / seconds,
        })
    })
}
