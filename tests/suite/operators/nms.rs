use inbounds::ops::{self, Nms, Overlap};
use inbounds::{Gpu, Tensor};
use proptest::prelude::*;

use crate::support::{Random, assert_refused, gpu, gpus, seeded};

#[derive(Clone, Debug)]
pub struct Scene {
    pub boxes: Vec<[f32; 4]>,
    pub scores: Vec<f32>,
    pub classes: Option<Vec<i32>>,
    pub overlap: Overlap,
    pub threshold: f64,
}

impl Scene {
    /// The boxes in falling order of score.
    pub fn of(boxes: impl Into<Vec<[f32; 4]>>, threshold: f64) -> Self {
        let boxes = boxes.into();
        let scores = (0..boxes.len()).map(|index| -(index as f32)).collect();
        Self { boxes, scores, classes: None, overlap: Overlap::Union, threshold }
    }

    /// Boxes of up to 20 a side in a square `field`, many of whose scores tie.
    pub fn random(random: &mut Random, len: usize, field: f64, threshold: f64) -> Self {
        let mut one = || {
            let [x, y] = [(); 2].map(|()| random.between(-field / 2.0, field / 2.0));
            let [width, height] = [(); 2].map(|()| random.between(-1.0, 20.0));
            [x, y, x + width, y + height].map(|value| value as f32)
        };
        let boxes: Vec<_> = (0..len).map(|_| one()).collect();
        let scores = (0..len).map(|_| random.pick(0..len) as f32 / 7.0 - 9.0).collect();
        Self { scores, ..Self::of(boxes, threshold) }
    }

    pub fn conflict(&self, i: usize, j: usize) -> bool {
        let [a, b] = [i, j].map(|index| self.boxes[index].map(f64::from));
        let width = a[2].min(b[2]) - a[0].max(b[0]);
        let height = a[3].min(b[3]) - a[1].max(b[1]);
        let [area_a, area_b] = [a, b].map(|[x1, y1, x2, y2]| (x2 - x1) * (y2 - y1));
        let whole = match self.overlap {
            Overlap::Smaller => area_a.min(area_b),
            _ => area_a + area_b - width * height,
        };
        let same_class = self.classes.as_ref().is_none_or(|classes| classes[i] == classes[j]);
        same_class && width > 0.0 && height > 0.0 && width * height / whole > self.threshold
    }

    /// The valid boxes, by falling score.
    pub fn ranking(&self) -> Vec<usize> {
        let valid =
            |&i: &usize| !self.scores[i].is_nan() && self.boxes[i].iter().all(|v| v.is_finite());
        let mut order: Vec<_> = (0..self.boxes.len()).filter(valid).collect();
        order.sort_by(|&i, &j| self.scores[j].partial_cmp(&self.scores[i]).unwrap());
        order
    }

    pub fn expected(&self) -> Vec<usize> {
        let mut keep = Vec::new();
        for candidate in self.ranking() {
            if !keep.iter().any(|&kept| self.conflict(kept, candidate)) {
                keep.push(candidate);
            }
        }
        keep
    }

    pub fn run(&self, gpu: &Gpu) -> Vec<usize> {
        let len = self.boxes.len();
        let boxes = Tensor::from_slice(gpu, [len, 4], self.boxes.as_flattened()).unwrap();
        let scores = Tensor::from_slice(gpu, [len], &self.scores).unwrap();
        let classes = self.classes.as_ref().map(|ids| Tensor::from_slice(gpu, [len], ids).unwrap());
        let options = Nms::new(self.threshold).overlap(self.overlap);
        let options = classes.as_ref().map_or(options, |classes| options.classes(classes));
        let keep = ops::nms(&boxes, &scores, options).unwrap();
        assert_eq!(keep.shape(), [keep.len()]);
        keep.to_vec::<i32>().unwrap().into_iter().map(|index| index as usize).collect()
    }

    #[track_caller]
    fn check(&self) {
        let expected = self.expected();
        for gpu in gpus() {
            assert_eq!(self.run(gpu), expected);
        }
    }
}

fn overlaps() -> impl Strategy<Value = Overlap> {
    prop::sample::select(vec![Overlap::Union, Overlap::Smaller])
}

