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

    /// Ends the interval, and gives these columns of each of its rows of wall time.
    pub fn flush<const N: usize>(&self, recorder: &Recorder, columns: [&str; N]) -> Vec<[u64; N]> {
        tracing::dispatcher::with_default(&self.0, || recorder.flush()).unwrap();
        let rows = self.1.try_iter().filter(|row| row.get("measure").is_some_and(|m| m == "wall"));
        rows.map(|row| columns.map(|column| row[column].parse().unwrap())).collect()
    }
}
