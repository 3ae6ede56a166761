//! Two matrix products and a vector sum at several sizes, judged against this machine's peak.
//!
//! ```sh
//! cargo run --release --features cli -- peak --output peak.json
//! TRACING_LATENCY=1 TRACING_LATENCY_PEAK=peak.json TRACING_LATENCY_OUTPUT=stderr,kernels.md \
//!     cargo run --release --example kernels
//! ```
//!
//! The peak is that of the CPU's widest vectors. To let the products use them too, build with
//! `RUSTFLAGS="-C target-cpu=native"`.

use std::hint::black_box;

use tracing::instrument;

/// The part of the product that `blocked_product` keeps in registers.
const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// How many rows of `b` it takes at a time, so that its strip of them stays in the first cache.
const DEPTH: usize = 256;

/// Walks down a column of `b` for each result, with one chain of additions.
#[instrument(skip_all, fields(work.elements = n * n, work.bytes = 12 * n * n, work.flops = 2 * n * n * n))]
fn naive_product(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    for (i, row) in c.chunks_mut(n).enumerate() {
        for (j, result) in row.iter_mut().enumerate() {
            *result = (0..n).map(|k| a[i * n + k] * b[k * n + j]).sum();
        }
    }
}

/// The same work: each matrix has to be moved once, whatever a poor order of loops adds to that.
#[instrument(skip_all, fields(work.elements = n * n, work.bytes = 12 * n * n, work.flops = 2 * n * n * n))]
fn blocked_product(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    c.fill(0.0);
    let mut strip = [[0.0; COLUMNS]; DEPTH];
    for k in (0..n).step_by(DEPTH) {
        let strip = &mut strip[..DEPTH.min(n - k)];
        for j in (0..n).step_by(COLUMNS) {
            for (packed, row) in strip.iter_mut().zip(b[k * n..].chunks(n)) {
                packed.copy_from_slice(&row[j..j + COLUMNS]);
            }
            for i in (0..n).step_by(ROWS) {
                let rows = std::array::from_fn(|row| &a[(i + row) * n + k..][..strip.len()]);
                for (sums, row) in tile(rows, strip).iter().zip(c[i * n..].chunks_mut(n)) {
                    row[j..].iter_mut().zip(sums).for_each(|(result, sum)| *result += sum);
                }
            }
        }
    }
}

#[inline(never)]
fn tile(rows: [&[f32]; ROWS], strip: &[[f32; COLUMNS]]) -> [[f32; COLUMNS]; ROWS] {
    let mut tile = [[0.0; COLUMNS]; ROWS];
    for (k, columns) in strip.iter().enumerate() {
        for (sums, row) in tile.iter_mut().zip(rows) {
            *sums = std::array::from_fn(|column| sums[column] + row[k] * columns[column]);
        }
    }
    tile
}

/// One addition for every four bytes, so memory sets its pace once the vector outgrows the caches.
#[instrument(skip_all, fields(work.elements = x.len(), work.bytes = 4 * x.len(), work.flops = x.len()))]
fn vector_sum(x: &[f32]) -> f32 {
    let (chunks, rest) = x.as_chunks::<32>();
    let add = |sums: [f32; 32], chunk: &[f32; 32]| std::array::from_fn(|at| sums[at] + chunk[at]);
    chunks.iter().fold([0.0; 32], add).iter().chain(rest).sum()
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(count: usize, period: usize) -> Vec<f32> {
    (0..count).map(|at| (at % period) as f32).collect()
}

fn main() {
    tracing_latency::init();
    // An unoptimised build says nothing about the machine, so it only shows the idea.
    let sizes = if cfg!(debug_assertions) { 1 } else { 4 };

    for n in [64, 128, 256, 512].into_iter().take(sizes) {
        let (a, b) = (numbers(n * n, 7), numbers(n * n, 5));
        let (mut naive, mut blocked) = (vec![0.0; n * n], vec![0.0; n * n]);
        for _ in 0..12 {
            naive_product(&a, &b, &mut naive, n);
            blocked_product(&a, &b, &mut blocked, n);
        }
        assert_eq!(naive, blocked);
    }
    for n in [1 << 16, 1 << 22, 1 << 25, 1 << 26].into_iter().take(sizes) {
        let x = numbers(n, 2);
        for _ in 0..12 {
            black_box(vector_sum(black_box(&x)));
        }
    }
}
