//! One histogram in HdrHistogram's compressed V2 encoding.
//!
//! The `hdrhistogram` crate would fill, walk and deflate a dense array for each series, which takes
//! too long for thousands of them at exit. This costs only as much as the buckets in use.

use std::io;

use crate::Distribution;

const COOKIE: u32 = 0x1c84_9313;
const COMPRESSED_COOKIE: u32 = 0x1c84_9314;
/// The format's values are signed. Longer samples are counted here.
const LARGEST: u64 = i64::MAX as u64;

/// The top of the highest bucket, and the encoded histogram.
pub(super) fn encode(samples: &Distribution) -> io::Result<(u64, Vec<u8>)> {
    let geometry = samples.geometry();
    let mut buckets: Vec<(u32, u64)> = Vec::new();
    for bucket in samples.buckets() {
        let index = geometry.index(bucket.low.min(LARGEST));
        match buckets.last_mut() {
            Some((last, count)) if *last == index => *count = count.saturating_add(bucket.count),
            _ => buckets.push((index, bucket.count)),
        }
    }
    let (mut counts, mut next) = (Vec::new(), 0);
    for &(index, count) in &buckets {
        // A negative count stands for so many empty buckets.
        if index > next {
            push_count(&mut counts, -i64::from(index - next));
        }
        let too_many = |_| io::Error::other("a count is too large for an HdrHistogram log");
        push_count(&mut counts, count.try_into().map_err(too_many)?);
        next = index + 1;
    }
    let highest = samples.max_ns().unwrap_or_default().min(LARGEST);
    let plain = [
        &COOKIE.to_be_bytes()[..],
        &(counts.len() as u32).to_be_bytes(),
        // No offset to the indexes.
        &0u32.to_be_bytes(),
        &u32::from(geometry.digits()).to_be_bytes(),
        // The range of values, and their scale.
        &1u64.to_be_bytes(),
        &highest.max(2).to_be_bytes(),
        &1f64.to_be_bytes(),
        &counts,
    ];
    let zlib = stored_zlib(&plain.concat());
    let whole = [&COMPRESSED_COOKIE.to_be_bytes()[..], &(zlib.len() as u32).to_be_bytes(), &zlib];
    Ok((geometry.bounds(geometry.index(highest)).1, whole.concat()))
}

/// ZigZag, then LEB128 whose ninth byte has eight bits.
fn push_count(out: &mut Vec<u8>, count: i64) {
    let mut rest = ((count << 1) ^ (count >> 63)) as u64;
    for _ in 0..8 {
        if rest < 0x80 {
            break;
        }
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// A zlib stream of blocks that are not compressed. A compressor clears some 300 kB to start each
/// stream, even at level 0.
fn stored_zlib(bytes: &[u8]) -> Vec<u8> {
    let mut out = vec![0x78, 0x01];
    let mut blocks = bytes.chunks(u16::MAX.into()).peekable();
    while let Some(block) = blocks.next() {
        let length = block.len() as u16;
        out.push(blocks.peek().is_none().into());
        out.extend_from_slice(&length.to_le_bytes());
        out.extend_from_slice(&(!length).to_le_bytes());
        out.extend_from_slice(block);
    }
    out.extend_from_slice(&adler2::adler32_slice(bytes).to_be_bytes());
    out
}

#[cfg(test)]
mod tests {
    use hdrhistogram::Histogram;
    use hdrhistogram::serialization::Deserializer;

    use super::*;
    use crate::histogram::Geometry;

    #[track_caller]
    fn assert_reads_back(samples: &Distribution) {
        let ((highest, bytes), expected) = (encode(samples).unwrap(), samples.to_hdr());
        let read: Histogram<u64> = Deserializer::new().deserialize(&mut &bytes[..]).unwrap();
        assert!(read == expected, "{samples:?}");
        assert_eq!((highest, read.sigfig()), (expected.max(), expected.sigfig()));
    }

    #[test]
    fn hdrhistogram_reads_any_values_at_any_precision() {
        let cases: [&[u64]; 5] =
            [&[0], &[1, 2, 4], &[2047, 2048, 1 << 40], &[LARGEST], &[7, LARGEST, u64::MAX]];
        for geometry in (1..=3).filter_map(Geometry::with_digits) {
            for values in cases {
                let counts = values.iter().map(|&ns| (geometry.index(ns), 3));
                let extremes = (values[0], values[values.len() - 1]);
                assert_reads_back(&Distribution::new(geometry, counts, 0, extremes));
            }
        }
    }

    #[test]
    fn hdrhistogram_reads_counts_of_any_length_over_several_blocks() {
        let count = |index: u32| if index < 63 { 1u64 << index } else { 1 << 21 };
        let counts = (0..20_000).map(|index| (index, count(index)));
        let samples = Distribution::new(Geometry::default(), counts, 0, (0, u64::MAX));
        assert!(encode(&samples).unwrap().1.len() > 70_000);
        assert_reads_back(&samples);
    }
}
