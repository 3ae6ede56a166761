//! A report for people, as data. The terminal and Markdown only lay it out.
//!
//! Text in here is as the user wrote it: whatever lays it out escapes it.

use std::fmt;
use std::ops::Range;

use crate::Distribution;
use crate::histogram::rank;
use crate::number;

/// How much a report has room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// A terminal: one table, then a line or so for each finding, with no headings.
    Brief,
    /// A page: a heading and tables for each section.
    Full,
}

pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) blocks: Vec<Block>,
}

pub(super) enum Block {
    Table(Table),
    /// A sentence or a paragraph.
    Note(String),
    /// A note on something that is probably wrong.
    Warning(String),
    /// Small print: a key to a table, or what it leaves out.
    Footnote(String),
    Finding(Claim),
}

/// A reason for slow calls.
pub(super) struct Claim {
    /// If the findings are set in columns, what stands in the first: a share, or nothing.
    pub(super) share: Option<String>,
    pub(super) text: String,
    /// Whether it says more than where the time went.
    pub(super) is_alarm: bool,
    /// What backs it up, for a report that can fold this away.
    #[cfg(feature = "html")]
    pub(super) evidence: Vec<Block>,
}

pub(super) struct Table {
    /// One for the rows' names, then one for each value.
    pub(super) headings: Vec<String>,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    /// How far under the top level it is. A row belongs to the last one before it of less depth.
    pub(super) depth: usize,
    pub(super) name: String,
    /// One for each heading but the first.
    pub(super) values: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    Blank,
    Text(String),
    Count(u64),
    /// A number with its unit, already written out. It holds no text of the user's.
    Figure(String),
    /// A count that should be zero.
    Faults(u64),
    Nanos(u128),
    /// A percentile with too few samples behind it.
    RoughNanos(u64),
    /// A time of which our own cost may be a good part. It can be rough as well.
    ShortNanos {
        ns: u64,
        rough: bool,
    },
    /// A fraction, shown as a whole percentage.
    Share(f64),
    /// A fraction, shown as a percentage with two decimals.
    Rate(f64),
    /// Stretches of a call, as fractions of it. A `faint` one is not what the call waited for.
    Bar {
        stretches: Vec<Range<f64>>,
        faint: bool,
    },
}

/// How many characters a whole call's bar has.
const BAR_WIDTH: usize = 28;

impl Table {
    pub(super) fn new<S: ToString>(headings: impl IntoIterator<Item = S>, rows: Vec<Row>) -> Self {
        Self { headings: headings.into_iter().map(|heading| heading.to_string()).collect(), rows }
    }

    /// Whether the values at this index are words, which line up on the left.
    pub(super) fn is_text(&self, column: usize) -> bool {
        self.rows.iter().any(|row| matches!(row.values[column], Value::Text(_) | Value::Bar { .. }))
    }

    pub(super) fn drop_blank_columns(&mut self) {
        for column in (0..self.headings.len() - 1).rev() {
            if self.rows.iter().all(|row| row.values[column] == Value::Blank) {
                self.headings.remove(column + 1);
                self.rows.iter_mut().for_each(|row| _ = row.values.remove(column));
            }
        }
    }

    /// The key to the mark on rough percentiles, if this table has one.
    pub(super) fn key(&self) -> Option<Block> {
        let mut values = self.rows.iter().flat_map(|row| &row.values);
        let key = "~ too few samples for this percentile: it is the longest one";
        values
            .any(|value| matches!(value, Value::RoughNanos(_)))
            .then(|| Block::Footnote(key.into()))
    }

    /// For each row, the lines that draw the tree to its left: two characters for each level.
    pub(super) fn guides(&self) -> Vec<String> {
        // Backwards, so that we know at each level whether another row follows.
        let mut follows = Vec::new();
        let guides = self.rows.iter().rev().map(|row| {
            follows.resize(row.depth + 1, false);
            let piece = |level| match (level == row.depth, follows[level]) {
                (true, true) => "├ ",
                (true, false) => "└ ",
                (false, true) => "│ ",
                (false, false) => "  ",
            };
            let guide: String = (1..=row.depth).map(piece).collect();
            follows[row.depth] = true;
            guide
        });
        let mut guides: Vec<_> = guides.collect();
        guides.reverse();
        guides
    }
}

impl Row {
    /// A row at the top level.
    pub(super) fn new(name: String, values: Vec<Value>) -> Self {
        Self { depth: 0, name, values }
    }
}

impl Value {
    pub(super) fn time(ns: Option<u64>) -> Self {
        ns.map_or(Self::Blank, |ns| Self::Nanos(ns.into()))
    }

    /// A percentile. It is rough if no sample lies beyond it, and blank if there is none at all.
    pub(super) fn percentile(samples: &Distribution, percentile: f64) -> Self {
        let rough = percentile < 100.0 && rank(percentile, samples.count()) == samples.count();
        match samples.percentile_ns(percentile) {
            Some(ns) if rough => Self::RoughNanos(ns),
            ns => Self::time(ns),
        }
    }

    /// Marks a time that is below `limit_ns` as too short to trust.
    pub(super) fn trusted_from(self, limit_ns: u64) -> Self {
        match self {
            Self::Nanos(ns) if ns < limit_ns.into() => {
                Self::ShortNanos { ns: ns as u64, rough: false }
            }
            Self::RoughNanos(ns) if ns < limit_ns => Self::ShortNanos { ns, rough: true },
            trusted => trusted,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Blank => Ok(()),
            Self::Text(ref text) | Self::Figure(ref text) => f.write_str(text),
            Self::Count(count) | Self::Faults(count) => f.write_str(&number::grouped(count, ',')),
            Self::Nanos(ns) => f.write_str(&number::time(ns)),
            Self::RoughNanos(ns) => write!(f, "~{}", number::time(ns)),
            Self::ShortNanos { ns, .. } => {
                write!(f, "under {}", number::time(ns))
            }
            Self::Share(fraction) => f.write_str(&number::percent(fraction, 0)),
            Self::Rate(fraction) => f.write_str(&number::percent(fraction, 2)),
            Self::Bar { ref stretches, faint } => {
                let mut cells = [" "; BAR_WIDTH];
                for stretch in stretches {
                    let [from, to] = [stretch.start, stretch.end].map(|it| it * BAR_WIDTH as f64);
                    let first = (from.round() as usize).min(BAR_WIDTH - 1);
                    let cells =
                        &mut cells[first..(to.round() as usize).clamp(first + 1, BAR_WIDTH)];
                    match to - from < 0.5 {
                        true if cells[0] == " " => cells[0] = "▏",
                        true => {}
                        false => cells.fill(if faint { "░" } else { "█" }),
                    }
                }
                f.write_str(&cells.concat())
            }
        }
    }
}
