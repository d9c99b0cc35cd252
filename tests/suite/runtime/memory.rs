//! The budget, and what happens when it is short.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use inbounds::ops::{self, Conv2d};
use inbounds::{AdapterKind, Error, Gpu, GpuOptions, Limits, Tensor, internals};

use crate::catalogue::{ENTRIES, Entry, Results, SMALL, Sample, Size, entry};
use crate::operators::conv::definition::{LAYER, Layer};
use crate::support::{assert_refused, gpu, is_child, on_threads, open, run_as_child};

const BUDGET: u64 = 4 << 20;

/// A device with [`BUDGET`] and nothing in it, which no other test uses meanwhile. Tests take
/// turns on two of these, since every new device has to compile its kernels again.
fn alone(is_tiny: bool) -> MutexGuard<'static, Gpu> {
    static GPUS: LazyLock<[Mutex<Gpu>; 2]> = LazyLock::new(|| {
        let options = GpuOptions::new().memory_budget(BUDGET);
        // Other tiny limits would add launches, but no allocations.
        let mut tiny = Limits::webgpu();
        (tiny.binding_bytes, tiny.buffer_bytes) = (4096, 10_240);
        [Limits::webgpu(), tiny].map(|limits| open(options.clone().limits(limits)).into())
    });
    let gpu = GPUS[usize::from(is_tiny)].lock().unwrap_or_else(PoisonError::into_inner);
    internals::fail_allocations(&gpu, 0..0);
    assert_eq!(held(&gpu), 0);
    gpu
}

/// The bytes that cannot be given up.
fn held(gpu: &Gpu) -> u64 {
    gpu.trim_memory().unwrap();
    let memory = gpu.memory();
    assert!(memory.pooled == 0 && memory.peak <= memory.budget, "{memory:?}");
    memory.in_use
}

/// Tensors that only take up room.
#[derive(Default)]
struct Ballast(Vec<Tensor>);

impl Ballast {
    /// Grows or shrinks until `bytes` are free, or up to 255 more.
    fn leave(&mut self, gpu: &Gpu, bytes: u64) {
        let mut free = BUDGET - held(gpu);
        while free < bytes {
            free += 4 * self.0.pop().expect("the budget is too small").len() as u64;
        }
        while free >= bytes + 256 {
            // A power of two is not rounded up.
            let piece = 1 << (free - bytes).min(32 << 10).ilog2();
            self.0.push(Tensor::zeros(gpu, [piece as usize / 4]).unwrap());
            free -= piece;
        }
    }
}

fn bytes_of(tensors: &[Tensor]) -> u64 {
    tensors.iter().map(|tensor| (4 * tensor.len() as u64).next_multiple_of(256)).sum()
}

#[test]
fn the_error_gives_the_bytes_asked_for_in_use_and_allowed() {
    let gpu = alone(false);
    let kept = Tensor::full(&gpu, [3 << 18], 2.0f32).unwrap();
    let figures =
        ["relu", "budget", "3145728 bytes asked for", "3145728 in use", "4194304 allowed"];
    assert_refused!(ops::relu(&kept), Budget, figures);
    assert_refused!(Tensor::zeros(&gpu, [1 << 30]), Budget, ["4294967296 bytes asked for"]);
    assert!(kept.to_vec::<f32>().unwrap().iter().all(|&value| value == 2.0));
}

#[test]
fn the_budget_comes_from_code_then_from_the_environment() {
    if is_child() {
        assert_eq!(open(GpuOptions::new().memory_budget(777)).memory().budget, 777);
        return match Gpu::new() {
            Ok(gpu) => println!("allows {}", gpu.memory().budget),
            Err(error) => println!("{error}"),
        };
    }
    let name = "runtime::memory::the_budget_comes_from_code_then_from_the_environment";
    for (value, says) in [("512MiB", "allows 536870912\n"), ("lots", "BUDGET is \"lots\", but")] {
        let text = run_as_child(name, &[("INBOUNDS_MEMORY_BUDGET", value)]);
        assert!(text.contains(says), "{text}");
    }
}

