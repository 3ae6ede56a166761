//! The table of measures: each kind of duration that we keep a histogram of.
//!
//! Recording, the history, merging, subtraction, settings and exports all go by this table, so a
//! new measure is a row here and the field that the row names.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cell, Name};
use crate::Distribution;

/// All that the rest of the crate knows about a measure.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Definition {
    /// As settings, reports and the names of metrics spell it.
    pub(crate) name: &'static str,
    pub(super) home: Home,
    /// `None` unless it has rows in CSV and the log, and a metric of its own.
    pub(crate) export: Option<Exported>,
    /// If it has a row below its span in the latency table, the title of that row.
    pub(crate) row_title: Option<&'static str>,
    /// Whether the gate takes limits on it, such as `busy.p99=5%`.
    pub(crate) is_gated: bool,
}

/// Where a snapshot keeps the samples of a measure.
#[derive(Debug, Clone, Copy)]
pub(super) enum Home {
    /// In a field of the cell of each path and label set.
    Cell(HistogramField<Cell>),
    /// In each cell too, but with a histogram for each device.
    Devices,
    /// In a field of each name, whatever the path and the labels.
    Name(HistogramField<Name>),
    /// Nowhere. It is added up from other measures, and must not be recorded itself.
    Derived,
}

#[derive(Debug, Clone)]
pub(super) struct HistogramField<Owner> {
    pub(super) get: fn(&Owner) -> &Distribution,
    pub(super) get_mut: fn(&mut Owner) -> &mut Distribution,
}

impl<Owner: Clone> Copy for HistogramField<Owner> {}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Exported {
    pub(crate) prometheus_help: &'static str,
    #[cfg_attr(not(feature = "otlp"), expect(dead_code))]
    pub(crate) otlp_description: &'static str,
    /// Whether the table of Unified Runtime has a row for it.
    pub(crate) in_unified_runtime: bool,
}

macro_rules! field {
    ($field:ident) => {
        HistogramField { get: |owner| &owner.$field, get_mut: |owner| &mut owner.$field }
    };
}

/// Declares the enum, the list of its values and their definitions together, so none can lack a row.
macro_rules! measures {
    ($($measure:ident $definition:tt)*) => {
        /// What a sample is the duration of. The methods of [`Series`](super::Series) define each.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub(crate) enum Measure {
            $($measure),*
        }

        impl Measure {
            /// In the order of reports. A measure's index here is `measure as usize`.
            pub(crate) const ALL: &[Self] = &[$(Self::$measure),*];
            const DEFINITIONS: &[Definition] = &[$(Definition $definition),*];
        }
    };
}

