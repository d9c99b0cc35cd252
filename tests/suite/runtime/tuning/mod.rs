//! The tuner: what it measures, checks and chooses.

mod file;

use std::path::Path;
use std::time::Duration;

use inbounds::internals::{
    Fault, compiled_pipelines, fail_allocations, inject_method_faults, tried_methods,
    with_conv_method, with_fake_clock,
};
use inbounds::ops::{self, Conv2d};
use inbounds::{Gpu, GpuOptions, Precision, Tensor};
use serde_json::Value;

use crate::operators::conv::definition::{LAYER, Layer};
use crate::support::{Random, assert_refused, bits, open, with_warnings};

/// Methods that the heuristic chooses for none of these layers, in the order of trying.
const FIRST: &str = "direct-4";
const SECOND: &str = "direct-32";

const POINTWISE: Layer = Layer { channels: 5, filters: 11, size: [6, 7], ..LAYER };

/// Most tests leave only two methods in the running, which saves compiling the rest.
fn only_two(method: &str) -> Option<Fault> {
    (![FIRST, SECOND].contains(&method)).then_some(Fault::Fails)
}

fn only_second(method: &str) -> Option<Fault> {
    (method != SECOND).then_some(Fault::Fails)
}

fn tuning_with(options: GpuOptions, faults: fn(&str) -> Option<Fault>) -> Gpu {
    let gpu = open(options.check(false).tune(true));
    inject_method_faults(&gpu, faults);
    gpu
}

fn tuning(path: &Path, faults: fn(&str) -> Option<Fault>) -> Gpu {
    tuning_with(GpuOptions::new().tuning_file(path), faults)
}

fn reading(path: &Path) -> Gpu {
    open(GpuOptions::new().check(false).tune(false).tuning_file(path))
}

