//! What a model is given.

use inbounds::GpuOptions;
use inbounds::frame::{Frame, Layout, PixelFormat};
use inbounds::internals::Scene;
use inbounds::onnx::Model;
use inbounds::vision::{Fit, Form, Photo, PredictorOptions};
use testkit::onnx::{FLOAT, Graph, UINT8, node};

use super::{Metadata, constants, file, lines, open, open_on, painted, usual};
use crate::support::{self, assert_refused, gpu, gpus};

const YOLO: Metadata<'_> = &[("imgsz", "[64, 64]")];

/// The bytes that a model of free sides gets, which tiny limits must not change.
fn given(photo: &Photo, metadata: Metadata<'_>, options: PredictorOptions) -> Vec<u8> {
    let echo =
        Graph::new().input("x", UINT8, &[1, -1, -1, 3]).node("y = Identity x").output("y", UINT8);
    let [whole, split] = gpus().map(|gpu| {
        let model = Model::from_bytes(gpu, &echo.clone().model_with(metadata)).unwrap();
        Scene::prepare(&model, photo.clone(), &options).unwrap().1[0].1.to_vec::<u8>().unwrap()
    });
    assert_eq!(whole, split);
    whole
}

#[test]
fn resizing_gives_the_levels_of_opencv_and_of_pillow() {
    let noise = Photo::open(file("noise.png")).unwrap();
    for (library, metadata) in [("opencv", YOLO), ("pillow", &[])] {
        for size @ [height, width] in [[9, 13], [31, 45], [40, 7]] {
            let want = Photo::open(file(&format!("{library}-{width}x{height}.png"))).unwrap();
            let got = given(&noise, metadata, usual().size(size).fit(Fit::Stretch));
            // Their weights are rounded, which may tip a level that lies halfway.
            let errors = Vec::from_iter(
                got.iter().zip(want.pixels()).map(|(a, b)| a.abs_diff(*b)).filter(|&by| by > 0),
            );
            assert!(got.len() == want.pixels().len() && errors.iter().all(|&by| by == 1));
            assert!(errors.len() * 50 <= got.len(), "{library} {size:?}: {}", errors.len());
        }
    }
}

#[test]
fn each_fit_puts_the_photo_in_its_place() {
    let row = |values: &[u8], size, fit| {
        let photo = painted([1, values.len()], |x, _| [values[x]; 3]);
        Vec::from_iter(given(&photo, YOLO, usual().size(size).fit(fit)).into_iter().step_by(3))
    };
    assert_eq!(row(&[0, 100], [1, 5], Fit::Letterbox), [114, 0, 100, 114, 114]);
    assert_eq!(row(&[0, 100], [1, 5], Fit::Pad), [0, 100, 114, 114, 114]);
    assert_eq!(row(&[0, 100], [1, 4], Fit::Stretch), [0, 25, 75, 100]);
    assert_eq!(row(&[1, 2, 3, 4, 5, 6], [1, 2], Fit::Crop), [3, 4]);
}

#[test]
fn free_sides_follow_the_form() {
    // Its box starts at the middle of the input, and its score is the input's area over 2²².
    let model = (Graph::new().input("x", FLOAT, &[1, 3, -1, -1]).floats(
        "unit",
        &[1, 1],
        &[1.0 / 3.0 / 4194304.0],
    ))
    .node("count = Size x")
    .node(node("elements = Cast count").int("to", FLOAT))
    .node("area = Mul elements unit");
    let yolo = (model.clone().floats("edges", &[1, 4], &[0.0, 0.0, 9.0, 9.0]).floats(
        "class",
        &[1, 1],
        &[0.0],
    ))
    .integers("shape", &[3], &[1, 1, 6])
    .node(node("row = Concat edges area class").int("axis", 1))
    .node("y = Reshape row shape")
    .output("y", FLOAT);
    let detr = (model.floats("boxes", &[1, 1, 4], &[0.5; 4]).floats("ones", &[1, 1, 1], &[1.0]))
        .node("rest = Sub ones area")
        .node("odds = Div area rest")
        .node("logits = Log odds")
        .output("logits", FLOAT)
        .output("boxes", FLOAT);
    for (model, form, photo, [height, width]) in [
        (&yolo, Form::Yolo, [100, 150], [448, 640]),
        (&detr, Form::DeformableDetr, [48, 64], [800, 1066]),
        (&detr, Form::DeformableDetr, [100, 30], [1333, 400]),
        (&detr, Form::RtDetr, [48, 64], [640, 640]),
    ] {
        let found = open(model, usual().form(form).min_score(0.0))
            .unwrap()
            .predict(&painted(photo, |_, _| [0; 3]));
        let area = found.unwrap().objects()[0].score() * 4194304.0;
        assert!((area - (height * width) as f32).abs() < 20.0, "{form}: {area}");
    }
}

