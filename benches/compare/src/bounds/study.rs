//! What a study of bounds is made of.

use serde_json::Value;

pub struct Study {
    pub name: &'static str,
    pub about: &'static str,
    /// What a size's two numbers count.
    pub size_means: &'static str,
    /// The usual one comes first.
    pub sizes: &'static [Size],
    /// Runs in a fresh process, for a variant and a size's two numbers. It prints one JSON object.
    pub measure: fn(&str, u64, u64),
    /// Has each variant that it needs measured, and makes the table's rows of the answers.
    pub rows: fn(Measure, &Size) -> Result<Rows, String>,
}

pub struct Size {
    /// Routes, series, threads or tasks.
    pub things: u64,
    /// How often each is used.
    pub calls: u64,
}

impl Size {
    pub const fn new(things: u64, calls: u64) -> Self {
        Self { things, calls }
    }
}

/// Runs a variant in a fresh process.
pub type Measure<'a> = &'a dyn Fn(&str) -> Result<Answer, String>;
/// Each is a label and a figure with its unit.
pub type Rows = Vec<(String, String)>;

pub fn row(label: impl Into<String>, figure: String) -> (String, String) {
    (label.into(), figure)
}

/// The object that a measuring process printed.
pub struct Answer(pub Value);

impl Answer {
    pub fn number(&self, key: &str) -> f64 {
        self.0[key].as_f64().unwrap_or_else(|| panic!("no number {key} in {}", self.0))
    }

    pub fn text(&self, key: &str) -> String {
        self.0[key].as_str().unwrap_or_else(|| panic!("no text {key} in {}", self.0)).to_owned()
    }

    pub fn mib(&self, key: &str) -> String {
        format!("{:.0} MiB", self.number(key))
    }
}
