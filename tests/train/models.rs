//! The networks, against torchvision and against their definitions.

use std::collections::BTreeMap;

use inbounds::Tensor;
use inbounds::detection::{Selection, Truth};
use inbounds::models::{
    Architecture, Detector, ModelConfig, ResNet, Segmenter, Trunk, multi_level_roi_align,
};
use inbounds::nn::{Parameters, Pass, save_tensors};
use inbounds::ops::{self, RoiAlign};
use inbounds::train::full_size_step;
use inbounds::vision::{Photo, Predictor, PredictorOptions};
use serde_json::Value;

use crate::{GPU, assert_fails, fixture};

/// `scripts/train/train_fixtures.py` says how the weights are made.
#[test]
fn a_state_dict_of_torchvision_gives_its_detections() {
    let expected: Value =
        std::fs::read_to_string(fixture("torchvision.json")).unwrap().parse().unwrap();
    let specs: BTreeMap<String, (Vec<usize>, usize, f32, f32)> =
        serde_json::from_value(expected["tensors"].clone()).unwrap();
    let pool = Vec::from_iter(
        (0..10_007u64).map(|at| ((at * at * 7919 % 10_007) as f64 / 5003.0 - 1.0) as f32),
    );
    let tensors = specs.iter().map(|(name, (shape, start, spread, middle))| {
        let cycle = Vec::from_iter(
            pool[*start..].iter().chain(&pool[..*start]).map(|value| value * spread + middle),
        );
        let len: usize = shape.iter().product();
        // As `DataParallel` and an older torchvision would have saved it.
        let name = name.replace("conv.0.0.", "conv.").replace("_blocks.2.0.", "_blocks.2.");
        (
            format!("module.{name}"),
            Tensor::from_slice(&GPU, shape, &cycle.repeat(len.div_ceil(cycle.len()))[..len])
                .unwrap(),
        )
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    save_tensors(&path, tensors, &BTreeMap::new()).unwrap();

    let options =
        PredictorOptions::new().min_score(0.05).size(expected["side"].as_u64().unwrap() as usize);
    let model = Predictor::open_with(&GPU, &path, &options).unwrap();
    let found = model
        .predict(&Photo::open(fixture("../../../examples/assets/coffee.png")).unwrap())
        .unwrap();
    let rows: Vec<[f32; 6]> = serde_json::from_value(expected["found"].clone()).unwrap();
    assert_eq!((found.objects().len(), rows.len()), (100, 100));
    for row in rows {
        let is_same = |object: &inbounds::vision::Object| {
            let is_near =
                object.bounds().iter().zip(row).all(|(own, edge)| (own - edge).abs() < 0.02);
            is_near
                && (object.score() - row[4]).abs() < 1e-4
                && object.class_id() == row[5] as usize
        };
        assert!(found.objects().iter().any(is_same), "{row:?} is not in {found:?}");
    }

    let parameters = Parameters::new(&GPU, 0);
    Detector::new(&parameters, model.config().unwrap()).unwrap();
    let own =
        parameters.all().into_iter().map(|(name, weight)| (name, weight.value().shape().to_vec()));
    assert!(own.eq(specs.into_iter().map(|(name, spec)| (name, spec.0))));
}

#[test]
fn the_resnets_have_torchvisions_numbers_of_weights() {
    for (trunk, expected) in [
        (Trunk::ResNet18, 11_176_512),
        (Trunk::ResNet34, 21_284_672),
        (Trunk::ResNet50, 23_508_032),
    ] {
        let parameters = Parameters::new(&GPU, 0);
        ResNet::new(&parameters, trunk).unwrap();
        let weights = parameters.all().into_iter().filter(|(name, _)| !name.contains("running"));
        assert_eq!(weights.map(|(_, weight)| weight.value().len()).sum::<usize>(), expected);
    }
    assert_fails(
        ResNet::with_stages(&Parameters::new(&GPU, 0), Trunk::ResNet18, 5),
        &["1 to 4 stages"],
    );
}

#[test]
fn each_region_is_pooled_from_the_level_of_its_size_and_its_gradient_goes_there() {
    let maps = [0usize, 1, 2].map(|level| {
        let side = 160 >> level;
        Tensor::from_slice(&GPU, [1, 1, side, side], &vec![level as f32; side * side])
            .unwrap()
            .tracked()
    });
    let sides = [600.0, 111.0, 224.0, 0.0, 112.0, 223.0];
    let rois = Tensor::from_slice(
        &GPU,
        [6, 5],
        sides.map(|side| [0.0, 8.0, 8.0, 8.0 + side, 8.0 + side]).as_flattened(),
    )
    .unwrap();
    let pool =
        |rois: &Tensor| multi_level_roi_align(&maps, 4, rois, RoiAlign::new(1).sampling_ratio(2));
    let pooled = pool(&rois).unwrap();
    assert_eq!(pooled.to_vec::<f32>().unwrap(), [2.0, 0.0, 2.0, 0.0, 1.0, 1.0]);
    let upstream =
        Tensor::from_slice(&GPU, [6, 1, 1, 1], &[1f32, 2.0, 4.0, 8.0, 16.0, 32.0]).unwrap();
    let gradients =
        ops::sum_all(&ops::mul(&pooled, &upstream).unwrap()).unwrap().backward().unwrap();
    let sums = maps.each_ref().map(|map| {
        gradients.get(map).unwrap().to_vec::<f32>().unwrap().iter().sum::<f32>().round()
    });
    assert_eq!(sums, [10.0, 48.0, 5.0]);
    assert_eq!(pool(&Tensor::zeros(&GPU, [0, 5]).unwrap()).unwrap().shape(), [0, 1, 1, 1]);
    assert_fails(pool(&Tensor::zeros(&GPU, [2, 4]).unwrap()), &["[K, 5]"]);
}

#[test]
fn a_loop_of_ones_own_gets_a_loss_and_errors() {
    let image = |shape: [usize; 4]| Tensor::zeros(&GPU, shape).unwrap();
    let config = ModelConfig::new(Architecture::FasterRcnn, Trunk::ResNet18, ["cat"]);
    let detector = Detector::new(&Parameters::new(&GPU, 0), &config).unwrap();
    let objects: [(&[f32], &[i32]); 2] = [(&[2.0, 2.0, 20.0, 25.0], &[1]), (&[], &[])];
    let truth = Truth::new(&GPU, detector.box_format(), 2, objects).unwrap();
    let loss = detector
        .loss(&[image([1, 3, 33, 31]), image([1, 3, 1, 1])], &truth, Pass::training(1))
        .unwrap();
    assert!((0.5..20.0).contains(&loss.to_scalar::<f32>().unwrap()));
    for images in [&[][..], &[image([1, 3, 0, 9])], &[image([2, 3, 9, 9])]] {
        assert_fails(detector.detect(images, Selection::new(0.5, 9)), &["[1, 3, H, W]"]);
    }
    assert_fails(Segmenter::new(&Parameters::new(&GPU, 0), &config), &["is a `Detector`"]);
    let empty = ModelConfig::new(Architecture::Fcn, Trunk::ResNet18, [""; 0]);
    assert_fails(Segmenter::new(&Parameters::new(&GPU, 0), &empty), &["from 1 to 256 classes"]);
}

#[test]
#[ignore = "slow"]
fn the_published_systems_take_a_step_at_their_real_sizes() {
    use Architecture::*;
    for architecture in [FasterRcnn, Mscnn, Rrpn, Fcn, CrfRnn] {
        let step = full_size_step(&GPU, architecture, None).unwrap();
        assert!(step.loss > 0.0 && step.gradient_norm > 0.0, "{step}");
    }
}
