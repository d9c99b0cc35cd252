//! The calls of the detector parts.

use inbounds::detection::{self, Anchors, Sampler};
use inbounds::{Gpu, Tensor};

use super::losses::row_gradients;
use super::{Sample, Size};
use crate::detection::definition::{
    Coding, Matching, Row, UPRIGHT, clip, columns_of, list, random_boxes, rows, table,
};
use crate::detection::selection::Head;
use crate::detection::targets::{Batch, as_rois, hardest};
use crate::detection::{matching, targets};
use crate::support::{Array, Random, indices};

const CODING: Coding = Coding::of(UPRIGHT);

fn boxes(random: &mut Random, Size { images, side }: Size) -> Array {
    random_boxes(random, UPRIGHT, images * side * side * 3 / 4, 60.0)
}

pub fn anchors(_: &mut Random, Size { images, side }: Size) -> Sample {
    let (size, options) = ([images * side, side], Anchors::new(2, &[6.0], &[1.0]).offset(0));
    let forward = move |gpu: &Gpu, _: &[Tensor]| Ok(vec![detection::anchors(gpu, size, &options)?]);
    let around = |[y, x]: [f64; 2]| vec![x - 3.0, y - 3.0, x + 3.0, y + 3.0];
    let define =
        move |_: &[Array]| [table(4, indices(size).map(|at| around(at.map(|i| 2.0 * i as f64))))];
    Sample::of_any_results([], forward, define)
}

pub fn per_anchor(random: &mut Random, Size { images, side }: Size) -> Sample {
    let inputs =
        [random.array([images, 4, side, side]), random.array([images, 2 * side * side, 2])];
    let define = move |a: &[Array]| {
        let [mut output, mut gradient] = [&a[1], &a[0]].map(|like| Array::zeros(&like.shape));
        for from @ [image, channel, y, x] in indices(a[0].dims()) {
            let to = [image, (y * side + x) * 2 + channel / 2, channel % 2];
            (output[to], gradient[from]) = (a[0][from], a[1][to]);
        }
        [output, gradient]
    };
    Sample::new(inputs, 1, |t| detection::per_anchor(&t[0], 2), define)
}

fn coded(input: &Array, references: &Array, define: fn(Coding, &[f64], &[f64]) -> Row) -> Array {
    table(4, rows(input).iter().zip(rows(references)).map(|(row, from)| define(CODING, row, &from)))
}

pub fn encode_boxes(random: &mut Random, size: Size) -> Sample {
    let forward = |t: &[Tensor]| detection::encode_boxes(&t[0], &t[1], CODING.options());
    let inputs = [(); 2].map(|()| boxes(random, size));
    Sample::new(inputs, 0, forward, |a| [coded(&a[0], &a[1], Coding::encode)])
}

pub fn decode_boxes(random: &mut Random, size: Size) -> Sample {
    let references = boxes(random, size);
    let [deltas, upstream] = [(); 2].map(|()| random.array(&references.shape));
    let forward = |t: &[Tensor]| detection::decode_boxes(&t[0], &t[1], CODING.options());
    Sample::new([deltas, references, upstream], 1, forward, |a| {
        let define = |deltas: &Array| coded(deltas, &a[1], Coding::decode);
        [define(&a[0]), row_gradients(&a[0], a[0].shape[0], &a[2], define)]
    })
}

pub fn clip_boxes(random: &mut Random, size: Size) -> Sample {
    let define =
        |a: &[Array]| [table(4, rows(&a[0]).iter().map(|row| clip(UPRIGHT, row, [40, 50])))];
    Sample::new(
        [boxes(random, size)],
        0,
        |t| detection::clip_boxes(&t[0], [40, 50], UPRIGHT),
        define,
    )
}

pub fn match_boxes(random: &mut Random, size: Size) -> Sample {
    const MATCHING: Matching = Matching::of(UPRIGHT);
    let inputs = [boxes(random, size), random_boxes(random, UPRIGHT, 3, 60.0)];
    let forward = |_: &Gpu, t: &[Tensor]| {
        detection::match_boxes(&t[0], &t[1], UPRIGHT, MATCHING.options()).map(matching::tensors_of)
    };
    Sample::of_any_results(inputs, forward, |a| {
        columns_of(&MATCHING.define(&rows(&a[0]), &rows(&a[1])))
    })
}

pub fn sample_boxes(random: &mut Random, Size { images, side }: Size) -> Sample {
    let len = images * side;
    let forward = move |t: &[Tensor]| {
        let verdicts = Tensor::full(t[0].gpu(), [len], 0)?;
        detection::sample_boxes(&verdicts, Sampler::new(3, 0.5, 1).hard_negatives(&t[0]))
    };
    let define = move |a: &[Array]| {
        [list(hardest((0..len).collect(), &a[0], 3).into_iter().map(|i| i as f64))]
    };
    Sample::new([random.array([len])], 0, forward, define)
}

/// Each image has one object, which only one box overlaps, so that nothing is left to chance.
pub fn targets(are_rois: bool, random: &mut Random, Size { images, side }: Size) -> Sample {
    let len = if are_rois { images * side } else { side };
    let mut batch = Batch::random(random, UPRIGHT, len, &vec![0; images], are_rois);
    batch.objects.fill(vec![vec![100.0, 100.0, 120.0, 130.0]]);
    if !are_rois {
        batch.boxes.values[..4].copy_from_slice(&[102.0, 97.0, 121.0, 125.0]);
    }
    let inputs = [batch.boxes.clone(), random.array(&[images, len][usize::from(are_rois)..])];
    let same = batch.clone();
    let forward = move |_: &Gpu, t: &[Tensor]| {
        batch.run(&t[0], Sampler::new(4, 0.5, 1).hard_negatives(&t[1])).map(targets::tensors_of)
    };
    Sample::of_any_results(inputs, forward, move |a| {
        same.define(|[positives, negatives]| [positives, hardest(negatives, &a[1], 3)].concat())
    })
}

pub fn proposals(random: &mut Random, Size { images, side }: Size) -> Sample {
    let anchors = random_boxes(random, UPRIGHT, side, 40.0);
    let inputs = [anchors, random.array([images, side]), random.array([images, side, 4])];
    let [head, same] = [(); 2].map(|()| Head::new(UPRIGHT, images));
    let forward = move |_: &Gpu, t: &[Tensor]| {
        head.propose(t, &[side], 4).map(|found| vec![found.rois, found.scores])
    };
    Sample::of_any_results(inputs, forward, move |a| same.define_proposals(a, &[side], 4))
}

pub fn detections(random: &mut Random, Size { images, side }: Size) -> Sample {
    let (len, [head, same]) = (images * side, [(); 2].map(|()| Head::new(UPRIGHT, images)));
    let boxes = random_boxes(random, UPRIGHT, len, 40.0);
    let inputs = [as_rois(random, &boxes, images), random.array([len, 3]), random.array([len, 12])];
    let forward = move |_: &Gpu, t: &[Tensor]| {
        head.detect(t).map(|found| vec![found.boxes, found.scores, found.labels])
    };
    Sample::of_any_results(inputs, forward, move |a| same.define_detections(a)[..3].to_vec())
}
