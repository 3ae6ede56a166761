//! A saved snapshot opens in every later release, with the same numbers.

use std::time::Duration;

use tracing_latency::Loss;

use crate::scene::{assert_has, fixture, words};

#[test]
fn with_its_samples_and_outcomes() {
    let snapshot = fixture();
    assert_eq!(snapshot.elapsed(), Duration::from_millis(1615));
    assert_eq!(snapshot.losses().iter().collect::<Vec<_>>(), [(Loss::ClockFault, 1)]);

    let lookup = snapshot.get("db_lookup").unwrap();
    assert_eq!((lookup.started(), lookup.completed(), lookup.failed().count()), (200, 200, 2));
    assert_eq!(lookup.wall().sum(), Duration::from_millis(200 * 2 + 2 * 40));
    assert_eq!(lookup.busy().max(), Some(Duration::from_micros(90)));
    assert_eq!(lookup.entry().count(), 400);
    assert_eq!(lookup.recent_median(), Some(Duration::from_millis(2)));
    assert_eq!(lookup.slowest()[0].wall(), Duration::from_millis(42));

    let listener = snapshot.get("accept_loop").unwrap();
    assert_eq!((listener.in_flight(), listener.oldest_open()), (1, Some(snapshot.elapsed())));

    let infer = snapshot.get("infer").unwrap();
    let gpu: Vec<_> = infer.gpu().map(|(device, time)| (device, time.mean().unwrap())).collect();
    assert_eq!(gpu, [(0, Duration::from_micros(4800))]);
}

#[test]
fn with_its_tree_labels_and_tail() {
    let tree = fixture().tree();
    let request = tree.find(&["accept_loop", "handle_request"]).unwrap();
    let sets = request.label_sets().iter();
    let counts: Vec<_> =
        sets.map(|set| (set.labels().next().unwrap().1, set.wall().count())).collect();
    assert_eq!(counts, [("/search", 150), ("/cart", 50)]);
    assert_eq!(request.children()[0].self_time(), Duration::from_micros(200 * 310));
    assert_has(&words(&fixture()), "handle_request spend 100% of their extra 40ms in db_lookup");
}
