use inbounds::ops::{self, Angles, NmsRotated, RotatedOverlap};
use inbounds::{Gpu, Tensor};

use super::{CONVENTIONS, DEGREES, Shape, direction, has_area, polygon_iou, random_shapes};
use super::{rounded, table};
use crate::support::{Array, Random, assert_refused, gpu, gpus};

#[derive(Clone, Debug)]
pub struct Scene {
    pub boxes: Vec<Shape>,
    pub scores: Vec<f64>,
    pub classes: Option<Vec<i32>>,
    pub angles: Angles,
    pub overlap: RotatedOverlap,
    pub fast: bool,
    pub threshold: f64,
}

/// One minus the Hellinger distance, from the covariance matrices, with ultralytics' epsilons.
fn prob_iou(a: Shape, b: Shape, angles: Angles) -> f64 {
    const EPSILON: f64 = 1e-7;
    let [first, second] = [a, b].map(|[_, _, w, h, angle]| {
        let ([cos, sin], [u, v]) = (direction(angle, angles), [w * w / 12.0, h * h / 12.0]);
        [u * cos * cos + v * sin * sin, u * sin * sin + v * cos * cos, (u - v) * cos * sin]
    });
    let sum @ [xx, yy, xy] = [0, 1, 2].map(|entry| first[entry] + second[entry]);
    let determinant = |[xx, yy, xy]: [f64; 3]| xx * yy - xy * xy;
    let [x, y] = [a[0] - b[0], a[1] - b[1]];
    let apart = (yy * x * x + xx * y * y - 2.0 * xy * x * y) / (determinant(sum) + EPSILON);
    let each = 4.0 * (determinant(first) * determinant(second)).sqrt();
    let distance = apart / 4.0 + (determinant(sum) / (each + EPSILON) + EPSILON).ln() / 2.0;
    1.0 - (1.0 - (-distance.clamp(EPSILON, 100.0)).exp() + EPSILON).sqrt()
}

impl Scene {
    /// The boxes in falling order of score.
    fn of(boxes: impl Into<Vec<Shape>>, threshold: f64) -> Self {
        let boxes: Vec<_> = boxes.into().into_iter().map(rounded).collect();
        let scores = (0..boxes.len()).map(|index| -(index as f64)).collect();
        let overlap = RotatedOverlap::Union;
        Self { boxes, scores, classes: None, angles: DEGREES, overlap, fast: false, threshold }
    }

    /// Many boxes are near copies of others, and many scores tie.
    pub fn random(random: &mut Random, len: usize, field: f64, threshold: f64) -> Self {
        let mut boxes = random_shapes(random, len, field);
        for index in len / 2..len {
            let spread = random.between(0.0, 2.0).powi(2);
            boxes[index] = boxes[random.pick(0..index)].map(|v| v + random.between(0.0, spread));
        }
        let scores = (0..len).map(|_| random.pick(0..len) as f64).collect();
        Self { scores, ..Self::of(boxes, threshold) }
    }

    fn scaled(self, scale: f64) -> Self {
        let scaled =
            |&[x, y, w, h, angle]: &Shape| [x * scale, y * scale, w * scale, h * scale, angle];
        Self { boxes: self.boxes.iter().map(scaled).map(rounded).collect(), ..self }
    }

    fn conflict(&self, i: usize, j: usize) -> bool {
        let [a, b] = [self.boxes[i], self.boxes[j]];
        let measure = if self.overlap == RotatedOverlap::Union { polygon_iou } else { prob_iou };
        self.classes.as_ref().is_none_or(|classes| classes[i] == classes[j])
            && measure(a, b, self.angles) > self.threshold
            && has_area(a)
            && has_area(b)
    }

    pub fn expected(&self) -> Vec<usize> {
        let valid =
            |&i: &usize| !self.scores[i].is_nan() && self.boxes[i].iter().all(|v| v.is_finite());
        let mut order: Vec<_> = (0..self.boxes.len()).filter(valid).collect();
        order.sort_by(|&i, &j| self.scores[j].total_cmp(&self.scores[i]));
        let mut keep = Vec::new();
        for (place, &candidate) in order.iter().enumerate() {
            let rivals = if self.fast { &order[..place] } else { &keep };
            if !rivals.iter().any(|&rival| self.conflict(rival, candidate)) {
                keep.push(candidate);
            }
        }
        keep
    }

    pub fn inputs(&self) -> [Array; 2] {
        [table(&self.boxes), Array::new([self.scores.len()], self.scores.clone())]
    }

