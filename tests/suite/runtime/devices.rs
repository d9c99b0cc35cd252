//! Several devices, and the loss of one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use inbounds::{Gpu, GpuOptions, Result, Tensor, internals, ops};

use crate::catalogue::{Results, SMALL, samples};
use crate::support::{assert_refused, gpu, gpus, on_threads, open};

/// Doubles `len` values of `value`, and asserts that a result, if there is one, is right.
fn double(gpu: &Gpu, len: usize, value: f32) -> Result<()> {
    let input = Tensor::from_slice(gpu, [len], &vec![value; len])?;
    let sum = ops::add(&input, &input)?;
    let values = if len.is_multiple_of(2) { sum.to_vec()? } else { sum.start_read()?.wait()? };
    assert!(values.len() == len && values.into_iter().all(|sum: f32| sum == 2.0 * value));
    Ok(())
}

/// Records one submission of millions of steps that each need the one before.
fn long_work(gpu: &Gpu) -> Result<Tensor> {
    const SOURCE: &str = "
        struct Params { elements: Span }
        @group(0) @binding(0) var<storage, read> input: array<f32>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            var state = u32(input[id.x]) + id.x + p.elements.start;
            for (var step = 0u; step < 20000u; step++) {
                state = (state ^ (state >> 7u)) * 747796405u + step;
            }
            output[id.x] = f32(state % 1000u);
        }";
    let start = Tensor::zeros(gpu, [64])?;
    (0..50).try_fold(start, |state, _| internals::run_as_library("long", SOURCE, &state))
}

#[test]
fn tensors_and_gradients_move_between_devices_and_never_mix() {
    let [here, there] = gpus();
    let values: Vec<f32> = (0..5000).map(|index| index as f32 - 2500.0).collect();
    let input = Tensor::from_slice(here, [values.len()], &values).unwrap().tracked();
    let moved = input.to_gpu(there).unwrap();
    assert_refused!(ops::add(&input, &moved), WrongDevice, ["add", "to_gpu"]);
    let back = ops::relu(&moved).unwrap().to_gpu(here).unwrap();
    let gradients = ops::add(&back, &input).unwrap().backward_with(&input).unwrap();
    let gradient = gradients.get(&input).unwrap();
    let want: Vec<_> = values.iter().map(|&value| value + value.max(0.0)).collect();
    assert!(gradient.gpu() == here && gradient.to_vec::<f32>().unwrap() == want);

    for sample in samples(1, SMALL).filter(|sample| sample.inputs.len() > 1) {
        for stray in 0..sample.inputs.len() {
            let mut inputs = sample.upload(here).unwrap();
            inputs[stray] = inputs[stray].to_gpu(there).unwrap();
            assert_refused!(sample.call(here, &inputs), WrongDevice, ["another device"]);
        }
    }
}

#[test]
fn threads_open_use_and_drop_devices_at_once() {
    let values: Vec<i32> = (0..999).collect();
    let shared = Tensor::from_slice(gpu(), [values.len()], &values).unwrap();
    on_threads(8, |thread| {
        for round in 0..2 {
            let own = open(GpuOptions::new());
            double(&own, 100 + thread, round as f32).unwrap();
            // A tensor keeps its device open, and the last to go may have work pending.
            let copy = shared.to_gpu(&{ own }).unwrap();
            assert_eq!(copy.to_gpu(gpu()).unwrap().to_vec::<i32>().unwrap(), values);
            Tensor::zeros(copy.gpu(), [9]).unwrap();
        }
    });
}

#[track_caller]
fn assert_lost<T>(result: Result<T>) {
    assert_refused!(result, DeviceLost, ["lost", "open a new Gpu"]);
}

