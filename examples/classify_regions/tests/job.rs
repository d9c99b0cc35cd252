//! The job from end to end.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use clap::Parser;
use image::{Rgb, RgbImage};
use inbounds::models::{ResNet, Trunk};
use inbounds::nn::{Linear, Parameters};
use inbounds::{Gpu, GpuOptions, Tensor};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::assert_fails;
use crate::model::ResNet18;
use crate::{Arguments, model, photo, proposals, run, scene};

type Tensors = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

/// Seeded weights that keep the network's activations near 1.
fn untrained(gpu: &Gpu) -> Tensors {
    let mut random = fastrand::Rng::with_seed(18);
    let pool: Vec<f32> = (0..10_007).map(|_| 2.0 * random.f32() - 1.0).collect();
    let mut tensors = Tensors::new();
    let parameters = Parameters::new(gpu, 0);
    ResNet::new(&parameters, Trunk::ResNet18).unwrap();
    Linear::builder(512, 1000).build(&parameters.scope("fc")).unwrap();
    for (name, parameter) in parameters.all() {
        let shape = parameter.value().shape().to_vec();
        let len: usize = shape.iter().product();
        let is_factor = shape.len() == 1 && (name.ends_with("var") || name.ends_with("weight"));
        let spread = if shape.len() == 1 { 0.1 } else { 2.0 / ((len / shape[0]) as f32).sqrt() };
        let cycle: Vec<_> = pool.iter().map(|x| f32::from(is_factor) + spread * x).collect();
        let values = cycle.repeat(len.div_ceil(cycle.len()))[..len].to_vec();
        tensors.insert(name, (shape, values));
    }
    tensors
}

fn save(tensors: &Tensors, path: &Path) {
    let views = tensors.iter().map(|(name, (shape, values))| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap())
    });
    safetensors::serialize_to_file(views, None, path).unwrap();
}

/// The lines that the example prints, and the picture that it draws.
fn classify(arguments: &[&str]) -> Result<(Vec<String>, RgbImage)> {
    let folder = tempfile::tempdir()?;
    let (out, mut stdout) = (folder.path().join("out.png"), Vec::new());
    let start = ["classify_regions", "--out", out.to_str().unwrap()];
    run(&Arguments::try_parse_from([&start, arguments].concat())?, &mut stdout)?;
    Ok((String::from_utf8(stdout)?.lines().map(Into::into).collect(), photo::open(&out)?))
}

fn gradient(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| Rgb([x as u8, (5 * y) as u8, (x * y) as u8]))
}

#[test]
fn bad_arguments_are_refused_before_the_weights_are_needed() {
    for (corners, words) in [
        ("1,2,3", "four numbers"),
        ("1,2,3,x", "\"x\" is not a finite number"),
        ("NaN,0,9,9", "\"NaN\" is not a finite number"),
        ("0,0,1e99,9", "not a finite number"),
        ("9,0,1,9", "inverted or empty"),
        ("-5,3,9,3", "inverted or empty"),
        ("-20,-20,-1,-1", "outside the photo, which is 512x512"),
        ("512,0,600,9", "outside the photo"),
    ] {
        assert_fails(classify(&["--weights", "absent", "--box", corners]), words);
    }
    assert_fails(classify(&["--weights", "absent", "no-photo.jpg"]), "no-photo.jpg");
    let arguments = Arguments::parse_from(["", "--weights", "absent", "--out", "no-folder/x.png"]);
    assert_fails(run(&arguments, &mut Vec::new()), "no-folder");
}

