use tracing_latency::{Peak, Roof};

use crate::rig::{assert_has, measured_peak};

fn parse(text: &str) -> Result<Peak, String> {
    text.parse().map_err(|error: tracing_latency::Error| error.to_string())
}

#[test]
fn figures_are_read_as_people_type_them() {
    let forms = [
        "1.5TFLOP/s,20GB/s",
        " 20 gb/s ; 1500 GFLOPS, ",
        "1.5e12,2e10",
        "1.5T, 20G",
        "flops=1.5e12,bytes=20_000_000_000",
        "gflops: 1500, bandwidth = 20 GB/s",
    ];
    for text in forms {
        assert_eq!(parse(text), Ok(Peak::new(Roof::new(1.5e12, 20e9))), "{text}");
    }
    assert_eq!(parse("2GiB/s"), Ok(Peak::new(Roof::new(0.0, 2147483648.0))));
    let named = Peak::default()
        .backend("cuda:1", Roof::new(1e12, 9e11))
        .backend("h2d", Roof::new(0.0, 25e9));
    assert_eq!(parse("CUDA:1: 1TFLOP/s, 900GB/s, h2d:25GB/s"), Ok(named));
}

#[test]
fn anything_doubtful_is_refused_with_the_valid_forms() {
    let doubtful = [
        "",
        "fast",
        "1e12",
        "100,20",
        "1,500GB/s",
        "-1GB/s",
        "0GB/s",
        "NaN,inf",
        "1e40,1e9",
        "1GB/s,2GB/s",
        "10Gbit/s",
        "flops=20GB/s",
        "gpu:",
        ":1GB/s",
        "1e9,1e9,1e9",
    ];
    for text in doubtful {
        let error = parse(text).expect_err(text);
        assert_has(&error, "TRACING_LATENCY_PEAK");
        assert_has(&error, "such as 100GFLOP/s,20GB/s");
    }
}

#[test]
fn a_saved_file_is_read_alone_or_with_figures_for_a_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("peak.json").to_str().unwrap().to_owned();
    let measured = measured_peak(Roof::new(50.123456789e9, 12e9), Roof::new(400e9, 40e9), 8);
    let json = serde_json::to_string_pretty(&measured).unwrap();
    std::fs::write(&path, format!("\u{feff}{}\r\n", json.replace('\n', "\r\n"))).unwrap();
    assert_eq!(parse(&path), Ok(measured.clone()));
    assert_eq!(
        parse(&format!("{path}, gpu:1TB/s")),
        Ok(measured.backend("gpu", Roof::new(0.0, 1e12)))
    );

    let bad = [
        (&json[..20], "EOF"),
        ("{}", "it holds no peak"),
        (r#"{"one_core": {"flops_per_second": -1}}"#, "a peak must be above zero"),
        (&" ".repeat(1 << 20), "64 KiB or more"),
    ];
    for (content, cause) in bad {
        std::fs::write(&path, content).unwrap();
        assert_has(&parse(&path).unwrap_err(), cause);
    }
    std::fs::remove_file(&path).unwrap();
    assert_has(&parse(&path).unwrap_err(), "cannot use the file");
}
