//! Anchors, coding and clipping.

use inbounds::detection::{self, Anchors, BoxCoder, BoxFormat};
use inbounds::{Tensor, ops};

use super::definition::{Coding, DEGREES, RADIANS, UPRIGHT, clip, iou, random_boxes, rows, table};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices};

/// Random boxes, of which the first are not finite, inverted or empty.
pub fn with_bad_rows(random: &mut Random, format: BoxFormat, count: usize) -> Array {
    let mut boxes = random_boxes(random, format, count, 60.0);
    let last = format.columns() - 1;
    let start = if format == UPRIGHT { boxes[[3, 0]] } else { 0.0 };
    let faults = [(0, f64::NAN), (last, f64::INFINITY), (3, -90.0), (2, start)];
    faults.into_iter().enumerate().for_each(|(row, (column, value))| boxes[[row, column]] = value);
    boxes
}

#[test]
fn anchors_run_by_cell_then_size_ratio_and_turn() {
    let (sizes, ratios, turns) = ([8.0, 20.0], [0.25, 1.0, 4.0], [-30.0, 45.0]);
    let BoxFormat::Rotated(angles) = DEGREES else { unreachable!() };
    let upright = Anchors::new([4, 6], &sizes, &ratios);
    let rotated = upright.clone().rotated(angles, &turns).offset(0);
    assert_eq!((upright.per_cell(), rotated.per_cell()), (6, 12));
    let sides = |size: usize, ratio: usize| {
        [[2.0, 0.5], [1.0, 1.0], [0.5, 2.0]][ratio].map(|f| f * sizes[size])
    };
    for gpu in gpus() {
        let expected = indices([7, 11, 2, 3]).map(|[y, x, size, ratio]| {
            let ([w, h], x, y) = (sides(size, ratio), 6.0 * x as f64 + 3.0, 4.0 * y as f64 + 2.0);
            vec![x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0]
        });
        table(4, expected)
            .assert_matches(&detection::anchors(gpu, [7, 11], &upright).unwrap(), "upright");
        let expected = indices([7, 11, 2, 3, 2]).map(|[y, x, size, ratio, turn]| {
            [&[6.0 * x as f64, 4.0 * y as f64][..], &sides(size, ratio), &[turns[turn]]].concat()
        });
        table(5, expected)
            .assert_matches(&detection::anchors(gpu, [7, 11], &rotated).unwrap(), "rotated");
    }
}

#[test]
fn a_head_s_output_takes_the_order_of_the_anchors() {
    let define = |a: &[Array]| {
        let values = indices([2, 3, 5, 3, 4]).map(|[b, y, x, k, v]| a[0][[b, 4 * k + v, y, x]]);
        Array::new([2, 45, 4], values.collect())
    };
    let head = Random::new(1).array([2, 12, 3, 5]);
    check_gradients("per_anchor", &[head], define, |t| detection::per_anchor(&t[0], 4));
}

#[test]
fn a_box_that_overflows_as_it_is_decoded_is_all_nan() {
    let [deltas, reference] = [[3e38, 0.0, 0.0, 0.0], [0.0, 0.0, 1e9, 1e9]]
        .map(|row| Array::new([1, 4], row.into()).upload(gpu()));
    let decoded = detection::decode_boxes(&deltas, &reference, Coding::of(UPRIGHT).options());
    Array::new([1, 4], vec![f64::NAN; 4]).assert_matches(&decoded.unwrap(), "the box");
}

#[test]
fn coding_matches_the_definition_for_any_box() {
    let mut random = Random::new(2);
    for (format, [swap, own]) in
        [UPRIGHT, DEGREES, RADIANS].into_iter().flat_map(|f| indices([2, 2]).map(move |i| (f, i)))
    {
        let coding = Coding { swap_sides: swap == 1, own_axes: own == 1, ..Coding::of(format) };
        let (coder, columns, what) = (coding.options(), format.columns(), format!("{coding:?}"));
        let boxes = with_bad_rows(&mut random, format, 301);
        let references = rows(&with_bad_rows(&mut random, format, 301)).into_iter().rev();
        let references = table(columns, references);
        let mut deltas = random.array([301, columns]).map(|value| 4.0 * value);
        (deltas[[9, 2]], deltas[[10, 0]], deltas[[11, 3]]) = (f64::NAN, f64::INFINITY, -1e30);
        let pairs = |input| rows(input).into_iter().zip(rows(&references));
        for gpu in gpus() {
            let from = references.upload(gpu);
            let encoded = detection::encode_boxes(&boxes.upload(gpu), &from, coder).unwrap();
            table(columns, pairs(&boxes).map(|(b, r)| coding.encode(&b, &r)))
                .assert_matches(&encoded, &what);
            let decoded = detection::decode_boxes(&deltas.upload(gpu), &from, coder).unwrap();
            table(columns, pairs(&deltas).map(|(d, r)| coding.decode(&d, &r)))
                .assert_matches(&decoded, &what);

            let again = Array::read(&detection::decode_boxes(&encoded, &from, coder).unwrap());
            for (before, after) in
                &rows(&boxes).into_iter().zip(rows(&again)).collect::<Vec<_>>()[4..297]
            {
                assert!(iou(format, before, after) > 0.9999, "{what}: {before:?} became {after:?}");
            }
        }
    }
}