measures! {
    Wall {
        name: "wall",
        home: Home::Derived,
        export: Some(Exported {
            prometheus_help: "Time from the creation of a span to its last exit, or of a scope or timer.",
            otlp_description: "Time from the start of a call to its end",
            in_unified_runtime: true,
        }),
        row_title: None,
        is_gated: true,
    }
    Succeeded {
        name: "succeeded",
        home: Home::Cell(field!(succeeded)),
        export: None,
        row_title: None,
        is_gated: false,
    }
    Failed {
        name: "failed",
        home: Home::Cell(field!(failed)),
        export: None,
        row_title: None,
        is_gated: false,
    }
    Cancelled {
        name: "cancelled",
        home: Home::Cell(field!(cancelled)),
        export: Some(Exported {
            prometheus_help: "Wall time of the calls that were dropped before they finished.",
            otlp_description: "Time from the start of a call to its cancellation",
            in_unified_runtime: true,
        }),
        row_title: None,
        is_gated: false,
    }
    Busy {
        name: "busy",
        home: Home::Cell(field!(busy)),
        export: Some(Exported {
            prometheus_help: "Time that a span was entered, added up over threads.",
            otlp_description: "Time that a span was entered",
            in_unified_runtime: false,
        }),
        row_title: None,
        is_gated: true,
    }
    Cpu {
        name: "cpu",
        home: Home::Cell(field!(cpu)),
        export: Some(Exported {
            prometheus_help: "CPU time of the threads inside a span or scope.",
            otlp_description: "CPU time of the threads inside a call",
            in_unified_runtime: false,
        }),
        row_title: Some("CPU time"),
        is_gated: true,
    }
    Scheduled {
        name: "scheduled",
        home: Home::Cell(field!(scheduled)),
        export: Some(Exported {
            prometheus_help: "Time that a future was ready to run and waited for a worker.",
            otlp_description: "Time that a future was ready and waited for a worker",
            in_unified_runtime: true,
        }),
        row_title: Some(SCHEDULED_TITLE),
        is_gated: true,
    }
    FirstByte {
        name: "first_byte",
        home: Home::Cell(field!(first_byte)),
        export: Some(Exported {
            prometheus_help: "Time from the arrival of a request to the first data of its event stream.",
            otlp_description: "Time from the arrival of a request to the first data of its event stream",
            in_unified_runtime: false,
        }),
        row_title: Some("time to first byte"),
        is_gated: true,
    }
    Entry {
        name: "entry",
        home: Home::Name(field!(entry)),
        export: Some(Exported {
            prometheus_help: "Time from one outermost enter to its exit: for a future, one poll.",
            otlp_description: "Time from one enter of a span to its exit",
            in_unified_runtime: false,
        }),
        row_title: None,
        is_gated: true,
    }
    LateClose {
        name: "late_close",
        home: Home::Name(field!(late_closes)),
        export: None,
        row_title: None,
        is_gated: false,
    }
    Gpu {
        name: "gpu",
        home: Home::Devices,
        export: Some(Exported {
            prometheus_help: "Time on a GPU.",
            otlp_description: "Time on a GPU",
            in_unified_runtime: true,
        }),
        row_title: None,
        is_gated: true,
    }
}

/// What people are shown in place of `scheduled`.
pub(crate) const SCHEDULED_TITLE: &str = "waiting for a worker";

impl Measure {
    /// The parts of [`Self::Wall`], by how the calls ended.
    pub(crate) const OUTCOMES: [Self; 3] = [Self::Succeeded, Self::Failed, Self::Cancelled];

    pub(crate) fn definition(self) -> &'static Definition {
        &Self::DEFINITIONS[self as usize]
    }

    pub(crate) fn exported() -> impl Iterator<Item = (Self, Exported)> {
        Self::ALL.iter().filter_map(|&measure| Some((measure, measure.definition().export?)))
    }

    pub(crate) fn is_kept_by_name(self) -> bool {
        matches!(self.definition().home, Home::Name(_))
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.definition().name)
    }
}

impl Cell {
    /// Its histograms, other than those of devices.
    pub(super) fn fields() -> impl Iterator<Item = HistogramField<Self>> {
        Measure::DEFINITIONS.iter().filter_map(|definition| match definition.home {
            Home::Cell(field) => Some(field),
            _ => None,
        })
    }

    /// The place for a measure's samples, if a cell has one. `device` counts only for a device's time.
    pub(crate) fn place_of(&mut self, measure: Measure, device: u32) -> Option<&mut Distribution> {
        match measure.definition().home {
            Home::Cell(field) => Some((field.get_mut)(self)),
            Home::Devices => Some(self.gpu.entry(device).or_default()),
            Home::Name(_) | Home::Derived => None,
        }
    }
}

impl Name {
    pub(super) fn histogram_fields() -> impl Iterator<Item = HistogramField<Self>> {
        Measure::DEFINITIONS.iter().filter_map(|definition| match definition.home {
            Home::Name(field) => Some(field),
            _ => None,
        })
    }

    /// The place for a measure's samples, if a name has one.
    pub(crate) fn place_of(&mut self, measure: Measure) -> Option<&mut Distribution> {
        match measure.definition().home {
            Home::Name(field) => Some((field.get_mut)(self)),
            _ => None,
        }
    }
}
