//! The code that the detectors share is tested in `faster_rcnn`.

use crate::Rrpn;
use crate::detection::outline::Outline;
use crate::detection::testing::{arguments, assert_learns, train_and_predict};
use crate::detection::{Detector, boxes, command};
use crate::training::devices;

#[test]
fn the_detections_of_two_tiles_are_merged_in_the_photo_s_coordinates() {
    let detections = train_and_predict::<Rrpn>([190, 100]);
    let outline = |detection: &serde_json::Value| {
        boxes::outline(&[0, 1, 2, 3, 4].map(|i| detection["box"][i].as_f64().unwrap() as f32))
    };
    let outlines: Vec<Outline> = detections.iter().map(outline).collect();
    assert!(outlines.iter().any(|outline| outline.centre[0] < 62.0), "none from the first tile");
    assert!(outlines.iter().any(|outline| outline.centre[0] > 135.0), "none from the second");

    let gpu = devices::get(0).unwrap();
    let overlaps = boxes::overlaps(&gpu, Rrpn::FORMAT, &outlines, &outlines).unwrap();
    for (a, row) in overlaps.chunks(outlines.len()).enumerate() {
        let mut rivals = (0..a).filter(|&b| detections[a]["class"] == detections[b]["class"]);
        assert!(rivals.all(|b| row[b] < 0.201), "{} has a twin", detections[a]);
    }
}

#[test]
#[ignore = "slow"]
fn it_learns_the_generated_scenes_and_finds_objects_across_tiles() {
    let folder = tempfile::tempdir().unwrap();
    assert_learns::<Rrpn>(folder.path(), None);

    // Nine scenes side by side, placed so that the tiles' edges run through them.
    let mut large = Rrpn::SCENES.0.scene(0);
    large.size = [420, 420];
    large.objects = (0..9u32)
        .flat_map(|number| {
            let corner = [number % 3, number / 3].map(|index| f64::from(30 + 128 * index));
            let mut objects = Rrpn::SCENES.0.scene(number.into()).objects;
            objects.iter_mut().for_each(|object| object.outline = object.outline.moved(corner));
            objects
        })
        .collect();
    let resumed = arguments("--out @ --resume", folder.path()).unwrap();
    let (network, _) = command::train::<Rrpn>(&resumed, None).unwrap();
    let score = command::score(&network, &[large], None).unwrap().mean();
    assert!(score >= 0.8, "{score}");
}
