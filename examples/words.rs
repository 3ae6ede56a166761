//! Counts the words of some generated documents. Run it with `TRACING_LATENCY=1`.

use std::collections::HashMap;

use tracing::instrument;

#[instrument(skip_all)]
fn index(number: usize) -> usize {
    let text = load(number);
    count(&tokenize(&text)).len()
}

/// Every hundredth document is forty times as long, which the report's last lines pick up.
#[instrument(skip_all)]
fn load(number: usize) -> String {
    let lines = if number % 100 == 99 { 800 } else { 20 };
    (0..lines).map(|line| format!("Line {line} of document {number} says Hello\n")).collect()
}

#[instrument(skip_all)]
fn tokenize(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_lowercase).collect()
}

#[instrument(skip_all)]
fn count(words: &[String]) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    words.iter().for_each(|word| *counts.entry(word.as_str()).or_default() += 1);
    counts
}

fn main() {
    tracing_latency::init();
    let entries: usize = (0..5000).map(index).sum();
    println!("{entries} index entries");
}
