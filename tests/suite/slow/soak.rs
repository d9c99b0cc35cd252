//! Random valid and invalid calls on eight threads.

use inbounds::ops::{self, Conv2d, ConvTranspose2d, Nms, Pool2d, RoiAlign, RoiPool};
use inbounds::{Error, Gpu, GpuOptions, Result, Tensor};

use crate::catalogue::{ENTRIES, Results, Sample, Size, faulty};
use crate::support::{Random, assert_refused, gpu, on_threads, open};

const THREADS: usize = 8;
const BUDGET: u64 = 16 << 20;

/// A call with its inputs, which all threads share, and its checked results.
struct Known {
    sample: Sample,
    inputs: Vec<Tensor>,
    results: Results,
}

struct Soak {
    gpu: Gpu,
    known: Vec<Known>,
    /// Fits no argument, being of another device or of another type.
    strangers: [Tensor; 2],
    /// `[1, 1, 4, 4]`, and `[1, 5]`.
    image: Tensor,
    rois: Tensor,
}

impl Soak {
    fn new(samples_each: u64) -> Self {
        let device = open(GpuOptions::new().memory_budget(BUDGET));
        let mut random = Random::new(1);
        let mut known = Vec::new();
        for entry in ENTRIES {
            for seed in 0..samples_each {
                let size = Size { images: random.pick(0..9).div_ceil(4), side: random.pick(4..9) };
                let sample = entry.sample(seed, size);
                let results = sample.check(sample.run(&device));
                known.push(Known { inputs: sample.upload(&device).unwrap(), sample, results });
            }
        }
        let strangers =
            [Tensor::zeros(gpu(), [1]), Tensor::full(&device, [1], 1)].map(Result::unwrap);
        let [image, rois] = [&[1, 1, 4, 4][..], &[1, 5]].map(|s| random.array(s).upload(&device));
        Self { gpu: device, known, strangers, image, rois }
    }

    fn call(&self, random: &mut Random) {
        let Known { sample, inputs, results } = &self.known[random.pick(0..self.known.len())];
        let run = |inputs: &[Tensor]| Results::read(&sample.call(&self.gpu, inputs)?);
        let victim = random.pick(0..inputs.len().max(1));
        let with = |tensor| run(&[&inputs[..victim], &[tensor], &inputs[victim + 1..]].concat());
        match random.pick(0..100) {
            0..5 => assert!(sample.run(&self.gpu).unwrap() == *results, "{}", sample.name),
            5..10 => drop(sample.call(&self.gpu, inputs).unwrap()),
            10..15 if !inputs.is_empty() => {
                let faulty = faulty(&self.gpu, inputs[victim].shape()).unwrap();
                assert_refused!(with(faulty), InvalidData, ["row 0"]);
            }
            15..35 if inputs.len() > 1 => {
                assert_user_error(with(self.strangers[random.pick(0..2)].clone()));
            }
            35..55 => assert_user_error(self.call_with_bad_options(random)),
            _ => assert!(run(inputs).unwrap() == *results, "{}", sample.name),
        }
    }

    /// One option is surely invalid, and the others may be anything.
    fn call_with_bad_options(&self, random: &mut Random) -> Result<Tensor> {
        let Self { image, rois, .. } = self;
        let bad = [0, 1 << 31, usize::MAX - 1, usize::MAX][random.pick(0..4)];
        let sizes = [0, 1, 2, 3, 65_537, (1 << 31) - 1, 1 << 31, usize::MAX];
        let [a, b, c] = [(); 3].map(|()| sizes[random.pick(0..sizes.len())]);
        let scale = [f64::NAN, -1.0, f64::NEG_INFINITY][random.pick(0..3)];
        let conv = Conv2d::new().dilation([a, b]).padding([c, b, a, c]);
        let transposed = ConvTranspose2d::new().output_padding([a, b]).stride(c);
        match random.pick(0..10) {
            0 => ops::conv2d(image, image, None, conv.stride([c, bad])),
            1 => ops::conv2d_backward_input(image, image, [a, b, c, bad], conv.groups(bad)),
            2 => ops::conv_transpose2d(image, image, None, transposed.dilation(bad)),
            3 => ops::max_pool2d(image, Pool2d::new([a, bad]).stride(b).padding(c)),
            4 => ops::roi_pool(image, rois, RoiPool::new([a, b]).spatial_scale(scale)),
            5 => ops::roi_align(image, rois, RoiAlign::new([a, b]).sampling_ratio(bad)),
            6 => ops::nms(&image.reshape([4, 4])?, rois, Nms::new(scale)),
            7 => ops::softmax(image, bad.max(4)),
            8 => image.reshape([a, b, bad]),
            _ => Tensor::zeros(&self.gpu, [a.max(1), BUDGET as usize / 4 - 1]),
        }
    }