fn thresholds() -> impl Strategy<Value = f64> {
    prop::sample::select(vec![0.0, 1e-42, 0.1, 0.2, 0.3, 1.0 / 3.0, 0.5, 0.6, 0.7, 5.0 / 6.0, 1.0])
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn random_scenes(
        len in 0..400usize,
        field in 1.0..200.0,
        overlap in overlaps(),
        threshold in thresholds(),
        has_classes: bool,
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let class = |_| [i32::MIN, -1, 1 << 24, (1 << 24) + 1][random.pick(0..4)];
        let classes = has_classes.then_some((0..len).map(class).collect());
        Scene { classes, overlap, ..Scene::random(&mut random, len, field, threshold) }.check();
    }

    /// Whole coordinates make many overlaps equal the threshold, and powers of two keep them so.
    #[test]
    fn ties_at_any_scale_and_distance(
        exponents in [-149..104, -149..104],
        origin in prop::sample::select(vec![0.0, -7.0, 16e6]),
        overlap in overlaps(),
        threshold in thresholds(),
        seed: u64,
    ) {
        let mut scene = Scene::random(&mut Random::new(seed), 200, 12.0, threshold);
        for (index, value) in scene.boxes.as_flattened_mut().iter_mut().enumerate() {
            let whole = f64::from(*value / 2.0).round() + origin;
            *value = (whole * 2f64.powi(exponents[index % 2])) as f32;
        }
        Scene { overlap, ..scene }.check();
    }

    #[test]
    fn any_bits_as_boxes_and_scores(
        rows in prop::collection::vec(any::<[u32; 5]>(), 150),
        overlap in overlaps(),
        threshold in thresholds(),
    ) {
        let rows = rows.into_iter().map(|row| row.map(f32::from_bits));
        let upright = |[a, b, c, d, score]: [f32; 5]| ([a.min(c), b, a.max(c), d], score);
        let (boxes, scores) = rows.map(upright).unzip();
        Scene { boxes, scores, classes: None, overlap, threshold }.check();
    }

    #[test]
    fn a_threshold_just_beside_the_overlap_decides(
        scale in prop::sample::select(vec![1.0, 1e-30, 1e30, 3e38]),
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let mut edge = |sign: f64| (sign * scale * random.between(0.1, 1.0)) as f32;
        let boxes = [(); 2].map(|()| [-1.0, -1.0, 1.0, 1.0].map(&mut edge));
        let [a, b] = boxes.map(|corners| corners.map(|value| f64::from(value).abs()));
        let area = |[x1, y1, x2, y2]: [f64; 4]| (x1 + x2) * (y1 + y2);
        let shared = area(std::array::from_fn(|side| a[side].min(b[side])));
        let iou = shared / (area(a) + area(b) - shared);
        assert_eq!(Scene::of(boxes, iou).run(gpu()), [0, 1]);
        assert_eq!(Scene::of(boxes, iou * (1.0 - 1e-14)).run(gpu()), [0]);
    }
}

#[test]
fn several_blocks_and_a_long_sort() {
    Scene::random(&mut Random::new(1), 1100, 150.0, 0.3).check();
    let mut scene = Scene::random(&mut Random::new(3), 5000, 300.0, 0.2);
    scene.classes = Some((0..5000).map(|index| index % 3).collect());
    scene.boxes.iter_mut().step_by(9).for_each(|corners| corners[2] = f32::NAN);
    assert_eq!(scene.run(gpu()), scene.expected());
    let scene = Scene::random(&mut Random::new(2), 40_000, 25.0, 0.05);
    let scene = Scene { overlap: Overlap::Smaller, ..scene };
    // Empty boxes are all kept, and would make the definition slow.
    let boxes = scene.boxes.iter().map(|&[x1, y1, x2, y2]| [x1, y1, x2 + 2.0, y2 + 2.0]).collect();
    let scene = Scene { boxes, ..scene };
    assert_eq!(scene.run(gpu()), scene.expected());
}

#[test]
fn chains_twins_and_disjoint_boxes_across_blocks() {
    let row =
        |step: f32| (0..2100).map(move |i| [i as f32 * step, 0.0, i as f32 * step + 4.0, 1.0]);
    let keep = |step| Scene::of(row(step).collect::<Vec<_>>(), 0.5).run(gpu());
    assert_eq!(keep(0.0), [0]);
    assert_eq!(keep(1.0), (0..2100).step_by(2).collect::<Vec<_>>());
    assert_eq!(keep(4.0), (0..2100).collect::<Vec<_>>());
}

