//! What to know first: the lines that a terminal gets under its table. Findings lead, and open to
//! show their evidence. The other lines link to their sections.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::page::anchor;
use super::{blocks, prose};
use crate::Summary;
use crate::number::{counted, percent};
use crate::report::document::{Block, Detail, Section};
use crate::report::sections::{Analyses, latency};
use crate::report::titles::Titles;
use crate::report::{Options, sections};
use crate::sorting::Sorting;

/// `in_full` are the sections that the page has, and so can be linked to.
pub(super) fn list(analyses: &Analyses<'_>, in_full: &[Section]) -> Markup {
    let Analyses { snapshot, options, .. } = *analyses;
    let (titles, summaries) = (prose::titles(snapshot), analyses.summaries());
    let mut found = Vec::new();
    found.extend(failures(summaries, &titles).map(|block| (block, Some("Outcomes"))));
    let mut busiest =
        busiest(summaries, &titles, options).map(|block| (block, Some("Flame graph")));
    let brief = sections::with_titles(analyses, Detail::Brief, titles);
    let last = brief.len().saturating_sub(1);
    for (index, Section { title, mut blocks }) in brief.into_iter().enumerate() {
        // What was lost stays the last word.
        found.extend(busiest.take_if(|_| index == last));
        if blocks.iter().any(|block| matches!(block, Block::Table(_))) {
            // This small print is about a table that only the terminal has.
            blocks.retain(|block| !matches!(block, Block::Footnote(_)));
            blocks.extend(latency::filtered_out(options).filter(|_| index == 0));
        }
        let link = in_full.iter().any(|section| section.title == title).then_some(title);
        found.extend(blocks.into_iter().map(|block| (block, link)));
    }
    found.order_by_key(|(block, _)| !matches!(block, Block::Finding(_)));
    html! {
        ul.findings {
            @for (block, link) in &found {
                @if let Block::Finding(claim) = block {
                    li.warning[claim.is_alarm].goes-on[claim.text.starts_with(' ')] {
                        details {
                            summary { (prose::markup(claim.text.trim_start())) }
                            (blocks::all(&claim.evidence))
                        }
                    }
                }
                @if let Block::Note(line) | Block::Warning(line) | Block::Footnote(line) = block {
                    // A terminal indents a line that goes on from the one before.
                    @let goes_on = line.starts_with(' ');
                    @let warning = matches!(block, Block::Warning(_));
                    @let faint = matches!(block, Block::Footnote(_));
                    li.warning[warning].faint[faint].goes-on[goes_on] {
                        (prose::markup(line.trim_start()))
                        @if let Some(title) = link.filter(|_| !goes_on) {
                            " " a href={ "#" (anchor(title)) } { (title) }
                        }
                    }
                }
            }
        }
    }
}

fn failures(summaries: &[Summary], titles: &Titles<'_>) -> Option<Block> {
    let failing: Vec<_> = summaries.iter().filter(|each| !each.failed().is_empty()).collect();
    let worst = failing.iter().min_by_key(|each| Reverse(each.failed().count()))?;
    let mut line = format!(
        "{} failed in {} of its calls ({})",
        titles.get(worst.details.key()),
        percent(worst.failed().count() as f64 / worst.completed() as f64, 2),
        counted(worst.failed().count(), "call"),
    );
    if let others @ 1.. = failing.len() as u64 - 1 {
        line += &format!("; {} had failures too", counted(others, "other name"));
    }
    Some(Block::Warning(line))
}

fn busiest(summaries: &[Summary], titles: &Titles<'_>, options: &Options) -> Option<Block> {
    let busy: Vec<_> = summaries.iter().filter(|each| each.self_ns > 0).collect();
    let most = busy.iter().min_by_key(|each| Reverse(each.self_ns)).filter(|_| busy.len() > 1)?;
    let all = busy.iter().map(|each| each.self_ns as f64).sum::<f64>() + options.hidden.self_ns;
    let among = if options.hidden.names > 0 { " of the names shown" } else { "" };
    Some(Block::Note(format!(
        "{} has the most self time{among}: {} of all busy time",
        titles.get(most.details.key()),
        percent(most.self_ns as f64 / all, 0),
    )))
}
