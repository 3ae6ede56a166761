//! These tests also leave the pages that `.ci/browser` opens in Chromium.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tracing_latency::{Format, Work};

use crate::rig::{Rig, SIZES, assert_near, cpu_ns, gpu_ns, report};

/// The data of each plot on the page.
fn plots(name: &str, rig: &Rig) -> Vec<Value> {
    let page = report(&rig.snapshot(), Format::Html);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name).with_extension("html"), &page).unwrap();
    let attributes = page.split("data-plot=\"").skip(1).map(|rest| rest.split_once('"').unwrap().0);
    attributes.map(|json| serde_json::from_str(&json.replace("&quot;", "\"")).unwrap()).collect()
}

fn titles(plots: &[Value]) -> Vec<&str> {
    plots.iter().map(|plot| plot["title"].as_str().unwrap()).collect()
}

#[test]
fn the_lines_cross_at_the_crossover_and_each_backend_has_its_own_roof() {
    let rig = Rig::with_peak("100GFLOP/s, 10GB/s, gpu: 2TFLOP/s, 100GB/s");
    for n in SIZES.repeat(10) {
        let work = Work::new().elements(n).bytes(12 * n).flops(2 * n);
        rig.call("saxpy", cpu_ns(n as f64) as u64, work);
        rig.call("saxpy", gpu_ns(n as f64) as u64, work.backend("gpu"));
    }
    rig.call("<img src=x>", 2_000_000, Work::new().bytes(1_000_000).flops(50_000_000));

    let plots = plots("work", &rig);
    assert_eq!(titles(&plots), ["saxpy", "Roofline of cpu", "Roofline of gpu"]);
    assert_near(plots[0]["rules"][0][0].as_f64().unwrap(), 26_667.0, 0.001);
    for (trace, ns) in
        plots[0]["traces"].as_array().unwrap().iter().zip([cpu_ns, cpu_ns, gpu_ns, gpu_ns])
    {
        let points: Vec<[f64; 2]> = serde_json::from_value(trace["points"].clone()).unwrap();
        assert!(points.len() >= SIZES.len());
        points.into_iter().for_each(|[size, time]| assert_near(time, ns(size), 0.001));
    }
    let ridge =
        |plot: &Value| plot["traces"].as_array().unwrap().last().unwrap()["points"][1].clone();
    assert_eq!([ridge(&plots[1]), ridge(&plots[2])], [json!([10.0, 1e11]), json!([20.0, 2e12])]);
    assert_eq!(plots[1]["traces"][1]["points"], json!([[50.0, 25e9]]));
}

#[test]
fn nothing_is_drawn_that_is_not_known() {
    let rig = Rig::new();
    rig.sweep("cpu", &[0, 100], 1, cpu_ns);
    rig.sweep("gpu", &[100], 1, gpu_ns);
    for name in 0..8 {
        rig.call(&format!("kernel_{name}"), 1000, Work::new().bytes(100).flops(100 << name));
    }
    let plots = plots("work-sparse", &rig);
    assert_eq!(titles(&plots), ["saxpy", "Roofline of cpu (no peak is known)"]);
    assert_eq!(plots[0]["rules"], json!([]));
    let traces = || plots.iter().flat_map(|plot| plot["traces"].as_array().unwrap());
    assert!(traces().all(|trace| trace["kind"] != "line"));
    let others = traces().next_back().unwrap();
    assert_eq!(
        (&others["name"], others["points"].as_array().unwrap().len()),
        (&json!("others"), 2)
    );
}

#[test]
fn a_roofline_starts_at_its_worst_dot() {
    for (page, rig) in [("worst", Rig::with_peak("100GFLOP/s, 10GB/s")), ("slowest", Rig::new())] {
        for (name, ns, flops) in [("a", 200_000, 1), ("b", 90_000_000, 5), ("c", 600_000, 50)] {
            rig.call(name, ns, Work::new().bytes(1_000_000).flops(flops * 1_000_000));
        }
        let plots = plots(&format!("work-{page}"), &rig);
        assert!(plots[0]["first"].as_str().unwrap().starts_with("b, "), "{}", plots[0]);
    }
}