#[test]
fn growth_is_clamped_and_angles_wrap_exactly() {
    let tensor = |row: [f32; 5]| Tensor::from_slice(gpu(), [1, 5], &row).unwrap();
    let (coder, anchor) = (BoxCoder::new(DEGREES), tensor([5.0, 6.0, 2.0, 4.0, 10.0]));
    let grown =
        detection::decode_boxes(&tensor([0.0, 0.0, 1e30, 5.0, 0.0]), &anchor, coder).unwrap();
    table(5, [vec![5.0, 6.0, 125.0, 250.0, 10.0]]).assert_matches(&grown, "grown");
    for angle in [-20.0, 160.0, 340.0, 15_999_820.0] {
        let deltas =
            detection::encode_boxes(&tensor([5.0, 6.0, 2.0, 4.0, angle]), &anchor, coder).unwrap();
        table(5, [vec![0.0, 0.0, 0.0, 0.0, (-30f64).to_radians()]])
            .assert_matches(&deltas, "turned");
    }
}

#[test]
fn clipping_matches_the_definition_for_any_box() {
    let mut random = Random::new(3);
    for format in [UPRIGHT, DEGREES, RADIANS] {
        let mut boxes = rows(&with_bad_rows(&mut random, format, 301));
        if format == DEGREES {
            // The image itself, boxes around it, and one that shares an edge with it.
            let on_edges =
                [[53.0, 37.0, 0.0], [37.0, 53.0, 90.0], [53.0, 99.0, 180.0], [1e6, 1e6, 30.0]];
            boxes.extend(on_edges.map(|rest| [&[26.5, 18.5][..], &rest].concat()));
            boxes.push(vec![5.0, 0.0, 10.0, 8.0, 0.0]);
        }
        let expected = table(format.columns(), boxes.iter().map(|row| clip(format, row, [37, 53])));
        let boxes = table(format.columns(), boxes);
        for gpu in gpus() {
            let clipped = detection::clip_boxes(&boxes.upload(gpu), [37, 53], format).unwrap();
            expected.assert_matches(&clipped, &format!("{format:?}"));
        }
    }
}

#[test]
fn a_loss_on_boxes_is_refused_and_not_left_out() {
    let (fixed, coder) = (Tensor::zeros(gpu(), [1, 4]).unwrap(), BoxCoder::new(UPRIGHT));
    let trained = fixed.tracked();
    for (op, boxes) in [
        ("decode_boxes", detection::decode_boxes(&fixed, &trained, coder)),
        ("encode_boxes", detection::encode_boxes(&fixed, &trained, coder)),
        ("clip_boxes", detection::clip_boxes(&trained, 9, UPRIGHT)),
        ("box_iou", ops::box_iou(&fixed, &trained)),
    ] {
        let loss = ops::add(&trained, &boxes.unwrap()).unwrap();
        assert_refused!(loss.backward_with(&fixed), InvalidArgument, [op, "no gradient"]);
    }
}

#[test]
fn bad_anchors_and_coders_are_refused() {
    let anchors = |size, options| detection::anchors(gpu(), size, &options);
    let usual = Anchors::new(16, &[32.0], &[1.0]);
    assert_refused!(
        anchors(2, Anchors::new(0, &[32.0], &[1.0])),
        InvalidArgument,
        ["stride is [0, 0]"]
    );
    assert_refused!(
        anchors(2, Anchors::new(1, &[], &[1.0])),
        InvalidArgument,
        ["anchors", "sizes is []"]
    );
    assert_refused!(
        anchors(2, Anchors::new(1, &[1.0], &[f64::NAN])),
        InvalidArgument,
        ["ratios is [NaN]"]
    );
    assert_refused!(
        anchors(2, Anchors::new(1, &[1.0; 300], &[1.0; 300])),
        TooLarge,
        ["90000 anchors"]
    );
    assert_refused!(anchors(usize::MAX, usual), TooLarge, ["anchors", "elements"]);

    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (boxes, coder) = (zeros(&[3, 4]), BoxCoder::new(UPRIGHT));
    assert_refused!(
        detection::per_anchor(&zeros(&[1, 9, 2, 2]), 4),
        Shape,
        ["9 channels", "4 values"]
    );
    assert_refused!(
        detection::clip_boxes(&boxes, 9, DEGREES),
        Shape,
        ["[3, 4]", "cx, cy, w, h, angle"]
    );
    assert_refused!(
        detection::decode_boxes(&zeros(&[2, 4]), &boxes, coder),
        Shape,
        ["deltas", "[3, 4]"]
    );
    let weightless = coder.weights([1.0, 0.0, 1.0, 1.0]);
    assert_refused!(
        detection::encode_boxes(&boxes, &boxes, weightless),
        InvalidArgument,
        ["[1.0, 0.0,"]
    );
}
