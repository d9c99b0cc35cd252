//! The command, from end to end.

use image::{Luma, Rgb, RgbImage};
use inbounds::nn::{Parameters, Pass, Weights, save_tensors};
use inbounds::{Tensor, ops};
use serde_json::Value;

use super::assert_fails;
use crate::network::{Fcn, Fcn8s};
use crate::segmentation::command::{full_size_batch, score, train};
use crate::segmentation::data::DataSet;
use crate::segmentation::lesson::Lesson;
use crate::segmentation::mask::{self, LabelMap};
use crate::segmentation::model::{Description, Model};
use crate::segmentation::scenes;
use crate::segmentation::testing::{arguments, run, value, write_data_set};
use crate::training::devices;
use crate::training::order::Draw;
use crate::training::run::CHECKPOINT;
use crate::training::trained::Trained;
use crate::training::trunk::{Architecture, Form, Trunk};

fn untrained(description: &Description) -> Model<Fcn> {
    Model::new(&Parameters::new(&devices::get(0).unwrap(), 0), description).unwrap()
}

#[test]
fn a_few_steps_give_a_checkpoint_that_predicts_alone() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let (model, data) = train::<Fcn>(&arguments("--steps 3 --batch 1 --out @", folder)).unwrap();
    let losses = Trained::open(&folder.join(CHECKPOINT), "fcn").unwrap().losses().unwrap();
    assert!(losses.len() == 3 && (losses[0] - 4f32.ln()).abs() < 0.2, "{losses:?}");

    let mut printed = Vec::new();
    score(&model, &data.scored[..2], Some(folder), &mut printed).unwrap();
    assert!(str::from_utf8(&printed).unwrap().lines().last().unwrap().starts_with("mean IoU 0."));
    assert_eq!(image::image_dimensions(folder.join("scene-1.comparison.png")).unwrap(), (584, 212));

    let (photo, _) = scenes::paint(0, [95, 89]);
    photo.save(folder.join("a.b.png")).unwrap();
    let predict =
        |more: &str| run::<Fcn>(&format!("--checkpoint @/{CHECKPOINT} --predict {more}"), folder);
    assert_fails(predict("@/none.png @/a.b.png --out @/maps"), &["1 of 2 photos failed"]);
    assert_eq!(mask::open(&folder.join("maps/a.b.png")).unwrap(), model.segment(&photo).unwrap());

    let line: Value = serde_json::from_str(&predict("@/a.b.png --out @ --json").unwrap()).unwrap();
    assert!(line["label_map"].as_str().unwrap().ends_with("a.b-2.png"), "{line}");
    let areas = line["labels"].as_array().unwrap().iter().map(|area| area["pixels"].as_u64());
    assert_eq!(areas.sum::<Option<u64>>(), Some(95 * 89));
    assert_eq!(image::open(folder.join("a.b.png")).unwrap().into_rgb8(), photo);
}

#[test]
fn logits_of_a_shrunk_photo_give_the_masks_labels_at_its_own_size() {
    let model = untrained(&Description::new(Form::Small, vec![0, 38, 75]));
    let logits = [1f32, 0.0, -9.0, 0.0, 3.0, 0.0, -9.0, 0.0, 1.0];
    let logits = Tensor::from_slice(&model.gpu, [1, 3, 1, 3], &logits).unwrap();
    let labels = |width, height| model.label_map(&logits, &RgbImage::new(width, height)).unwrap();
    assert_eq!(labels(3, 1).into_raw(), [0, 38, 75]);
    assert_eq!(labels(9, 2).into_raw(), [0, 0, 38, 38, 38, 38, 38, 75, 75].repeat(2));
}

