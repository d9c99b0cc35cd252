//! Labels go with their pixels, whatever is done to a photo.

use std::collections::HashSet;

use super::*;
use crate::data::masks::paint;
use crate::data::sample::Source;
use crate::models::config::Form;
use crate::models::framing::Framing;
use crate::models::{Architecture, Trunk};
use crate::train::Flips;
use crate::train::order::draws;

const SIZE: [usize; 2] = [90, 150];

/// For each of many draws of a white `outline` on black: the example, and which pixels are light.
fn seen(
    architecture: Architecture,
    framing: Framing,
    outline: Outline,
) -> Vec<(Example, Vec<bool>)> {
    let (gpu, folder) = (Gpu::new().unwrap(), tempfile::tempdir().unwrap());
    let (regions, path) =
        (vec![(7, paint::Region::Polygon(outline.corners().into()))], folder.path().join("a.png"));
    let pixels =
        paint::class_map(SIZE, &regions).into_iter().flat_map(|label| [255 * label.min(1); 3]);
    Photo::from_rgb(SIZE, pixels.collect()).unwrap().save(&path).unwrap();
    let source = if architecture.task() == Task::ClassMaps {
        Source::Regions(regions)
    } else {
        Source::Boxes
    };
    let sample = Sample {
        path,
        size: SIZE,
        annotations: vec![Annotation::new(1, outline)],
        unusable: Vec::new(),
        source,
    };

    let description = Description {
        framing,
        ..Description::new(architecture, Form::Small, Trunk::ResNet18, [32.0; 2])
    };
    let classes = [0, 7].map(|id| Class { name: id.to_string(), id: Some(id), count: 1 });
    let augmentation = Augmentation { flips: Flips::Both, scale_jitter: 0.3, color_jitter: 0.2 };
    let training_set = TrainingSet::new(
        &description,
        &[&sample],
        &[(&classes[0], Some(0)), (&classes[1], Some(1))],
        augmentation,
    )
    .unwrap();
    let (mut changes, mut whites) = (HashSet::new(), HashSet::new());
    let all = Vec::from_iter(
        (0..24).flat_map(|step| draws(1, [step, 24], 1, training_set.examples())).map(|draw| {
            let example = training_set.load(draw).unwrap();
            let colours = resized(&gpu, &description, &example.photo, example.size).unwrap();
            let colours = example.change.apply(colours).unwrap().to_vec::<f32>().unwrap();
            let (least, most) =
                colours.iter().fold((255f32, 0f32), |(low, high), &x| (low.min(x), high.max(x)));
            changes.insert((example.change.is_flipped, example.size));
            whites.insert(most as u8);
            (
                example,
                colours[..colours.len() / 3]
                    .iter()
                    .map(|&x| x > least.midpoint(most).max(100.0))
                    .collect(),
            )
        }),
    );
    assert!(changes.len() > 10 && whites.len() > 3, "{changes:?} {whites:?}");
    all
}

/// The IoU of two sets of pixels.
fn agreement(a: impl Iterator<Item = bool>, b: &[bool]) -> f64 {
    let (both, either) = a.zip(b).fold((0, 0), |(both, either), (a, &b)| {
        (both + u32::from(a && b), either + u32::from(a || b))
    });
    f64::from(both) / f64::from(either)
}

#[test]
fn boxes_follow_flips_scales_and_tiles() {
    let upright = Outline::upright([96.0, 10.0, 128.0, 44.0]);
    let turned = Outline { centre: [110.0, 30.0], size: [44.0, 20.0], degrees: 25.0 };
    for (architecture, outline) in
        [(Architecture::FasterRcnn, upright), (Architecture::Rrpn, turned)]
    {
        for framing in [Framing::longest(200), Framing::Tiles { side: 80, overlap: 16 }] {
            let mut all = seen(architecture, framing, outline);
            all.retain(|(example, _)| !example.boxes.is_empty());
            assert!(all.len() > 8);
            for (example, lit) in all {
                let outline = match Vec::from_iter(example.boxes.iter().copied().map(f64::from))[..]
                {
                    [x, y, width, height, degrees] => {
                        Outline { centre: [x, y], size: [width, height], degrees }
                    }
                    [x1, y1, x2, y2] => Outline::upright([x1, y1, x2, y2]),
                    _ => panic!("there is one box"),
                };
                let map = paint::class_map(
                    example.size,
                    &[(1, paint::Region::Polygon(outline.corners().into()))],
                );
                assert!(
                    example.classes == [2]
                        && agreement(map.iter().map(|&label| label == 1), &lit) > 0.9,
                    "{outline:?}"
                );
            }
        }
    }
}

#[test]
fn class_maps_follow_flips_and_scales() {
    let outline = Outline { centre: [110.0, 30.0], size: [50.0, 30.0], degrees: 25.0 };
    for (example, lit) in seen(Architecture::Fcn, Framing::Whole { longest_side: 120 }, outline) {
        assert!(agreement(example.classes.iter().map(|&class| class == 1), &lit) > 0.93);
    }
}