#[test]
fn the_normalisation_is_the_one_that_is_reported() {
    let first_channel = (Graph::new().input("x", FLOAT, &[1, 3, 8, 8]).integers("zero", &[], &[0]))
        .node(node("depth = Gather x zero").int("axis", 1))
        .output("depth", FLOAT);
    for (options, said, want) in [
        (usual(), "RGB, scale 1/255, mean 0.485,0.456,0.406", (0.2 - 0.485) / 0.229),
        (usual().bgr(true), "BGR, scale 1/255, mean 0.406,0.456,0.485", (0.8 - 0.406) / 0.225),
        (
            usual().scale(2.0).mean([100.0]).std([4.0, 5.0, 6.0]),
            "scale 2, mean 100, std 4,5,6",
            0.5,
        ),
    ] {
        let predictor = open(&first_channel, options).unwrap();
        assert!(predictor.normalization().to_string().contains(said), "{predictor}");
        let found = predictor.predict(&painted([5, 11], |_, _| [51, 0, 204])).unwrap();
        assert!(found.value_map().unwrap().values().iter().all(|got| (got - want).abs() < 1e-5));
    }
}

#[test]
fn no_proportions_exhaust_memory() {
    let means = Graph::new()
        .input("x", FLOAT, &[1, 3, 32, 32])
        .node("y = GlobalAveragePool x")
        .output("y", FLOAT);
    for size in [[1, 1_000_000], [1_000_000, 1]] {
        let photo = Photo::from_rgb(size, [0, 255, 0].repeat(1_000_000)).unwrap();
        for fit in [Fit::Letterbox, Fit::Pad, Fit::Stretch, Fit::Crop] {
            let found = open(&means, usual().fit(fit).mean([0.0]).std([1.0]))
                .unwrap()
                .predict(&photo)
                .unwrap();
            assert_eq!(found.objects()[0].class_id(), 1, "{fit:?}: {:?}", lines(&found));
        }
    }
}

#[test]
fn options_that_make_no_sense_are_refused() {
    let model = constants(&[("y", &[1, 2], &[0.0; 2])]);
    for (options, words) in [
        (usual().min_score(f32::NAN), "score"),
        (usual().iou(1.5), "IoU"),
        (usual().size([64, 32]), "width is 64"),
        (usual().size(usize::MAX), "65535"),
        (usual().keypoints(17, 4), "2 or 3"),
        (usual().multiple(0), "multiple"),
        (usual().std([0.0]), "cannot be 0"),
        (usual().mean([0.0; 2]), "2 numbers"),
        (usual().scale(f64::INFINITY), "finite"),
        (usual().tile(0), "at least 16"),
        (usual().tile(32).tile_overlap(32), "overlap by 32"),
        (usual().tile_overlap(3), "side of a tile"),
    ] {
        assert_refused!(open(&model, options), InvalidArgument, [words]);
    }
    assert_refused!(
        open(&model.input("more", FLOAT, &[1]), usual()),
        Unsupported,
        ["more: f32 [1]"]
    );
    let free =
        Graph::new().input("x", FLOAT, &[1, 3, -1, -1]).node("y = Identity x").output("y", FLOAT);
    assert_refused!(
        open_on(gpu(), &free, &[("imgsz", "60000")], &usual()),
        TooLarge,
        ["60000x60000"]
    );
}

#[test]
fn a_photo_larger_than_the_budget_goes_up_in_bands() {
    let first_channel =
        (Graph::new().input("x", FLOAT, &[1, 3, 40, 30]).integers("zero", &[], &[0]))
            .node(node("y = Gather x zero").int("axis", 1));
    let row = |y: usize| [(y * y % 251) as u8; 3].repeat(4000);
    let photo = Photo::from_rgb([3400, 4000], Vec::from_iter((0..3400).map(row)).concat()).unwrap();
    let frame =
        Frame::from_bytes(gpu(), photo.pixels(), Layout::new(PixelFormat::Rgb, photo.size()))
            .unwrap();
    // Its scores are the rows of its input.
    let model = (first_channel.integers("shape", &[2], &[1, -1]).node("scores = Reshape y shape"))
        .output("scores", FLOAT);
    let small = support::open(GpuOptions::new().memory_budget(32 << 20));
    for fit in [Fit::Letterbox, Fit::Crop] {
        let options = usual().fit(fit).mean([0.0]).std([1.0]).max_objects(1200);
        let whole = open(&model, options.clone()).unwrap().predict(&frame).unwrap();
        assert_eq!(open_on(&small, &model, &[], &options).unwrap().predict(&photo), Ok(whole));
    }
}

#[test]
fn a_size_bounds_the_free_side_and_a_size_of_zero_is_ignored() {
    let shape = |sides: [i64; 2], metadata, options| {
        let graph =
            Graph::new().input("x", FLOAT, &[1, 3, sides[0], sides[1]]).node("y = Identity x");
        let model =
            Model::from_bytes(gpu(), &graph.output("y", FLOAT).model_with(metadata)).unwrap();
        let inputs =
            Scene::prepare(&model, painted([200, 400], |_, _| [0; 3]), &options).unwrap().1;
        inputs[0].1.shape()[2..].to_vec()
    };
    assert_eq!(shape([64, -1], &[], usual()), [64, 128]);
    assert_eq!(shape([64, -1], &[], usual().size(96)), [64, 96]);
    assert_eq!(shape([-1, -1], &[("imgsz", "[0, 0]"), ("stride", "0")], usual()), [192, 416]);
}