#[test]
fn a_photo_and_its_mask_are_mirrored_and_shrunk_together() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    write_data_set(root, &[[12, 4]; 2]);
    let label = |x: u32| [0, 100, 255][x as usize / 4];
    let map = LabelMap::from_fn(12, 4, |x, _| Luma([label(x)]));
    map.save(root.join("SegmentationClass/0.png")).unwrap();
    let photo = RgbImage::from_fn(12, 4, |x, _| Rgb([label(x), 0, 0]));
    photo.save_with_format(root.join("JPEGImages/0.jpg"), image::ImageFormat::Png).unwrap();

    let data = DataSet::open(root, None).unwrap();
    let description = Description { most_pixels: 12, ..Description::new(Form::Small, data.labels) };
    let lesson = Lesson::new(&description, &data.training, None);
    let draws: Vec<_> = (0..8).map(|seed| Draw { index: 0, seed, progress: 0.0 }).collect();
    let (input, truth) = lesson.batch(&untrained(&description), &draws).unwrap();
    assert_eq!(truth.shape(), [8, 2, 6]);
    let (colours, truth) = (input.colours.to_vec::<f32>().unwrap(), truth.to_vec::<i32>().unwrap());
    let mut first_reds = Vec::new();
    for (colours, truth) in colours.chunks(36).zip(truth.chunks(12)) {
        let expected =
            if colours[0] == 0.0 { [0, 0, 1, 1, 255, 255] } else { [255, 255, 1, 1, 0, 0] };
        assert_eq!(truth, expected.repeat(2));
        first_reds.push(colours[0]);
    }
    assert!(first_reds.contains(&0.0) && first_reds.contains(&255.0));
}

#[test]
#[ignore = "slow"]
fn photos_of_any_shape_get_a_label_for_each_pixel() {
    let model = untrained(&Description::new(Form::Small, vec![0, 1]));
    for size in [(1, 1), (2, 33), (17, 16), (900, 400), (3000, 1)] {
        assert_eq!(model.segment(&RgbImage::new(size.0, size.1)).unwrap().dimensions(), size);
    }
}

#[test]
#[ignore = "slow"]
fn it_trains_on_photos_of_several_sizes_alike_on_one_device_and_two() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let trunk = Parameters::new(&devices::get(0).unwrap(), 77);
    Trunk::new(&trunk, Architecture::ResNet18).unwrap();
    let weights = trunk.all().into_iter().map(|(name, parameter)| (name, parameter.value()));
    save_tensors(root.join("resnet"), weights, &Default::default()).unwrap();
    write_data_set(root, &[[40, 33], [21, 50], [40, 33], [37, 37]]);
    let go = |words: &str| run::<Fcn>(words, root);
    let training = "--data @ --weights @/resnet --steps 4 --batch 3";
    let printed = go(&format!("{training} --out @/one")).unwrap();
    go(&format!("{training} --devices 2 --out @/two")).unwrap();
    let losses = |name| Trained::open(&root.join(name).join(CHECKPOINT), "fcn").unwrap().losses();
    for (one, two) in losses("one").unwrap().into_iter().zip(losses("two").unwrap()) {
        assert!((one - two).abs() < 1e-3 * one, "{one} and {two}");
    }

    let stem = |file: &str, name| Weights::open(root.join(file)).unwrap().to_vec::<f32>(name);
    let saved = stem("one/checkpoint.safetensors", "trunk.conv1.weight");
    assert!(stem("resnet", "conv1.weight").unwrap() == saved.unwrap());
    std::fs::remove_file(root.join("resnet")).unwrap();
    assert_eq!(go("--checkpoint @/one/checkpoint.safetensors --data @").unwrap(), printed);
    assert_eq!(go("--out @/one --resume").unwrap(), printed);
}

#[test]
#[ignore = "slow"]
fn the_published_network_has_its_size_and_every_layer_learns() {
    let parameters = Parameters::new(&devices::get(0).unwrap(), 0);
    let (network, (input, _)) =
        (Fcn8s::new(&parameters).unwrap(), full_size_batch([35, 50], 21).unwrap());
    let logits = network.forward(&input, Pass::training(0)).unwrap();
    assert_eq!(logits.shape(), [1, 21, 35, 50]);
    let gradients = ops::sum_all(&logits).and_then(|sum| sum.backward()).unwrap();
    let (gradients, all) = (parameters.gradients(&gradients).unwrap(), parameters.all());
    assert!(all.keys().all(|name| gradients.get(name).is_some()));
    // VGG16 without its last layer, the three scores, and the three enlargements.
    let expected = 134_260_544 + (4096 + 512 + 256 + 3) * 21 + (2 * 21 * 16 + 256) * 21;
    assert_eq!(all.values().map(|weight| weight.value().len()).sum::<usize>(), expected);
}

#[test]
#[ignore = "slow"]
fn it_learns_the_generated_scenes() {
    let printed = run::<Fcn>("", "".as_ref()).unwrap();
    assert!(value(&printed, "mean IoU") >= 0.8, "{printed}");
}
