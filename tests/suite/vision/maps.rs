//! Class maps, mattes and depths, against bilinear sampling in f64.

use inbounds::vision::{Fit, Form};
use testkit::onnx::{FLOAT, Graph, INT64};

use super::{constants, lines, open, open_on, painted, predict, usual};
use crate::support::{Array, Random, assert_refused, gpu, indices};

/// `planes` `[C, 16, 16]` of a letterboxed input, at a pixel of the black photo.
fn sampled(planes: &Array, channel: usize, [y, x]: [usize; 2]) -> f64 {
    let taps = |pixel: usize, border: f64| {
        let at = (((pixel as f64 + 0.5) / 2.0 + border) / 4.0 - 0.5).clamp(0.0, 15.0);
        [(at.floor() as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())]
    };
    let (ys, xs) = (taps(y, 16.0), taps(x, 0.0));
    indices([2, 2]).map(|[i, j]| ys[i].1 * xs[j].1 * planes[[channel, ys[i].0, xs[j].0]]).sum()
}

fn floats(planes: &Array) -> Vec<f32> {
    indices(planes.dims::<3>()).map(|at| planes[at] as f32).collect()
}

#[test]
fn classes_are_chosen_at_the_photo_s_pixels() {
    let planes = Random::new(1).array([5, 16, 16]);
    let last =
        Vec::from_iter(indices([16, 16, 5]).map(|[y, x, class]| planes[[class, y, x]] as f32));
    for (shape, values) in [([1, 5, 16, 16], floats(&planes)), ([1, 16, 16, 5], last)] {
        let found =
            predict(&constants(&[("y", &shape, &values)]), &[], usual().fit(Fit::Letterbox))
                .unwrap();
        let classes = found.class_map().unwrap();
        for (pixel, &class) in indices([64, 128]).zip(classes) {
            let best = (0..5).map(|class| sampled(&planes, class, pixel)).fold(f64::MIN, f64::max);
            assert!(best - sampled(&planes, class as usize, pixel) < 1e-6, "{pixel:?}");
        }
        assert_eq!(found.objects().len(), 5);
        for object in found.objects() {
            let own = classes.iter().map(|&class| class as usize == object.class_id());
            assert_eq!(object.mask().unwrap().to_vec(), Vec::from_iter(own));
        }
    }
    let even = [vec![0.0; 256], vec![3f32.ln(); 256]].concat();
    let found = predict(&constants(&[("y", &[1, 2, 16, 16], &even)]), &[], usual()).unwrap();
    assert_eq!(lines(&found), ["0.0,0.0,128.0,64.0  0.750  1"]);
}

#[test]
fn masks_have_pycocotools_codes() {
    let label = |[y, x]: [i64; 2]| match (x - 30).pow(2) + (y - 20).pow(2) < 300
        || (x * 7 + y * 3) % 41 == 0 && x > 55
    {
        true => 1,
        false => 0,
    };
    let code = |label: &dyn Fn([i64; 2]) -> i64| {
        let labels = Vec::from_iter(indices([45, 70]).map(|at| label(at.map(|at| at as i64))));
        let model =
            Graph::new().input("x", FLOAT, &[1, 3, 45, 70]).integers("y", &[1, 45, 70], &labels);
        let found = open(&model.output("y", INT64), usual())
            .unwrap()
            .predict(&painted([45, 70], |_, _| [0; 3]));
        found
            .unwrap()
            .objects()
            .iter()
            .find(|object| object.class_id() == 1)
            .unwrap()
            .mask()
            .unwrap()
            .to_rle()
    };
    let want = "jb07S16K4L4M2N2N2N2O0O2O0O2O000O2O000000000001N10001N101N101N2N2N2N3L4L5JP;JRF0gN0Y10gN000Y10gN000<0D000Y10gN000<0";
    assert_eq!(code(&label), want);
    assert_eq!(code(&|_| 1), "0^R3");
    assert_eq!(code(&|[y, x]| (x == 69 && y > 40).into()), "ZR34");
}