/// Runs of near twins, in falling order of score, each far from the others.
fn clusters(lengths: &[usize]) -> Scene {
    let mut random = Random::new(4);
    let places = lengths.iter().enumerate().flat_map(|(place, &len)| vec![place; len]);
    let boxes = places.map(|place| {
        let [x, y] = [100.0 * place as f64, 0.0].map(|start| start + random.between(0.0, 20.0));
        [x, y, x + 50.0, y + 50.0].map(|value| value as f32)
    });
    Scene::of(boxes.collect::<Vec<_>>(), 0.5)
}

#[test]
fn long_runs_of_suppressed_boxes_between_kept_ones() {
    // Under tiny limits, the first stage has 512 boxes.
    clusters(&[300, 3, 350, 1, 40]).check();
    let mut lengths = vec![5000, 3, 18_000];
    lengths.extend([1; 500].into_iter().chain([5000, 1, 900]));
    let mut scene = clusters(&lengths);
    scene.scores.iter_mut().step_by(13).for_each(|score| *score = f32::NAN);
    assert_eq!(scene.run(gpu()), scene.expected());
    let mut scene = clusters(&[5000, 2, 9000, 700, 1]);
    scene.classes = Some((0..scene.boxes.len() as i32).map(|index| index % 3).collect());
    assert_eq!(scene.run(gpu()), scene.expected());
}

#[test]
fn blocks_are_as_many_as_the_kept_boxes_need() {
    let blocks = |lengths: [usize; 3]| {
        let scene = clusters(&lengths);
        let (keep, profile) = gpu().profile(|| scene.run(gpu()));
        assert_eq!(keep, scene.expected());
        let kernels = profile.calls().iter().flat_map(|call| &call.kernels);
        let resolving = kernels.filter(|kernel| kernel.name.starts_with("nms/resolve"));
        resolving.map(|kernel| kernel.launches).sum::<usize>()
    };
    let (some, many) = (blocks([20_000, 1, 1]), blocks([60_000, 1, 1]));
    assert!(some > 0 && many <= some + 1 && many < 10, "{some} and {many}");
}

#[test]
fn every_score_but_nan_has_its_place() {
    let (inf, tiny) = (f32::INFINITY, f32::from_bits(1));
    let scores = vec![-0.0, -inf, tiny, f32::NAN, 0.0, inf, -tiny, -0.0, 2.0 * tiny, -f32::NAN];
    let scene = Scene { scores, ..Scene::of([[0.0; 4]; 10], 0.5) };
    assert_eq!(scene.run(gpu()), [5, 8, 2, 0, 4, 7, 6, 1]);
}

#[test]
fn no_boxes_or_no_valid_ones_keep_nothing() {
    assert!(Scene::of([], 0.5).run(gpu()).is_empty());
    assert!(Scene::of([[0.0, 0.0, f32::INFINITY, 1.0]], 0.5).run(gpu()).is_empty());
}

#[test]
fn nms_refuses_bad_arguments() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (boxes, scores, usual) = (zeros(&[3, 4]), zeros(&[3]), Nms::new(0.5));
    let nms = |options| ops::nms(&boxes, &scores, options);
    assert_refused!(nms(Nms::new(f64::NAN)), InvalidArgument, ["nms", "NaN"]);
    assert_refused!(nms(Nms::new(-0.1)), InvalidArgument, ["-0.1"]);
    assert_refused!(nms(usual.classes(&scores)), DType, ["classes", "i32"]);
    let classes = Tensor::full(gpu(), [2], 0).unwrap();
    assert_refused!(nms(usual.classes(&classes)), Shape, ["classes", "[2]", "[3]"]);
    assert_refused!(ops::nms(&zeros(&[3, 5]), &scores, usual), Shape, ["[3, 5]", "[N, 4]"]);
    assert_refused!(ops::nms(&boxes, &zeros(&[4]), usual), Shape, ["scores", "[4]"]);
    let many = (1 << 20) + 1;
    assert_refused!(ops::nms(&zeros(&[many, 4]), &zeros(&[many]), usual), TooLarge, ["1048576"]);
}