fn entries(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Runs `layer` forward, checks the result, and returns it.
fn forward(gpu: &Gpu, layer: Layer) -> Tensor {
    let case = layer.with_data(3);
    let output = layer.apply(&case.inputs.each_ref().map(|array| array.upload(gpu))).unwrap();
    case.output.assert_matches(&output, "output");
    output
}

/// Whether `layer` launches the kernels of `method`.
fn uses(gpu: &Gpu, layer: Layer, method: &str) -> bool {
    let kernels = || {
        let (_, profile) = gpu.profile(|| forward(gpu, layer));
        let kernels = profile.calls().iter().flat_map(|call| &call.kernels);
        kernels.map(|kernel| (kernel.name.clone(), kernel.launches)).collect::<Vec<_>>()
    };
    kernels() == with_conv_method(method, kernels).0
}

#[test]
fn every_pass_is_tuned_once_and_the_next_run_repeats_it() {
    let layer = Layer { kernel: [3, 3], padding: [1, 0, 2, 1], images: 2, ..POINTWISE };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/tuning.jsonl");
    let faults = |method: &str| only_two(method).filter(|_| method != "winograd-direct-4");
    let (gpu, case) = (tuning(&path, faults), layer.with_data(1));
    let ((), warnings) = with_warnings(|| case.check(&gpu, "tuning"));
    assert_eq!(warnings, [""; 0]);
    let tried = tried_methods(&gpu);
    let ((), offered) = with_conv_method("", || case.check(&gpu, "tuned"));
    assert!(offered.iter().all(|method| tried.contains(method)), "{tried:?}");
    assert_eq!((tried_methods(&gpu).len(), entries(&path).len()), (0, 3));
    // Only Unix can remove the lock file safely.
    let files = std::fs::read_dir(path.parent().unwrap()).unwrap().count();
    assert_eq!(files, 1 + usize::from(cfg!(not(unix))));

    let later = tuning(&path, faults);
    assert_eq!(bits(&forward(&later, layer)), bits(&forward(&gpu, layer)));
    assert_eq!(tried_methods(&later), [""; 0]);
}

#[test]
fn odd_layers_are_tuned_without_a_false_alarm() {
    let gpu = tuning_with(GpuOptions::new(), |method| {
        only_second(method).filter(|_| method != "depthwise")
    });
    let layers = [
        Layer { groups: 3, kernel: [2, 3], stride: [3, 2], dilation: [2, 1], ..POINTWISE },
        Layer { groups: 5, channels: 1, filters: 1, kernel: [3, 3], ..POINTWISE },
        Layer { kernel: [4, 4], stride: [2, 2], output_padding: Some([1, 0]), ..POINTWISE },
        Layer { kernel: [2, 1], padding: [9, 0, 9, 3], ..POINTWISE },
    ];
    for layer in layers {
        let ((), warnings) = with_warnings(|| layer.with_data(2).check(&gpu, "tuning"));
        assert_eq!(warnings, [""; 0]);
        assert!(!tried_methods(&gpu).is_empty(), "{layer:?}");
    }
    Layer { images: 0, ..POINTWISE }.with_data(2).check(&gpu, "tuning");
    assert_eq!(tried_methods(&gpu), [""; 0]);
}

#[test]
fn the_fastest_wins_by_timestamps_unless_they_are_absurd() {
    let ms = Duration::from_millis;
    let winner = |readings: &[_]| {
        let gpu = tuning_with(GpuOptions::new(), only_two);
        with_fake_clock(readings, || forward(&gpu, POINTWISE));
        [FIRST, SECOND].map(|method| uses(&gpu, POINTWISE, method))
    };
    let first = (ms(90), Some([1, 10_000_000]));
    assert_eq!(winner(&[first, (ms(70), Some([1, 60_000_000]))]), [true, false]);
    assert_eq!(winner(&[first, (ms(20), Some([0, 0]))]), [false, true]);
    // Close rivals meet again, so one disturbed lap does not decide.
    let leader_first = [20, 12, 12, 10, 10, 12, 10, 12, 10, 12];
    assert_eq!(winner(&leader_first.map(|time| (ms(time), None))), [true, false]);
}

#[test]
fn a_wrong_method_is_rejected_with_a_warning_however_fast() {
    let cases: [(fn(&str) -> _, _, _); 3] = [
        (|name| only_two(name).or((name == SECOND).then_some(Fault::Off(0.01))), SECOND, FIRST),
        (|name| only_two(name).or((name == SECOND).then_some(Fault::Off(f32::NAN))), SECOND, FIRST),
        // The one that would check the others, at a value that is not among the samples.
        (|name| only_two(name).or((name == FIRST).then_some(Fault::Off(0.01))), FIRST, SECOND),
    ];
    for (faults, wrong, right) in cases {
        let gpu = tuning_with(GpuOptions::new(), faults);
        let times = if wrong == FIRST { [1, 100] } else { [100, 1] };
        let readings = times.map(|time| (Duration::from_millis(time), None));
        let (_, warnings) =
            with_warnings(|| with_fake_clock(&readings, || forward(&gpu, POINTWISE)));
        assert!(matches!(&warnings[..], [one] if one.contains(wrong)), "{warnings:?}");
        assert!(uses(&gpu, POINTWISE, right));
    }

    let gpu =
        tuning_with(GpuOptions::new(), |name| only_second(name).or(Some(Fault::Off(f32::NAN))));
    let inputs = POINTWISE.with_data(1).inputs.map(|array| array.upload(&gpu));
    assert_refused!(POINTWISE.apply(&inputs), Internal, ["conv2d", "no method"]);
}

#[test]
fn sizes_share_buckets_but_not_across_the_winograd_switch() {
    let gpu = tuning_with(GpuOptions::new(), only_second);
    let zeros = |shape: &[usize]| Tensor::zeros(&gpu, shape).unwrap();
    let tunes = |_: Tensor| !tried_methods(&gpu).is_empty();
    let conv = |side: usize, options| {
        tunes(
            ops::conv2d(&zeros(&[1, 2, side, side]), &zeros(&[3, 2, 3, 3]), None, options).unwrap(),
        )
    };
    assert_eq!((19..=66).filter(|&side| conv(side, Conv2d::new().winograd(true))).count(), 2);
    assert!(conv(30, Conv2d::new().winograd(false)));
}

#[test]
fn an_f16_winner_passes_its_check_and_is_never_used_in_f32() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.jsonl");
    let options = GpuOptions::new().precision(Precision::F16).tuning_file(&path);
    let gpu =
        tuning_with(options, |method| only_second(method).filter(|_| !method.contains("f16")));
    let inputs = POINTWISE.with_data(1).inputs.map(|array| array.upload(&gpu));
    let readings = [100, 1, 1].map(|time| (Duration::from_millis(time), None));
    let (output, warnings) =
        with_warnings(|| with_fake_clock(&readings, || POINTWISE.apply(&inputs)));
    assert!(output.is_ok() && warnings.is_empty(), "{output:?} {warnings:?}");
    let has_half = gpu.adapter().features.iter().any(|name| name == "SHADER_F16");
    assert_eq!(entries(&path)[0]["method"].as_str().unwrap().contains("f16"), has_half);

    assert_eq!(with_warnings(|| forward(&tuning(&path, only_second), POINTWISE)).1, [""; 0]);
    assert_eq!(entries(&path).len(), 1 + usize::from(has_half));
}