#[test]
fn every_call_on_a_lost_device_says_so() {
    let lost = open(GpuOptions::new());
    let uploaded: Vec<_> = samples(1, SMALL).map(|s| (s.upload(&lost).unwrap(), s)).collect();
    let (done, empty) =
        (Tensor::full(&lost, [], 1.0f32).unwrap(), Tensor::zeros(&lost, [0]).unwrap());
    let reading = done.start_read::<f32>().unwrap();
    lost.synchronize().unwrap();
    let (tracked, pending) = (done.tracked(), ops::relu(&done).unwrap());
    internals::lose_device(&lost);

    assert_lost(pending.to_scalar::<f32>());
    assert_lost(done.to_vec::<f32>());
    assert_lost(empty.to_vec::<f32>());
    assert_lost(done.is_ready());
    assert_lost(done.start_read::<f32>());
    assert_lost(reading.is_ready());
    assert_lost(reading.wait());
    assert_lost(done.to_gpu(gpu()));
    assert_lost(Tensor::zeros(gpu(), [1]).unwrap().to_gpu(&lost));
    assert_lost(tracked.backward());
    assert_lost(tracked.backward_with(&done));
    assert_lost(Tensor::zeros(&lost, [0]));
    [lost.flush(), lost.synchronize(), lost.trim_memory()].into_iter().for_each(assert_lost);
    uploaded.iter().for_each(|(inputs, sample)| assert_lost(sample.call(&lost, inputs)));
    double(gpu(), 10, 1.0).unwrap();
    double(&open(GpuOptions::new()), 10, 1.0).unwrap();
}

#[test]
fn a_loss_that_nothing_has_noticed_yet_gives_no_other_error() {
    for sample in samples(1, SMALL).step_by(5) {
        let lost = open(GpuOptions::new());
        let inputs = sample.upload(&lost).unwrap();
        internals::lose_device(&lost);
        assert_lost(sample.call(&lost, &inputs).and_then(|results| Results::read(&results)));
    }
}

#[test]
fn a_loss_at_any_moment_gives_each_thread_right_results_and_then_the_error() {
    for moment in [0, 1, 3, 8, 13, 21, 34, 55] {
        // Short enough that threads also wait for memory.
        let lost = open(GpuOptions::new().memory_budget(1 << 20));
        let calls = AtomicUsize::new(0);
        on_threads(6, |thread| {
            let failure = (0..).find_map(|round| {
                if calls.fetch_add(1, Ordering::Relaxed) == moment {
                    internals::lose_device(&lost);
                }
                double(&lost, 5000 + (thread * 997 + round * 1301) % 5000, round as f32).err()
            });
            assert_lost(Err::<(), _>(failure.unwrap()));
            assert_lost(double(&lost, 1, 1.0));
        });
    }
}

#[test]
fn a_loss_wakes_the_threads_that_wait_for_running_work() {
    let lost = open(GpuOptions::new());
    let result = long_work(&lost).unwrap();
    lost.flush().unwrap();
    on_threads(4, |thread| {
        if thread == 0 {
            internals::lose_device(&lost);
        }
        assert_lost(
            std::iter::repeat_with(|| result.to_vec::<f32>()).find(Result::is_err).unwrap(),
        );
    });
}

#[test]
fn work_that_the_driver_killed_and_called_finished_gives_no_stale_data() {
    for later_passes in 0..3 {
        let gpu = open(GpuOptions::new());
        // This leaves plausible values in the buffer that the next result gets.
        double(&gpu, 64, 1.0).unwrap();
        let killed = Tensor::full(&gpu, [64], 5.0f32).unwrap();
        for _ in 0..later_passes {
            ops::relu(&Tensor::from_slice(&gpu, [1], &[1.0f32]).unwrap()).unwrap();
        }
        internals::kill_next_pass(&gpu);
        assert_refused!(killed.to_vec::<f32>(), DeviceLost, ["watchdog"]);
        assert_lost(double(&gpu, 1, 1.0));
    }
}

#[test]
fn a_device_that_finishes_nothing_within_the_timeout_is_lost() {
    let gpu = open(GpuOptions::new().timeout(Duration::from_micros(200)).check(false));
    let result = long_work(&gpu).unwrap();
    assert_refused!(result.to_vec::<f32>(), DeviceLost, ["finished no work for 200µs"]);
    assert_lost(gpu.synchronize());
}

#[cfg(target_os = "linux")]
#[test]
fn waiting_threads_sleep() {
    // In hundredths of a second.
    let thread_time = || {
        let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        let fields = stat.rsplit(") ").next().unwrap().split(' ');
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u128>().unwrap()).sum::<u128>()
    };
    let gpu = open(GpuOptions::new().check(false));
    long_work(&gpu).unwrap().to_vec::<f32>().unwrap();
    let results = [(); 3].map(|()| long_work(&gpu).unwrap());
    on_threads(3, |_| {
        let (before, start) = (thread_time(), std::time::Instant::now());
        results[2].to_vec::<f32>().unwrap();
        let (busy, waited) = (10 * (thread_time() - before), start.elapsed().as_millis());
        assert!(busy <= 30 + waited / 20, "busy for {busy} ms of {waited}");
    });
}
