//! Reads what an interval held, from the events of a recorder whose output is `log`.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::mpsc::{Receiver, Sender, channel};

use tracing::field::Field;
use tracing::{Dispatch, Event, Subscriber};
use tracing_latency::Recorder;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

type Row = HashMap<&'static str, String>;

struct Rows(Sender<Row>);

impl<S: Subscriber> Layer<S> for Rows {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut row = Row::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            row.insert(field.name(), format!("{value:?}"));
        });
        self.0.send(row).unwrap();
    }
}

pub struct IntervalLog(Dispatch, Receiver<Row>);

impl IntervalLog {
    pub fn new() -> Self {
        let (sender, rows) = channel();
        Self(tracing_subscriber::registry().with(Rows(sender)).into(), rows)
    }

    /// Ends the interval, and gives the fields of each of its events.
    pub fn events(&self, recorder: &Recorder) -> Vec<Row> {
        tracing::dispatcher::with_default(&self.0, || recorder.flush()).unwrap();
        self.1.try_iter().collect()
    }

    /// Ends the interval, and gives these columns of each of its rows of wall time.
    pub fn flush<const N: usize>(&self, recorder: &Recorder, columns: [&str; N]) -> Vec<[u64; N]> {
        let rows = self
            .events(recorder)
            .into_iter()
            .filter(|row| row.get("measure").is_some_and(|m| m == "wall"));
        rows.map(|row| columns.map(|column| row[column].parse().unwrap())).collect()
    }
}

#[test]
fn an_interval_has_its_own_findings() {
    let (clock, log) = (tracing_latency::ManualClock::new(), IntervalLog::new());
    let recorder = Recorder::builder().clock(clock.clone()).output("log").build().unwrap();
    let findings = ["query", "render", "nothing"].map(|slow| {
        for call in 0..1000 {
            tracing_latency::scope!(recorder, "request");
            let pass = |name| {
                let ms = if name == slow && call % 50 == 0 { 90 } else { 2 };
                clock.advance(std::time::Duration::from_millis(ms));
            };
            {
                tracing_latency::scope!(recorder, "query");
                pass("query");
            }
            tracing_latency::scope!(recorder, "render");
            pass("render");
        }
        let findings = log.events(&recorder).into_iter().filter(|row| row.contains_key("share"));
        let line = |row: Row| ["kind", "span", "subject", "share"].map(|it| &*row[it]).join(" ");
        String::from_iter(findings.map(line))
    });
    assert_eq!(findings, [r#"child "request" "query" 1.0"#, r#"child "request" "render" 1.0"#, ""]);
}
