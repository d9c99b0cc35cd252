//! The code that the detectors share is tested in `faster_rcnn`.

use crate::Mscnn;
use crate::detection::testing::{assert_learns, train_and_predict};

#[test]
fn it_trains_and_predicts_on_a_photo_smaller_than_its_coarsest_cell() {
    for detection in train_and_predict::<Mscnn>([45, 23]) {
        let [x1, y1, x2, y2] = [0, 1, 2, 3].map(|i| detection["box"][i].as_f64().unwrap());
        assert!(0.0 <= x1 && x1 < x2 && x2 <= 45.0 && 0.0 <= y1 && y1 < y2 && y2 <= 23.0);
    }
}

#[test]
#[ignore = "slow"]
fn it_learns_the_generated_scenes() {
    assert_learns::<Mscnn>(tempfile::tempdir().unwrap().path(), None);
}