#[test]
fn the_default_budget_is_half_the_host_s_memory_on_a_software_driver() {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let budget = gpu().memory().budget;
    match gpu().adapter().kind {
        AdapterKind::Software => {
            assert_eq!(budget, system.total_memory().min(container) / 2);
        }
        _ => assert!((256 << 20..1 << 40).contains(&budget), "no card has {budget} bytes"),
    }
}

#[test]
fn the_pool_keeps_at_most_half_the_budget_idle() {
    let gpu = open(GpuOptions::new().memory_budget(128 << 20).check(false));
    let fill = |value: usize| Tensor::full(&gpu, [2 << 20], value as f32).unwrap();
    // These are dropped while the device still needs them.
    let total =
        (1..14).map(fill).collect::<Vec<_>>().iter().try_fold(fill(0), |a, b| ops::add(&a, b));
    assert!(gpu.memory().peak >= 112 << 20);
    assert!(total.unwrap().to_vec::<f32>().unwrap().iter().all(|&sum| sum == 91.0));
    let memory = gpu.memory();
    assert!(memory.in_use == 0 && (32 << 20..=64 << 20).contains(&memory.pooled), "{memory:?}");
}

#[test]
fn tensors_staging_scratch_packed_weights_and_the_pool_all_count() {
    let gpu = alone(false);
    let image = Tensor::from_slice(&gpu, [1, 4, 64, 64], &[1.0f32; 1 << 14]).unwrap();
    assert_eq!(gpu.memory().in_use, 2 << 16, "the tensor and its staging");
    gpu.synchronize().unwrap();
    let reading = image.start_read::<f32>().unwrap();
    assert_eq!(gpu.memory().in_use, 2 << 16, "the tensor and its staging");
    reading.wait().unwrap();
    assert_eq!(gpu.memory().pooled, 2 << 16, "staging is kept for each direction");
    gpu.trim_memory().unwrap();

    gpu.reset_peak_memory();
    assert_eq!(gpu.memory().peak, 1 << 16);
    drop(ops::smooth_l1(&image, &image, ops::SmoothL1::new()).unwrap());
    let memory = gpu.memory();
    assert!(memory.peak > 2 << 16, "its scratch counts");
    // A software driver's sum has let go of one small buffer by its peak.
    let freed = if crate::support::policy() == inbounds::AdapterKind::Software { 256 } else { 0 };
    assert_eq!((memory.in_use, memory.pooled), (1 << 16, memory.peak - (1 << 16) + freed));

    let weight = Tensor::zeros(&gpu, [4, 4, 3, 3]).unwrap();
    let tensors = held(&gpu);
    drop(ops::conv2d(&image, &weight, None, Conv2d::new()).unwrap());
    assert!(gpu.memory().in_use > tensors && gpu.memory().pooled > 0);
    // All that is not a tensor makes way for one.
    let rest = Tensor::zeros(&gpu, [(BUDGET - tensors) as usize / 4]).unwrap();
    assert_eq!((gpu.memory().in_use, gpu.memory().pooled), (BUDGET, 0));
    assert_refused!(Tensor::zeros(&gpu, [1]), Budget, ["budget"]);
    drop(rest);
}

/// These chain so many operators that failing each of their allocations takes seconds.
const COMPOSITIONS: [&str; 8] = [
    "anchor_targets",
    "roi_targets",
    "proposals",
    "detections",
    "dense_crf",
    "refine_mask",
    "MeanField::infer",
    "MeanField::messages",
];

fn single_operators() -> impl Iterator<Item = &'static Entry> {
    ENTRIES.iter().filter(|entry| !COMPOSITIONS.contains(&entry.0))
}

