//! The causes of a diff, in words.

use crate::analysis::diff::{Cause, Comparison, Diff, Fault};
use crate::number::{counted, grouped, percent};
use crate::report::text;

/// For the span's row.
pub(super) fn in_brief(span: &Comparison) -> Option<String> {
    let Cause { culprit, share, .. } = span.cause.as_ref()?;
    let share = if *share < 0.9 { format!(" ({})", percent(*share, 0)) } else { String::new() };
    Some(match culprit {
        Some((name, Fault::Slower)) if *name == span.name => format!("its own time{share}"),
        Some((name, Fault::Slower)) => format!("{name}{share}"),
        Some((name, Fault::FewerThreads(_))) => format!("fewer threads in {name}"),
        Some((name, Fault::MoreCalls(_, [0.0, _]))) => format!("{name} is new{share}"),
        Some((name, Fault::MoreCalls(..))) => format!("more calls of {name}{share}"),
        None => "many spans".into(),
    })
}

/// For the verdict. `None` if one span fails, and by itself.
pub(super) fn of_the_worst(diff: &Diff) -> Option<String> {
    let mut failing = diff.spans.iter().filter(|span| span.fails());
    let worst = failing.next()?;
    let culprit @ (name, fault) = worst.cause.as_ref()?.culprit.as_ref()?;
    let is_explained = |it: &&Comparison| {
        it.cause.iter().flat_map(|cause| &cause.culprit).any(|it| it.0 == culprit.0)
    };
    let explained =
        failing.clone().chain([worst]).filter(is_explained).filter(|it| it.name != *name).count()
            as u64;
    let what = match fault {
        Fault::FewerThreads([before, after]) => {
            format!("{after:.1} of its tasks run at once, where {before:.1} did")
        }
        Fault::MoreCalls(parent, [0.0, _]) => format!("it is new in {parent}"),
        Fault::MoreCalls(parent, [before, after]) => {
            format!("{} → {} calls for each {parent}", calls(*before), calls(*after))
        }
        Fault::Slower if *name == worst.name && failing.next().is_none() => return None,
        Fault::Slower => "its own time".into(),
    };
    let others =
        (explained > 0).then(|| format!(", which explains {}", counted(explained, "other span")));
    let labels = worst
        .labels
        .iter()
        .filter(|it| !it.is_empty())
        .map(|it| format!(" {{{}}}", text::labels(it)));
    let name = String::from_iter([name.clone()].into_iter().chain(labels));
    Some(format!("the cause is {name}: {what}{}", others.unwrap_or_default()))
}

/// A mean number of calls.
pub(super) fn calls(mean: f64) -> String {
    match mean {
        ..999.5 => format!("{mean:.0$}", if mean < 0.1 { 4 } else { 2 })
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
        _ => grouped(mean.round() as u64, ','),
    }
}