#[test]
fn one_channel_is_a_matte_or_a_depth() {
    let unit = Random::new(2).array([1, 16, 16]).map(|value| value.sin().abs());
    let sigmoid = |logit: f64| 1.0 / (1.0 + (-logit).exp());
    let cases: [(_, _, _, &dyn Fn(f64) -> f64); 6] = [
        ("y", unit.clone(), Form::Matte, &|value| value),
        ("y", unit.map(|value| 9.0 * value - 4.0), Form::Matte, &sigmoid),
        ("y", unit.map(|value| 9.0 * value), Form::Depth, &|value| value),
        ("y", unit.map(|value| 1.1 * value - 0.05), Form::Matte, &|value| value.clamp(0.0, 1.0)),
        ("y", unit.map(|value| 9.0 * value - 0.1), Form::Depth, &|value| value),
        ("predicted_depth", unit.map(|value| value - 0.5), Form::Depth, &|value| value),
    ];
    for (name, planes, form, meaning) in cases {
        let model = constants(&[(name, &[1, 16, 16], &floats(&planes))]);
        assert_eq!(open(&model, usual()).unwrap().form(), form);
        let found = predict(&model, &[], usual().fit(Fit::Letterbox)).unwrap();
        let values = found.value_map().unwrap().values();
        for (pixel, &got) in indices([64, 128]).zip(values) {
            assert!(
                (f64::from(got) - meaning(sampled(&planes, 0, pixel))).abs() < 1e-5,
                "{pixel:?}"
            );
        }
        let above =
            (form == Form::Matte).then(|| Vec::from_iter(values.iter().map(|&value| value > 0.5)));
        assert_eq!(found.objects().first().map(|object| object.mask().unwrap().to_vec()), above);
        assert_refused!(open(&model, usual().fit(Fit::Crop)), InvalidArgument, ["cropped"]);
    }
}

#[test]
fn ultralytics_lines_up_the_corners_of_a_depth() {
    let ramp = Vec::from_iter(indices([64, 64]).map(|[_, x]| x as f32));
    let metadata = [("task", "depth"), ("imgsz", "[64, 64]")];
    let found = predict(&constants(&[("y", &[1, 1, 64, 64], &ramp)]), &metadata, usual()).unwrap();
    let row = &found.value_map().unwrap().values()[..128];
    assert!(row.iter().enumerate().all(|(x, got)| (got - x as f32 * 63.0 / 127.0).abs() < 1e-3));
}

#[test]
fn a_photo_longer_than_a_block_has_all_its_pixels() {
    // 512 classes leave 8,192 pixels to a block.
    let planes =
        Vec::from_iter(indices([512, 8, 8]).map(|[class, y, x]| f32::from(class == y / 4 * 8 + x)));
    let model = constants(&[("y", &[1, 512, 8, 8], &planes)]);
    let found =
        open_on(gpu(), &model, &[], &usual()).unwrap().predict(&painted([2, 8800], |_, _| [0; 3]));
    let want = Vec::from_iter(indices([2, 8800]).map(|[y, x]| (8 * y + x / 1100) as u32));
    assert!(found.unwrap().class_map() == Some(&want));
}

#[test]
fn a_map_of_whole_patches_covers_only_those() {
    let edge = Vec::from_iter(indices([60, 60]).map(|[_, x]| f32::from(x >= 50)));
    let found = predict(&constants(&[("y", &[1, 60, 60], &edge)]), &[], usual()).unwrap();
    assert_eq!(found.objects()[0].bounds(), [100.0, 0.0, 128.0, 64.0]);
}

#[test]
fn what_only_looks_like_a_map_is_refused() {
    let levels = constants(&[("a", &[1, 6, 8, 8], &[0.0; 384]), ("b", &[1, 6, 4, 4], &[0.0; 96])]);
    assert_refused!(open(&levels, usual()), Unsupported, ["[1, 6, 8, 8]"]);
    // Past 1 for the blank picture, and negative for the black photo.
    let logits = (Graph::new().input("x", FLOAT, &[1, 1, 64, 64]).floats("gain", &[], &[20.0]))
        .floats("bias", &[], &[-4.0])
        .node("scaled = Mul x gain")
        .node("y = Add scaled bias")
        .output("y", FLOAT);
    assert_refused!(predict(&logits, &[], usual()), InvalidData, ["negative", "matte, depth"]);
    assert!(predict(&logits, &[], usual().form(Form::Matte)).unwrap().objects().is_empty());
}