    pub fn run(&self, gpu: &Gpu) -> Vec<usize> {
        let [boxes, scores] = self.inputs().map(|input| input.upload(gpu));
        let upload = |ids: &Vec<i32>| Tensor::from_slice(gpu, [ids.len()], ids).unwrap();
        let classes = self.classes.as_ref().map(upload);
        let options =
            NmsRotated::new(self.threshold, self.angles).overlap(self.overlap).fast(self.fast);
        let options = classes.as_ref().map_or(options, |classes| options.classes(classes));
        let keep = ops::nms_rotated(&boxes, &scores, options).unwrap();
        keep.to_vec::<i32>().unwrap().into_iter().map(|index| index as usize).collect()
    }
}

#[test]
fn random_scenes_with_every_option() {
    let random = &mut Random::new(1);
    for (index, threshold) in
        [0.0, 0.005, 0.1, 0.3, 0.5, 0.7, 0.9].repeat(4).into_iter().enumerate()
    {
        let len = random.pick(100..330);
        let mut scene = Scene {
            classes: (index % 3 == 0).then(|| (0..len).map(|_| random.pick(0..2) as i32).collect()),
            angles: CONVENTIONS[index / 7],
            overlap: [RotatedOverlap::Union, RotatedOverlap::Gaussian][index % 2],
            fast: index % 4 >= 2,
            ..Scene::random(random, len, 120.0, threshold)
        };
        (0..5)
            .for_each(|column| scene.boxes[column][column] = [f64::NAN, f64::INFINITY][index % 2]);
        scene.scores[5] = f64::NAN;
        let expected = scene.expected();
        for gpu in gpus() {
            assert_eq!(scene.run(gpu), expected, "scene {index}");
        }
    }
}

#[test]
fn scenes_of_any_scale() {
    for scale in [1e-40, 1e-22, 1e-4, 3e-3, 2e-2, 1e9, 1e36] {
        for overlap in [RotatedOverlap::Union, RotatedOverlap::Gaussian] {
            let scene = Scene { overlap, ..Scene::random(&mut Random::new(2), 150, 60.0, 0.6) };
            let scene = scene.scaled(scale);
            assert_eq!(scene.run(gpu()), scene.expected(), "{overlap:?} at {scale}");
        }
    }
}

#[test]
fn a_chain_across_blocks_tells_greedy_from_fast() {
    let chain: Vec<_> = (0..4200).map(|i| [f64::from(i), f64::from(i), 6.0, 1.0, 45.0]).collect();
    let greedy = Scene::of(chain, 0.5);
    assert_eq!(greedy.run(gpu()), (0..4200).step_by(2).collect::<Vec<_>>());
    assert_eq!(Scene { fast: true, ..greedy }.run(gpu()), [0]);
}

#[test]
fn long_runs_of_suppressed_boxes_leave_both_rules_as_they_are() {
    let random = &mut Random::new(3);
    // Twins, a chain that tells the rules apart, and more twins. The first stage has 4,096.
    let mut boxes = vec![[-50.0, 0.0, 9.0, 4.0, 20.0]; 4060];
    boxes.extend((0..101).map(|i| [f64::from(i), f64::from(i), 6.0, 1.0, 45.0]));
    boxes.extend((0..100).map(|_| [random.pick(1..5) as f64 * -50.0, 0.0, 9.0, 4.0, 20.0]));
    for fast in [false, true] {
        let scene = Scene { fast, ..Scene::of(boxes.clone(), 0.5) };
        assert_eq!(scene.run(gpu()), scene.expected());
    }
}

#[test]
fn an_overlap_at_the_threshold_suppresses_only_in_fast_nms() {
    for tenths in 1..=10 {
        let width = f64::from(tenths);
        let boxes = [[3.0, 4.0, 10.0, 7.0, 33.0], [3.0, 4.0, 7.0, width, 123.0]];
        let scene = Scene::of(boxes, width / 10.0);
        assert_eq!(scene.run(gpu()), [0, 1]);
        assert_eq!(Scene { threshold: scene.threshold - 1e-5, ..scene.clone() }.run(gpu()), [0]);
        assert_eq!(Scene { fast: true, ..scene }.run(gpu()), [0]);
    }
}

#[test]
fn nms_rotated_takes_no_boxes_and_refuses_bad_arguments() {
    for fast in [false, true] {
        assert!(Scene { fast, ..Scene::of([], 0.5) }.run(gpu()).is_empty());
    }
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let nms = |columns, threshold| {
        ops::nms_rotated(&zeros(&[3, columns]), &zeros(&[3]), NmsRotated::new(threshold, DEGREES))
    };
    assert_refused!(nms(4, 0.5), Shape, ["nms_rotated", "[3, 4]", "[N, 5]"]);
    assert_refused!(nms(5, f64::NAN), InvalidArgument, ["iou_threshold", "NaN"]);
}