#[test]
fn threads_that_meet_one_problem_tune_it_once() {
    let gpu = tuning_with(GpuOptions::new(), only_two);
    let start = std::sync::Barrier::new(8);
    let results = std::thread::scope(|scope| {
        let work = || {
            start.wait();
            (bits(&forward(&gpu, POINTWISE)), uses(&gpu, POINTWISE, FIRST))
        };
        [(); 8].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
    });
    assert!(results.iter().all(|result| *result == results[0]));
    assert_eq!(tried_methods(&gpu).iter().filter(|&method| method == FIRST).count(), 1);
}

#[test]
fn a_large_problem_is_tuned_within_the_budget_and_leaves_nothing_behind() {
    const BUDGET: u64 = 2 << 20;
    let run = |gpu: &Gpu| {
        let mut random = Random::new(5);
        let [input, weight] = [[1, 8, 160, 160], [8, 8, 1, 1]].map(|s| random.array(s).upload(gpu));
        let output = ops::conv2d(&input, &weight, None, Conv2d::new()).unwrap();
        (bits(&output), gpu.memory())
    };
    let options = GpuOptions::new().memory_budget(BUDGET).check(false);
    let gpu = tuning_with(options.clone(), only_two);
    let (tuned, memory) = run(&gpu);
    let layer = Layer { channels: 8, filters: 8, size: [160, 160], ..LAYER };
    let winner = [FIRST, SECOND].into_iter().find(|method| uses(&gpu, layer, method)).unwrap();
    let ((plain, untuned), _) = with_conv_method(winner, || run(&open(options.tune(false))));
    assert_eq!(tuned, plain);
    assert_eq!(memory.in_use, untuned.in_use);
    assert!(memory.peak <= (untuned.peak + BUDGET / 8).min(BUDGET), "{memory:?}");
}

#[test]
fn with_no_room_for_a_benchmark_the_default_stays_and_nothing_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.jsonl");
    let (gpu, case) = (tuning(&path, only_two), POINTWISE.with_data(1));
    let inputs = case.inputs.each_ref().map(|array| array.upload(&gpu));
    // The first allocation is the output's.
    fail_allocations(&gpu, 1..2);
    for _ in 0..2 {
        case.output.assert_matches(&POINTWISE.apply(&inputs).unwrap(), "output");
    }
    assert!(tried_methods(&gpu).is_empty() && !path.exists());
}

#[test]
fn with_a_file_a_new_size_compiles_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.jsonl");
    let [large, untuned] = [12, 20].map(|side| Layer { size: [side; 2], ..POINTWISE });
    forward(&tuning(&path, only_second), large);
    let gpu = reading(&path);
    forward(&gpu, POINTWISE);
    let compiled = compiled_pipelines(&gpu);
    assert!(uses(&gpu, large, SECOND));
    forward(&gpu, untuned);
    assert_eq!((compiled_pipelines(&gpu), entries(&path).len()), (compiled, 1));
}

#[test]
fn nothing_is_tuned_under_the_checker() {
    let (gpu, warnings) = with_warnings(|| open(GpuOptions::new().check(true).tune(true)));
    forward(&gpu, POINTWISE);
    assert!(warnings.iter().any(|warning| warning.contains("checker")), "{warnings:?}");
    assert_eq!(tried_methods(&gpu), [""; 0]);
}
