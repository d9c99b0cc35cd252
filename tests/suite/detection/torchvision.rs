//! The definitions and the device, against what torchvision's `BoxCoder` and `Matcher` gave in f64.

use inbounds::detection;

use super::definition::{Coding, Matching, UPRIGHT, columns_of, list, rows, table};
use super::matching::tensors_of;
use crate::support::{Array, gpu};

#[rustfmt::skip]
const ANCHORS: [[u8; 4]; 16] = [
    [16, 8, 28, 21], [7, 27, 22, 43], [10, 0, 31, 28], [0, 5, 20, 22], [1, 19, 32, 37], [4, 21, 22, 38],
    [5, 29, 23, 44], [6, 19, 18, 38], [15, 24, 42, 41], [20, 14, 51, 26], [6, 29, 25, 43], [21, 16, 43, 39],
    [12, 8, 39, 35], [17, 24, 47, 44], [4, 20, 32, 51], [0, 1, 18, 17],
];
const TRUTH: [[u8; 4]; 3] = [[24, 7, 48, 25], [8, 8, 27, 33], [13, 25, 40, 39]];

fn array(rows: &[[impl Into<f64> + Copy; 4]]) -> Array {
    table(4, rows.iter().map(|row| row.map(Into::into).into()))
}

/// `Matcher(0.6, 0.3, allow_low_quality_matches)`, where -1 is negative and -2 is ignored.
#[test]
fn matching_agrees() {
    let (anchors, truth) = (array(&ANCHORS), array(&TRUTH));
    for (best_per_truth, theirs) in [
        (false, [-1, -1, -2, -1, -2, -1, -1, -1, 2, -2, -1, -2, -2, -2, -1, -1]),
        (true, [-1, -1, 1, -1, -2, -1, -1, -1, 2, 0, -1, -2, -2, -2, -1, -1]),
    ] {
        let verdicts = list(theirs.map(|found: i32| [2.0, 0.0, 1.0][(found.min(0) + 2) as usize]));
        let theirs = [verdicts, list(theirs.map(|found| found.max(0).into()))];
        let matching = Matching { format: UPRIGHT, low: 0.3, high: 0.6, best_per_truth };
        assert_eq!(columns_of(&matching.define(&rows(&anchors), &rows(&truth)))[..2], theirs);
        let found = detection::match_boxes(
            &anchors.upload(gpu()),
            &truth.upload(gpu()),
            UPRIGHT,
            matching.options(),
        );
        assert_eq!(
            tensors_of(found.unwrap())[..2].iter().map(Array::read).collect::<Vec<_>>(),
            theirs
        );
    }
}

/// `BoxCoder((10, 8, 5, 4))`.
#[test]
fn coding_agrees() {
    let (coding, anchors, truth) = (Coding::of(UPRIGHT), array(&ANCHORS[..3]), array(&TRUTH));
    let (coder, references) = (coding.options(), anchors.upload(gpu()));
    let pairs = |input| rows(input).into_iter().zip(rows(&anchors));

    let theirs = array(&[
        [11.6667, 0.9231, 3.4657, 1.3017],
        [2.0, -7.25, 1.1819, 1.7851],
        [2.8571, 5.1429, 1.2566, -2.7726],
    ]);
    theirs.assert_close(&table(4, pairs(&truth).map(|(b, r)| coding.encode(&b, &r))), "definition");
    theirs.assert_matches(
        &detection::encode_boxes(&truth.upload(gpu()), &references, coder).unwrap(),
        "encoded",
    );

    let deltas = array(&[[1.0, -2.0, 3.0, -4.0], [-7.0, 5.0, 30.0, 0.5], [0.0, 0.0, -9.0, 2.0]]);
    let theirs = array(&[
        [12.2673, 8.8588, 34.1327, 13.6412],
        [-464.75, 35.9348, 472.75, 54.0652],
        [18.7644, -9.0821, 22.2356, 37.0821],
    ]);
    theirs
        .assert_close(&table(4, pairs(&deltas).map(|(d, r)| coding.decode(&d, &r))), "definition");
    theirs.assert_matches(
        &detection::decode_boxes(&deltas.upload(gpu()), &references, coder).unwrap(),
        "decoded",
    );
}