/// Fails each allocation of `sample` in turn: all from there on, and then that one alone.
fn fail_each_allocation(gpu: &Gpu, sample: &Sample) {
    internals::fail_allocations(gpu, 0..0);
    let unhindered = sample.check(sample.run(gpu));
    let allocations = internals::fail_allocations(gpu, 0..0);
    assert!(allocations >= 3, "{}", sample.name);
    for turn in 0..allocations {
        let what = format!("{} at allocation {turn} of {allocations}", sample.name);
        let run_with = |turns| {
            internals::fail_allocations(gpu, turns);
            let results = sample.run(gpu);
            assert_eq!(held(gpu), 0, "{what}");
            results.inspect_err(|error| assert!(matches!(error, Error::Budget { .. }), "{error}"))
        };
        assert!(run_with(turn..u64::MAX).is_err(), "{what}");
        // A leaner plan may get round a single failure.
        let retried = run_with(turn..turn + 1).or_else(|_| run_with(0..0));
        assert!(retried.unwrap() == unhindered, "{what}");
    }
}

#[test]
fn each_failed_allocation_gives_an_error_no_leak_and_a_right_retry() {
    let gpu = alone(false);
    single_operators().for_each(|entry| fail_each_allocation(&gpu, &entry.sample(1, SMALL)));
}

#[test]
#[ignore = "slow"]
fn each_failed_allocation_of_a_composition_gives_an_error_no_leak_and_a_right_retry() {
    for is_tiny in [false, true] {
        let gpu = alone(is_tiny);
        for name in COMPOSITIONS {
            fail_each_allocation(&gpu, &entry(name).sample(1, Size { images: 2, side: 70 }));
        }
    }
}

#[test]
fn each_failed_allocation_of_split_work_gives_an_error_no_leak_and_a_right_retry() {
    let gpu = alone(true);
    for entry in single_operators() {
        // Just past one binding. The time grows with the square of the launches.
        let side = if entry.0 == "conv2d, by Winograd" { 9 } else { 19 };
        fail_each_allocation(&gpu, &entry.sample(2, Size { images: 1, side }));
    }
}

#[test]
fn a_failed_call_leaves_its_inputs_and_their_packed_weights_usable() {
    let (gpu, sample) = (alone(false), entry("conv2d, by Winograd").sample(1, SMALL));
    let unhindered = sample.run(&gpu).unwrap();
    for turn in 0.. {
        let inputs = sample.upload(&gpu).unwrap();
        internals::fail_allocations(&gpu, turn..u64::MAX);
        if sample.call(&gpu, &inputs).is_ok() {
            return assert!(turn > 4);
        }
        internals::fail_allocations(&gpu, 0..0);
        assert!(Results::read(&sample.call(&gpu, &inputs).unwrap()).unwrap() == unhindered);
    }
}

#[test]
fn results_do_not_depend_on_how_much_memory_is_free() {
    for (is_tiny, side) in [(false, 13), (true, 19)] {
        let (gpu, mut ballast, mut leaner) = (alone(is_tiny), Ballast::default(), 0);
        for entry in ENTRIES {
            let sample = entry.sample(3, Size { images: 2, side });
            ballast.leave(&gpu, 1 << 20);
            let inputs = sample.upload(&gpu).unwrap();
            let before = held(&gpu);
            gpu.reset_peak_memory();
            let unhindered = sample.call(&gpu, &inputs).unwrap();
            let (needed, least) = (gpu.memory().peak - before, bytes_of(&unhindered));
            let unhindered = Results::read(&{ unhindered }).unwrap();
            for quarters in (0..4).rev() {
                let free = least + needed.saturating_sub(least) * quarters / 4;
                ballast.leave(&gpu, free);
                match sample.call(&gpu, &inputs) {
                    Ok(results) => {
                        ballast.leave(&gpu, 4096);
                        let results = Results::read(&results).unwrap();
                        assert!(results == unhindered, "{} with {free} bytes", sample.name);
                        leaner += usize::from(free + 256 < needed);
                    }
                    Err(error) => assert!(matches!(error, Error::Budget { .. }), "{error}"),
                }
            }
        }
        assert!(leaner >= 3, "only {leaner} calls made do with less");
    }
}