#[test]
fn the_job_runs_on_a_users_weights_and_refuses_another_networks() {
    let (gpu, folder) = (Gpu::new().unwrap(), tempfile::tempdir().unwrap());
    let [photo, weights] = ["photo.png", "weights"].map(|name| folder.path().join(name));
    let mut tensors = untrained(&gpu);
    save(&tensors, &weights);
    gradient(300, 20).save(&photo).unwrap();
    let files = [photo.to_str().unwrap(), "--weights", weights.to_str().unwrap()];
    let (lines, picture) =
        classify(&[&files[..], &["--roi", "pool", "--box", "-4,2.5,90,99"]].concat()).unwrap();
    let words: Vec<_> = lines[0].split_whitespace().collect();
    assert_eq!((lines.len(), words[0], picture.dimensions()), (1, "0,2.5,90,20", (300, 20)));
    let (name, probability) =
        (model::class_name(words[2].parse().unwrap()), words[words.len() - 1]);
    assert!(lines[0].ends_with(&format!(" {name} {probability}")), "{lines:?}");
    assert!((0.001..=1.0).contains(&probability.parse::<f32>().unwrap()), "{lines:?}");

    tensors.insert("layer1.2.conv1.weight".into(), (vec![1], vec![0.0]));
    save(&tensors, &weights);
    assert_fails(ResNet18::load(&gpu, Some(&weights)), "also has \"layer1.2.conv1.weight\"");
    tensors.insert("conv1.weight".into(), (vec![1], vec![0.0]));
    save(&tensors, &weights);
    assert_fails(ResNet18::load(&gpu, Some(&weights)), "[64, 3, 7, 7]");
}

#[test]
fn boxes_that_do_not_fit_the_budget_together_are_classified_in_batches() {
    let gpu = Gpu::with_options(GpuOptions::new().memory_budget(8 << 20)).unwrap();
    let boxes: Vec<_> = (0..70u8).map(|index| [index.into(); 4]).collect();
    // A head that needs `words` per box, and finds each box's first coordinate as its class.
    let classify = |words: usize| {
        scene::in_batches(&boxes, |batch| {
            let _features = Tensor::zeros(&gpu, [batch.len(), words])?;
            let mut logits = vec![[0.0f32; 1000]; batch.len()];
            logits.iter_mut().zip(batch).for_each(|(row, [x, ..])| row[*x as usize] = 9.0);
            Tensor::from_slice(&gpu, [batch.len(), 1000], logits.as_flattened())
        })
    };
    let found = classify(1 << 18).unwrap().into_iter().map(|region| (region.corners, region.class));
    assert!(found.eq(boxes.iter().copied().zip(0..)));
    assert_fails(classify(1 << 22), "budget");
}

#[test]
fn windows_lie_in_a_photo_of_any_shape() {
    for [width, height] in [[1.0, 1.0], [600.0, 400.0], [3.0, 5000.0], [8000.0, 6000.0]] {
        let windows = proposals::windows([width, height]);
        assert!(windows.contains(&[0.0, 0.0, width, height]) && windows.len() < 1000);
        for [x1, y1, x2, y2] in windows {
            assert!(0.0 <= x1 && x1 < x2 && x2 <= width && 0.0 <= y1 && y1 < y2 && y2 <= height);
        }
    }
}

#[test]
#[ignore = "downloads the weights"]
fn the_astronauts_boxes_match_pytorch() {
    let lines = classify(&[]).unwrap().0;
    assert_eq!(lines.len(), 2);
    for (line, (name, want)) in
        lines.iter().zip([("space shuttle", 0.939), ("football helmet", 0.972)])
    {
        let (start, got) = line.rsplit_once(' ').unwrap();
        assert!(
            start.ends_with(name) && (got.parse::<f64>().unwrap() - want).abs() <= 0.002,
            "{line}"
        );
    }
}

#[test]
#[ignore = "downloads the weights"]
fn proposed_boxes_name_what_the_photos_show() {
    for (photo, names) in [("coffee", ["espresso", "cup"]), ("chelsea", ["cat", "tabby"])] {
        let path = format!("{}/examples/assets/{photo}.png", env!("CARGO_MANIFEST_DIR"));
        let lines = classify(&[&path]).unwrap().0;
        assert!(names.iter().any(|name| lines[0].contains(name)), "{lines:?}");
    }
}