    /// Makes `calls` calls, and returns the bytes that the budget still counts afterwards.
    fn round(&self, seed: usize, calls: usize) -> u64 {
        on_threads(THREADS, |thread| {
            let mut random = Random::new((seed * THREADS + thread) as u64);
            (0..calls / THREADS).for_each(|_| self.call(&mut random));
        });
        self.gpu.trim_memory().unwrap();
        self.gpu.memory().in_use + self.gpu.memory().pooled
    }
}

#[track_caller]
fn assert_user_error<T>(result: Result<T>) {
    use Error::{Budget, DType, InvalidArgument, Shape, TooLarge, WrongDevice};
    match result.err().expect("an invalid call succeeded") {
        Shape { .. } | DType { .. } | InvalidArgument { .. } | WrongDevice { .. } => {}
        TooLarge { .. } | Budget { .. } => {}
        error => panic!("{error}"),
    }
}

#[test]
fn every_argument_of_another_device_or_type_is_refused() {
    let Soak { gpu, known, strangers, .. } = Soak::new(1);
    for Known { sample, inputs, .. } in known.iter().filter(|known| known.inputs.len() > 1) {
        for (victim, stranger) in (0..inputs.len()).flat_map(|i| [(i, 0), (i, 1)]) {
            let mut inputs = inputs.clone();
            inputs[victim] = strangers[stranger].clone();
            let result = sample.call(&gpu, &inputs).and_then(|results| Results::read(&results));
            assert!(result.is_err(), "{} took stranger {stranger} as input {victim}", sample.name);
            assert_user_error(result);
        }
    }
}

#[test]
fn two_thousand_calls_give_no_wrong_result_and_leak_nothing() {
    let soak = Soak::new(2);
    let before = soak.round(0, 0);
    assert_eq!(soak.round(1, 2000), before);
}

fn resident_bytes() -> u64 {
    let (mut system, id) = (sysinfo::System::new(), sysinfo::get_current_pid().unwrap());
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[id]), false);
    system.process(id).unwrap().memory()
}

#[test]
#[ignore = "slow"]
fn a_hundred_thousand_calls_give_no_wrong_result_in_flat_memory() {
    // The resident set is the whole process's, so the other slow tests must not share it.
    if !crate::support::is_child() {
        let name = "slow::soak::a_hundred_thousand_calls_give_no_wrong_result_in_flat_memory";
        // With an arena for each thread, glibc holds on to more freed memory in every round.
        return print!("{}", crate::support::run_as_child(name, &[("MALLOC_ARENA_MAX", "1")]));
    }
    let soak = Soak::new(20);
    let before = soak.round(0, 0);
    let round = |seed| {
        assert_eq!(soak.round(seed, 10_000), before);
        resident_bytes()
    };
    let resident: Vec<_> = (1..=10).map(round).collect();
    println!(
        "resident KiB after each round: {:?}",
        resident.iter().map(|b| b >> 10).collect::<Vec<_>>()
    );
    // The first rounds fill the allocators' caches. After them, 120 bytes a call would show.
    assert!(resident[9] <= resident[2] + (8 << 20), "{resident:?}");
}