#[test]
fn a_quarter_of_the_budget_is_room_enough_beside_inputs_and_results() {
    let (roomy, gpu) = (gpu(), alone(false));
    for entry in ENTRIES {
        // `GpuOptions::memory_budget` lists these as holding further tensors of their logits' size.
        let further = match entry.0 {
            "dice_loss" => 2,
            "weighted_cross_entropy" => 4,
            _ => 0,
        };
        // The room for a sample's results, if all its tensors fit the other three quarters.
        let room_for = |sample: &Sample| {
            let sizes = sample.inputs.iter().map(|input| 4 * input.values.len() as u64);
            // A backward pass may hold one more tensor as large as the largest.
            let largest = sizes.clone().max().unwrap_or(0);
            let between = largest * (u64::from(sample.tracked > 0) + further);
            let spare = (BUDGET / 4 * 3).checked_sub(sizes.sum::<u64>() * 9 / 8 + between)?;
            let results = bytes_of(&sample.call(roomy, &sample.upload(roomy).unwrap()).unwrap());
            (results <= spare).then_some(results + between)
        };
        let (sample, results) = ([200, 140, 100].iter())
            .map(|&side| entry.sample(4, Size { images: 2, side }))
            .find_map(|sample| room_for(&sample).map(|bytes| (sample, bytes)))
            .unwrap_or_else(|| panic!("{} fits at no size", entry.0));
        let inputs = sample.upload(&gpu).unwrap();
        let mut ballast = Ballast::default();
        ballast.leave(&gpu, results + BUDGET / 4);
        let results = sample.call(&gpu, &inputs).and_then(|results| Results::read(&results));
        results.unwrap_or_else(|error| panic!("{}: {error}", sample.name));
    }
}

#[test]
fn a_block_of_filters_that_outgrows_scratch_is_packed_in_parts() {
    // Scratch is 8 KiB, and one block of these filters takes up to 64 times that.
    let gpu = open(GpuOptions::new().memory_budget(128 << 10));
    for (kernel, channels) in [([3, 3], 111), ([1, 1], 1001)] {
        let layer = Layer { channels, filters: 3, size: [3, 4], kernel, ..LAYER };
        for method in ["direct-4", "direct-32", "tiled-128x128"] {
            let case = layer.with_data(1);
            let inputs = case.inputs.each_ref().map(|array| array.upload(&gpu));
            let output = internals::with_conv_method(method, || layer.apply(&inputs)).0.unwrap();
            case.output.assert_matches(&output, method);
        }
    }
}

#[test]
fn a_transposed_convolution_needs_no_second_copy_of_its_result() {
    let sample = entry("conv2d_backward_input").sample(5, Size { images: 1, side: 420 });
    let gpu = alone(false);
    const { assert!(4 * 3 * 420 * 420 > BUDGET / 2, "the result fits only once") };
    sample.check(sample.run(&gpu));
}

#[test]
fn threads_never_fail_for_memory_that_another_has_let_go_of() {
    const THREADS: usize = 8;
    const SHARE: u64 = 32 << 10;
    let (gpu, mut ballast) = (alone(false), Ballast::default());
    ballast.leave(&gpu, THREADS as u64 * SHARE);
    let work = |thread: usize| {
        for round in 0..60 {
            // Ever new sizes, so that the pool is no use. Two tensors and staging fit a share.
            let len = 1400 + (thread * 60 + round) * 2;
            let input = Tensor::from_slice(&gpu, [len], &vec![len as f32; len]).unwrap();
            let sum = ops::add(&input, &input).unwrap();
            assert_eq!(sum.to_vec::<f32>().unwrap(), vec![2.0 * len as f32; len]);
            let memory = gpu.memory();
            assert!(memory.in_use + memory.pooled <= BUDGET, "{memory:?}");
            assert_refused!(Tensor::zeros(&gpu, [THREADS << 14]), Budget, ["budget"]);
        }
    };
    on_threads(THREADS, work);
}
