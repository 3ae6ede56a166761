use std::time::Duration;

use tracing_latency::{Recorder, Snapshot};

use crate::stage::{Stage, recorder, run_of, spread};

#[test]
fn merged_runs_report_as_one_run_of_all_their_samples() {
    let stage = Stage::new();
    let runs = [
        [("handle", 300, 1000), ("parse", 10, 7)],
        [("store", 5, 90_000), ("handle", 1, 3_000_000)],
        [("handle", 2000, 40), ("parse", 33, 8)],
    ];
    for (index, spans) in runs.iter().enumerate() {
        stage.save(&format!("runs/{index}.json"), &run_of(spans));
    }
    stage.write("runs/notes.txt", "not a snapshot");
    stage.save("one.json", &run_of(&runs.concat()));
    let expected = stage.run("report one.json -f csv").exits(0);

    stage.run("merge runs -o all.json").exits(0);
    stage.run("merge runs/2.json runs/0.json -o steps.json").exits(0);
    stage.run("merge steps.json runs/1.json -o steps.json").exits(0);
    for files in ["all.json", "steps.json", "runs"] {
        assert_eq!(stage.run(&format!("report {files} -f csv")).exits(0), expected, "{files}");
    }
    assert!(stage.run("report all.json -f md").exits(0).contains("Recorded by 3 processes"));
}

#[test]
fn files_with_new_names_and_labels_merge_as_they_would_in_turn() {
    let (stage, mut in_turn) = (Stage::new(), Snapshot::default());
    for file in 0..200 {
        let recorder = Recorder::builder().group_by(["route"]).build().unwrap();
        let (route, time) = (format!("/{}", file * 7 % 150), Duration::from_micros(file));
        let _default = tracing::dispatcher::set_default(&recorder.dispatch());
        drop(tracing::info_span!("request", route));
        recorder.record(&format!("job {}", file * 11 % 90), time);
        let _open = tracing_latency::timer!(recorder, "open");
        let snapshot = recorder.snapshot();
        stage.save(&format!("runs/{file:03}.json"), &snapshot);
        in_turn.merge(&snapshot);
    }
    assert_eq!(Snapshot::from_json(stage.run("merge runs -o -").exits(0)).unwrap(), in_turn);
}

#[test]
fn one_file_comes_out_as_it_went_in() {
    let stage = Stage::new();
    let stored = include_str!("../fixtures/version-1.json");
    stage.write("old.json", stored);
    let merged = stage.run("merge old.json -o -").exits(0);
    assert_eq!(Snapshot::from_json(merged).unwrap(), Snapshot::from_json(stored).unwrap());
}

#[test]
fn samples_that_count_twice_get_a_warning_and_intervals_do_not() {
    let (stage, recorder) = (Stage::new(), recorder());
    let [first, total] = [(); 2].map(|()| {
        spread(&recorder, "handle", 1000, 100);
        recorder.snapshot()
    });
    stage.save("first.json", &first);
    stage.save("total.json", &total);
    stage.save("second.json", &total.subtract(&first).unwrap());
    stage.run("merge first.json second.json -o out.json").exits(0);
    let twice = stage.run("merge first.json total.json -o out.json");
    assert_eq!(twice.status, Some(0));
    assert!(twice.err.contains("first.json and total.json cover the same process"), "{twice:?}");
}

#[test]
fn a_merge_into_its_own_folder_is_not_added_to_its_parts() {
    for runs in [1, 3] {
        let stage = Stage::new();
        for run in 0..runs {
            stage.save(&format!("runs/run-{run}.json"), &run_of(&[("handle", 1000, 100)]));
        }
        stage.run("merge runs -o runs/all.json").exits(0);
        let once = stage.read("runs/all.json");
        let refusal = ["all.json: it covers the process and the time of", "run-0.json"];
        stage.run("merge runs -o ./runs/all.json").is_refused(&refusal);
        assert_eq!(stage.read("runs/all.json"), once);
        if runs > 1 {
            stage.run("report runs").is_refused(&refusal);
        }
    }
}
