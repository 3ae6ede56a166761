//! candle makes a span for each layer when a model is loaded, and enters it on every pass.

use std::collections::BTreeMap;
use std::time::Duration;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use tracing::Dispatch;
use tracing_latency::{Builder, ManualClock, Node, Recorder, Snapshot};
use tracing_subscriber::prelude::*;

const LAYERS: u64 = 2;

/// Every path, and its calls in one pass, as read from candle's `models/bert.rs`.
const TREE: [(&str, u64); 19] = [
    ("forward", 1),
    ("forward > model", 1),
    ("forward > model > embeddings", 1),
    ("forward > model > embeddings > layer-norm", 1),
    ("forward > model > encoder", 1),
    ("forward > model > encoder > layer", LAYERS),
    ("forward > model > encoder > layer > attn", LAYERS),
    ("forward > model > encoder > layer > attn > self-attn", LAYERS),
    // Query, key and value.
    ("forward > model > encoder > layer > attn > self-attn > linear", 3 * LAYERS),
    ("forward > model > encoder > layer > attn > self-attn > softmax", LAYERS),
    ("forward > model > encoder > layer > attn > self-out", LAYERS),
    ("forward > model > encoder > layer > attn > self-out > linear", LAYERS),
    ("forward > model > encoder > layer > attn > self-out > layer-norm", LAYERS),
    ("forward > model > encoder > layer > inter", LAYERS),
    ("forward > model > encoder > layer > inter > linear", LAYERS),
    ("forward > model > encoder > layer > inter > hidden-act", LAYERS),
    ("forward > model > encoder > layer > out", LAYERS),
    ("forward > model > encoder > layer > out > linear", LAYERS),
    ("forward > model > encoder > layer > out > layer-norm", LAYERS),
];

fn load() -> BertModel {
    let config = Config {
        vocab_size: 16,
        hidden_size: 8,
        num_hidden_layers: LAYERS as usize,
        num_attention_heads: 2,
        intermediate_size: 16,
        max_position_embeddings: 16,
        ..Config::default()
    };
    BertModel::load(VarBuilder::zeros(DTYPE, &Device::Cpu), &config).unwrap()
}

fn forward(model: &BertModel, seq: usize) {
    let _span = tracing::info_span!("forward", seq).entered();
    let tokens = Tensor::zeros((1, seq), DType::U32, &model.device).unwrap();
    assert_eq!(model.forward(&tokens, &tokens, None).unwrap().dims(), [1, seq, 8]);
}

/// Runs a program under the subscriber of `init()`, and then under a registry with our layer.
fn in_both_set_ups(settings: impl Fn(Builder) -> Builder, program: impl Fn(&Recorder)) {
    let with_layer =
        |recorder: &Recorder| tracing_subscriber::registry().with(recorder.layer()).into();
    let set_ups =
        [("init()", Recorder::dispatch as fn(&Recorder) -> Dispatch), ("layer()", with_layer)];
    let filters = ["trace", "info,candle_transformers=trace"];
    for ((name, subscriber), filter) in set_ups.into_iter().flat_map(|s| filters.map(|f| (s, f))) {
        println!("under {name}, with the filter {filter}");
        let recorder = settings(Recorder::builder().filter(filter)).build().unwrap();
        tracing::dispatcher::with_default(&subscriber(&recorder), || program(&recorder));
    }
}

fn paths(snapshot: &Snapshot) -> BTreeMap<String, Node> {
    let mut left: Vec<_> =
        snapshot.tree().roots().iter().map(|root| (root.name().to_owned(), root.clone())).collect();
    let mut all = BTreeMap::new();
    while let Some((path, node)) = left.pop() {
        let below = |child: &Node| (format!("{path} > {}", child.name()), child.clone());
        left.extend(node.children().iter().map(below));
        assert!(all.insert(path.clone(), node).is_none(), "{path} is there twice");
    }
    all
}

#[track_caller]
fn assert_has_passes(snapshot: &Snapshot, passes: u64) {
    let calls = paths(snapshot).into_iter().map(|(path, node)| (path, node.wall().count()));
    let expected = TREE.map(|(path, calls)| (path.to_owned(), calls * passes));
    assert_eq!(BTreeMap::from_iter(calls), BTreeMap::from(expected));
    assert!(snapshot.losses().is_empty(), "{:?}", snapshot.losses());
    for name in snapshot.summaries() {
        assert_eq!((name.started(), name.in_flight()), (name.completed(), 0), "{}", name.name());
    }
}

#[test]
fn each_layer_has_one_call_a_pass_under_the_programs_span() {
    in_both_set_ups(
        |settings| settings,
        |recorder| {
            let model = load();
            (0..20).for_each(|_| forward(&model, 4));
            assert_has_passes(&recorder.snapshot(), 20);
            drop(model);
            assert_has_passes(&recorder.snapshot(), 20);

            for (path, node) in paths(&recorder.snapshot()) {
                let children: Duration = node.children().iter().map(|c| c.wall().sum()).sum();
                assert!(children < node.wall().sum(), "{path} is no longer than its children");
            }
        },
    );
}

#[test]
fn no_call_has_the_time_between_passes() {
    let clock = ManualClock::new();
    in_both_set_ups(
        |settings| settings.clock(clock.clone()),
        |recorder| {
            let model = load();
            for _ in 0..3 {
                clock.advance(Duration::from_secs(1));
                forward(&model, 4);
            }
            clock.advance(Duration::from_secs(1));
            drop(model);
            assert_has_passes(&recorder.snapshot(), 3);
            for (path, node) in paths(&recorder.snapshot()) {
                assert_eq!(node.wall().max(), Some(Duration::ZERO), "{path}");
            }
        },
    );
}

#[test]
fn an_inherited_field_splits_each_layer_by_length() {
    in_both_set_ups(
        |settings| settings.inherit(["seq"]),
        |recorder| {
            let model = load();
            [4, 16, 4, 4, 16].into_iter().for_each(|seq| forward(&model, seq));
            assert_has_passes(&recorder.snapshot(), 5);
            let paths = paths(&recorder.snapshot());
            for (path, calls) in TREE {
                let sets = paths[path].label_sets().iter();
                let found = sets.map(|set| (Vec::from_iter(set.labels()), set.wall().count()));
                let expected = [(vec![("seq", "4")], 3 * calls), (vec![("seq", "16")], 2 * calls)];
                assert_eq!(BTreeMap::from_iter(found), BTreeMap::from(expected), "{path}");
            }
        },
    );
}

#[test]
fn a_reset_or_a_subtraction_leaves_out_warm_up() {
    in_both_set_ups(
        |settings| settings,
        |recorder| {
            let model = load();
            (0..3).for_each(|_| forward(&model, 4));
            let warm = recorder.snapshot();
            (0..5).for_each(|_| forward(&model, 4));
            assert_has_passes(&recorder.snapshot().subtract(&warm).unwrap(), 5);

            recorder.reset();
            (0..7).for_each(|_| forward(&model, 4));
            assert_has_passes(&recorder.snapshot(), 7);
        },
    );
}
