//! Recording launches, and replaying them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use inbounds::nn::{Linear, Parameters, Pass};
use inbounds::ops::{self, Conv2d};
use inbounds::{Error, Gpu, GpuOptions, Plan, Result, Tensor, internals};

use crate::catalogue::{ENTRIES, Results, SMALL, Sample, Size, faulty};
use crate::operators::roi::definition::{ADAPTIVE, Operator, rows};
use crate::support::{Random, bits, gpu, gpus, on_threads, open, with_warnings};

/// Counts how often a plan has to call its function.
#[derive(Default)]
struct Calls(AtomicUsize);

impl Calls {
    fn of<T>(&self, result: T) -> T {
        self.0.fetch_add(1, Relaxed);
        result
    }

    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

fn random(gpu: &Gpu, shape: &[usize], seed: u64) -> Tensor {
    Random::new(seed).array(shape).upload(gpu)
}

/// A residual block, and then a resize, which uploads a table.
fn block(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let conv = |x: &Tensor| ops::conv2d(x, weight, None, Conv2d::new().padding(1));
    let sum = ops::add(&conv(&ops::relu(&conv(x)?)?)?, x)?;
    ops::resize(&ops::softmax(&sum, 1)?, [9, 7], ops::Resize::Nearest)
}

/// The last of `tensors` fills the rest.
fn padded<const N: usize>(tensors: &[Tensor]) -> [Tensor; N] {
    assert!(tensors.len() <= N);
    std::array::from_fn(|index| tensors[index.min(tensors.len() - 1)].clone())
}

/// Whether the operator could be replayed. Either way its plan must give what it gives itself.
fn replays_rightly(gpu: &Gpu, sample: &Sample, other: &Sample) -> bool {
    let (first, calls) = (sample.upload(gpu).unwrap(), Calls::default());
    let plan = Plan::<12, 16>::new(|inputs| {
        let results = calls.of(sample.call(gpu, &inputs[..first.len()]))?;
        Ok(padded(&results.iter().map(Tensor::detached).collect::<Vec<_>>()))
    });
    let mut cases = vec![first.clone(), other.upload(gpu).unwrap()];
    for index in 0..first.len() {
        cases.push(first.clone());
        cases[index + 2][index] = faulty(gpu, first[index].shape()).unwrap();
    }
    let read = |results: Result<[Tensor; 16]>| {
        let each = |results: [_; 16]| results.chunks(1).map(Results::read).collect::<Vec<_>>();
        results.map(each)
    };
    for inputs in &cases {
        let planned = read(plan.run(padded(inputs).each_ref()));
        let eager = read(sample.call(gpu, inputs).map(|results| padded(&results)));
        assert!(planned == eager, "{}", sample.name);
    }
    calls.count() < cases.len()
}

#[test]
fn every_operator_replays_to_the_same_bits_and_faults_unless_it_waits() {
    // Other tests' changing parameters would make a plan on their device record anew.
    let gpu = open(GpuOptions::new().check(false));
    for size in [SMALL, Size { images: 0, ..SMALL }] {
        let mut not_replayed = Vec::new();
        for entry in ENTRIES {
            let (sample, other) = (entry.sample(1, size), entry.sample(2, size));
            if !sample.inputs.is_empty() && !replays_rightly(&gpu, &sample, &other) {
                not_replayed.push(entry.0);
            }
        }
        not_replayed.retain(|name| !WAITING.iter().any(|own| name.starts_with(own)));
        assert_eq!(not_replayed, [""; 0], "{size:?}");
    }
}

/// These learn a size from their data, or change parameters.
const WAITING: [&str; 11] = [
    "nms",
    "nonzero",
    "sample_boxes",
    "anchor_targets",
    "roi_targets",
    "proposals",
    "detections",
    "dense_crf",
    "refine_mask",
    "MeanField",
    "nn::BatchNorm",
];

#[test]
fn work_that_is_split_and_staged_replays_to_the_same_bits() {
    let split = &open(GpuOptions::new().limits(gpus()[1].limits()).check(false));
    let (weight, calls) = (random(split, &[5, 5, 3, 3], 0), Calls::default());
    let plan = Plan::new(|[x]| calls.of(Ok([block(x, &weight)?])));
    for seed in 1..4 {
        let x = random(split, &[3, 5, 23, 37], seed);
        assert_eq!(bits(&plan.run([&x]).unwrap()[0]), bits(&block(&x, &weight).unwrap()));
    }
    assert_eq!(calls.count(), 1);
}

#[test]
fn a_replay_creates_nothing_and_leaves_earlier_outputs_alone() {
    let (gpu, calls) = (open(GpuOptions::new().check(false)), Calls::default());
    let weight = random(&gpu, &[5, 5, 3, 3], 0);
    let plan = Plan::new(|[x]| calls.of(Ok([block(x, &weight)?])));
    let inputs: Vec<_> = (1..5).map(|seed| random(&gpu, &[2, 5, 6, 11], seed)).collect();
    let outputs: Vec<_> = inputs.iter().map(|x| plan.run([x]).unwrap()).collect();
    for (x, [y]) in inputs.iter().zip(outputs) {
        assert_eq!(bits(&y), bits(&block(x, &weight).unwrap()));
    }
    assert_eq!(calls.count(), 1);

    let frame = || {
        let [y] = plan.run([&random(&gpu, &[2, 5, 6, 11], 9)]).unwrap();
        bits(&y)
    };
    let (first, _, before) = (frame(), frame(), internals::counts(&gpu));
    (0..5).for_each(|_| assert_eq!(frame(), first));
    let after = internals::counts(&gpu);
    assert_eq!((after.buffers, after.bind_groups), (before.buffers, before.bind_groups));
    assert_eq!(after.replays, before.replays + 5);
}

#[test]
fn eager_calls_in_a_loop_create_nothing_either() {
    let gpu = open(GpuOptions::new().check(false));
    let weight = random(&gpu, &[5, 5, 3, 3], 0);
    let frame = || bits(&block(&random(&gpu, &[2, 5, 6, 11], 1), &weight).unwrap());
    let (first, _, before) = (frame(), frame(), internals::counts(&gpu));
    (0..5).for_each(|_| assert_eq!(frame(), first));
    let after = internals::counts(&gpu);
    assert_eq!((after.buffers, after.bind_groups), (before.buffers, before.bind_groups));
    assert_eq!(after.waits, before.waits + 5, "a read waits once");
}

#[test]
fn an_input_is_not_mistaken_for_a_constant_or_another_input() {
    let [a, b] = [1, 2].map(|seed| random(gpu(), &[3, 3, 3, 3], seed));
    let conv = |x: &Tensor, weight: &Tensor| ops::conv2d(x, weight, None, Conv2d::new());
    // This leaves a packed copy on `a`, which must not stand in for the second input's.
    conv(&a, &a).unwrap();
    let function = |[x, y]: &[Tensor; 2]| Ok([conv(x, y)?, conv(y, &a)?, x.clone(), a.clone()]);
    let plan = Plan::new(function);
    for inputs in [[&a, &a], [&a, &b], [&b, &a], [&b, &b]] {
        let want = function(&inputs.map(Tensor::clone)).unwrap();
        assert_eq!(plan.run(inputs).unwrap().each_ref().map(bits), want.each_ref().map(bits));
    }
}

#[test]
fn a_changed_parameter_is_seen_even_if_another_thread_read_it() {
    let gpu = open(GpuOptions::new().check(false));
    let (parameters, calls) = (Parameters::new(&gpu, 1), Calls::default());
    let layer = Linear::builder(3, 2).build(&parameters).unwrap();
    let scale = parameters.buffer("scale", &random(&gpu, &[2], 1)).unwrap();
    let function = |x: &Tensor| {
        let factor = on_threads(1, |_| ops::exp(&scale.value())).remove(0)?;
        ops::mul(&layer.forward(x, Pass::inference())?, &factor)
    };
    let plan = Plan::new(|[x]| calls.of(Ok([function(x)?])));
    let x = random(&gpu, &[4, 3], 1);
    for (name, seed) in ["weight", "scale", "weight"].into_iter().zip(2..) {
        let changed = parameters.get(name).unwrap();
        changed.set(&random(&gpu, changed.value().shape(), seed)).unwrap();
        let want = bits(&function(&x).unwrap());
        (0..3).for_each(|_| assert_eq!(bits(&plan.run([&x]).unwrap()[0]), want));
    }
    assert_eq!(calls.count(), 3);
}

#[test]
fn a_function_that_cannot_be_replayed_runs_each_time_with_one_warning() {
    let [here, there] = gpus();
    let weight = Tensor::full(here, [1], 2.0f32).unwrap().tracked();
    let total = Parameters::new(here, 1).buffer("total", &weight.detached()).unwrap();
    type Function<'a> = dyn Fn(&Tensor) -> Result<Tensor> + Sync + 'a;
    let doublings: [&Function; 6] = [
        &|x| ops::mul(x, Pass::training(2).seed().unwrap() as f32),
        &|x| Tensor::full(here, [1], 2.0 * x.to_scalar::<f32>()?),
        &|x| ops::mul(&x.to_gpu(there)?, 2)?.to_gpu(here),
        &|x| on_threads(1, |_| ops::mul(x, 2)).remove(0),
        &|x| ops::mul(x, &weight),
        &|x| total.set(&ops::mul(x, 2)?).map(|()| total.value()),
    ];
    for double in doublings {
        let plan = Plan::new(|[x]| Ok([double(x)?]));
        let run = |x: f32| plan.run([&Tensor::full(here, [1], x)?])?[0].to_scalar::<f32>();
        let (results, warnings) = with_warnings(|| [1.0, 2.0, 3.0].map(run));
        assert_eq!(results, [2.0, 4.0, 6.0].map(Ok));
        assert!(
            matches!(&warnings[..], [only] if only.contains("cannot be replayed")),
            "{warnings:?}"
        );
    }
}

#[test]
fn gradients_flow_to_a_tracked_input_and_plans_nest() {
    let inner = Plan::new(|[x]| Ok([ops::mul(x, x)?]));
    let outer = Plan::new(|[x]| Ok([ops::add(&inner.run([x])?[0], 1)?]));
    for value in [1.0f32, 2.0, 3.0] {
        let x = Tensor::full(gpu(), [1], value).unwrap();
        assert_eq!(inner.run([&x]).unwrap()[0].to_scalar(), Ok(value * value));
        assert_eq!(outer.run([&x]).unwrap()[0].to_scalar(), Ok(value * value + 1.0));
        let x = x.tracked();
        let gradients = outer.run([&x]).unwrap()[0].backward().unwrap();
        assert_eq!(gradients.get(&x).unwrap().to_scalar(), Ok(2.0 * value));
    }
}

#[test]
fn a_fault_reaches_only_its_own_run_and_the_outputs_that_depend_on_it() {
    let plan = Plan::new(|[x]| Ok([ops::relu(&ops::add(x, i32::MAX)?)?, ops::relu(x)?]));
    let runs = [-1, 1, -1, 1].map(|x| (x, plan.run([&Tensor::full(gpu(), [1], x).unwrap()])));
    for (x, outputs) in runs {
        let [sum, plain] = outputs.unwrap().map(|output| output.to_scalar::<i32>());
        assert_eq!(plain, Ok(x.max(0)));
        match x {
            1 => assert!(matches!(sum, Err(Error::InvalidData { op: "add", .. })), "{sum:?}"),
            _ => assert_eq!(sum, Ok(i32::MAX - 1)),
        }
    }
}

#[test]
fn the_thread_that_replays_gets_the_warning() {
    let gpu = open(GpuOptions::new().check(false));
    let map = random(&gpu, &[1, 1, 4, 4], 1);
    let plan = Plan::new(|[rois]| Ok([Operator::new(ADAPTIVE, [1, 1], 1.0).forward(&map, rois)?]));
    let run =
        |image| bits(&plan.run([&rows(&[[image, 0.0, 0.0, 1.0, 1.0]]).upload(&gpu)]).unwrap()[0]);
    run(0.0);
    let (_, warnings) = on_threads(1, |_| with_warnings(|| run(7.0))).remove(0);
    assert!(warnings.len() == 1 && warnings[0].contains("row 0"), "{warnings:?}");
    assert_eq!(internals::counts(&gpu).replays, 1);
}

#[test]
fn threads_share_a_plan() {
    let weight = random(gpu(), &[5, 5, 3, 3], 0);
    let plan = Plan::new(|[x]| Ok([block(x, &weight)?]));
    on_threads(6, |thread| {
        for round in 0..12 {
            let x = random(gpu(), &[1, 5, 6, 4 + round % 3], (100 * thread + round) as u64);
            assert_eq!(bits(&plan.run([&x]).unwrap()[0]), bits(&block(&x, &weight).unwrap()));
        }
    });
}

#[test]
fn a_plan_is_bounded_and_gives_up_all_its_memory() {
    const BUDGET: u64 = 1 << 20;
    let gpu = open(GpuOptions::new().memory_budget(BUDGET).check(false));
    let weight = random(&gpu, &[5, 5, 3, 3], 0);
    let plan = Plan::new(|[x]| Ok([block(x, &weight)?]));
    let held_after = |side| {
        let x = random(&gpu, &[1, 5, 4, side], 1);
        assert_eq!(bits(&plan.run([&x]).unwrap()[0]), bits(&block(&x, &weight).unwrap()));
        drop(x);
        gpu.memory().in_use
    };
    let held: Vec<_> = (10..40).map(held_after).collect();
    assert!(held[0] < held[7] && held[29] == held[7], "{held:?}");

    let rest = Tensor::zeros(&gpu, [(BUDGET - 1024) as usize / 4]).unwrap();
    assert_eq!((gpu.memory().in_use, gpu.memory().pooled), (BUDGET, 0));
    drop(rest);
    assert_eq!(held_after(10), held[0]);
}

#[test]
fn a_replay_that_is_short_of_memory_makes_way_for_the_function() {
    let gpu = open(GpuOptions::new().check(false));
    let (x, weight) = (random(&gpu, &[1, 5, 4, 6], 1), random(&gpu, &[5, 5, 3, 3], 0));
    let plan = Plan::new(|[x]| Ok([block(x, &weight)?]));
    let want = bits(&plan.run([&x]).unwrap()[0]);
    for turn in 0..3 {
        internals::fail_allocations(&gpu, turn..turn + 1);
        assert_eq!(bits(&plan.run([&x]).unwrap()[0]), want);
    }
    assert_eq!(internals::counts(&gpu).replays, 0);
    internals::lose_device(&gpu);
    let result = plan.run([&x]).and_then(|[y]| y.to_vec::<f32>());
    assert!(matches!(result, Err(Error::DeviceLost { .. })), "{result:?}");
}
