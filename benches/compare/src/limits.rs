use std::collections::HashMap;

use crate::rounds::Cost;

/// A case, the case that it is compared with, and the most that their ratio should be.
const RATIOS: &[(&str, &str, Option<f64>)] = &[
    ("init", "registry", Some(0.85)),
    ("init", "fastrace", Some(1.0)),
    ("layer", "registry", Some(1.4)),
    ("registry-reads", "registry", None),
    ("layer", "tracing-timing", Some(0.25)),
    ("scope", "hotpath", Some(0.8)),
    ("timer", "classic", Some(0.65)),
    ("timer", "counter", Some(1.7)),
    ("init-x2", "init", Some(1.15)),
    ("layer-x2", "layer", Some(1.15)),
    ("scope-x2", "scope", Some(1.15)),
    ("timer-x2", "timer", Some(1.15)),
    ("registry-x2", "registry", None),
    ("init-off", "empty", Some(2.5)),
    ("layer-off", "empty", Some(2.5)),
    ("scope-off", "empty", Some(2.5)),
    ("timer-off", "empty", Some(2.5)),
    ("init-1000", "init-1", Some(1.5)),
    ("layer-1000", "layer-1", Some(1.5)),
    ("registry-1000", "registry-1", None),
    ("init-long", "long", None),
    ("layer-long", "long", None),
    ("registry-long", "long", None),
    ("layer-tree", "registry-tree", Some(1.6)),
    ("init-tree", "registry-tree", None),
    ("layer-label", "layer", Some(1.5)),
    ("init-label", "init", Some(1.5)),
    ("init-work", "init", Some(1.5)),
    ("layer-work", "layer", Some(1.5)),
    ("init-backend", "init", Some(1.5)),
    ("init-late", "init", Some(1.5)),
    ("init-work-x2", "init-work", Some(1.15)),
    ("scope-work", "scope", None),
    ("timer-work", "timer", None),
    ("use-gpu", "empty", None),
    ("layer-async", "registry-async", None),
    ("init-async", "registry-async", None),
    ("init-otlp", "init", Some(1.05)),
    ("layer-otlp", "layer", Some(1.05)),
    ("layer-otlp-hung", "layer", Some(1.05)),
    ("init", "metrics", None),
    ("init", "tracing-opentelemetry", None),
];

/// Prints the ratios whose two cases were both measured.
pub fn print(costs: &HashMap<&str, Cost>) {
    println!("\n| ratio | measured | fastest | limit | |\n|---|--:|--:|--:|---|");
    for &(case, base, limit) in RATIOS {
        let Some((a, b)) = costs.get(case).zip(costs.get(base)) else { continue };
        let (ratio, fastest) = (a.median / b.median, a.fastest / b.fastest);
        let verdict = limit.map_or("", |limit| if ratio <= limit { "met" } else { "missed" });
        let limit = limit.map(|limit| limit.to_string()).unwrap_or_default();
        println!("| {case} / {base} | {ratio:.2} | {fastest:.2} | {limit} | {verdict} |");
    }
}
