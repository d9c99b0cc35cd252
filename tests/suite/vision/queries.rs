//! The DETR family, torchvision's lists, and classifiers.

use inbounds::vision::Form;
use testkit::onnx::{FLOAT, Graph, INT64, node};

use super::{constants, lines, open, predict, usual};
use crate::support::{assert_refused, indices};

const BOXES: [f32; 12] = [0.5, 0.25, 0.5, 0.25, 0.25, 0.5, 0.75, 0.5, 0.5, 0.5, 0.1, 0.1];
const IMAGENET: &str = "RGB, scale 1/255, mean 0.485,0.456,0.406, std 0.229,0.224,0.225";

fn queries(logits: &[f32; 9]) -> Graph {
    constants(&[("logits", &[1, 3, 3], logits), ("pred_boxes", &[1, 3, 4], &BOXES)])
}

#[test]
fn detr_takes_a_softmax_and_leaves_out_its_last_class() {
    let logits = [1.0, 7.0, 2.0, 6.0, 1.0, 13.0, 1.0, 1.0, 98.0].map(f32::ln);
    let found = predict(&queries(&logits), &[], usual()).unwrap();
    assert_eq!(lines(&found), ["32.0,8.0,96.0,24.0  0.700  1", "0.0,16.0,80.0,48.0  0.300  0"]);
    let said = open(&queries(&logits), usual()).unwrap().to_string();
    assert_eq!(said, format!("detr, 2 classes; stretch to 64x64; {IMAGENET}"));
}

#[test]
fn the_others_take_the_best_sigmoids_and_are_told_apart_by_their_layers() {
    // A chance of n / (1 + n).
    let logits = [4.0, 0.01, 1.0, 0.01, 0.01, 1.5, 0.5, 0.01, 0.01].map(f32::ln);
    let want = [
        "32.0,8.0,96.0,24.0  0.800  0",
        "0.0,16.0,80.0,48.0  0.600  2",
        "32.0,8.0,96.0,24.0  0.500  2",
    ];
    let with_layer = |name| {
        let graph =
            constants(&[("pred_boxes", &[1, 3, 4], &BOXES)]).floats(name, &[1, 3, 3], &logits);
        graph.node(&*format!("logits = Identity {name}")).output("logits", FLOAT)
    };
    let roboflow = constants(&[("dets", &[1, 3, 4], &BOXES), ("labels", &[1, 3, 3], &logits)]);
    for (model, options, form, mean) in [
        (with_layer("model.enc_score_head.bias"), usual(), Form::RtDetr, 0.0),
        (with_layer("enc_out_class_embed.0.bias"), usual(), Form::RfDetr, 0.485),
        (roboflow, usual(), Form::RfDetr, 0.485),
        (queries(&logits), usual().form(Form::DeformableDetr), Form::DeformableDetr, 0.485),
    ] {
        assert_eq!(lines(&predict(&model, &[], options.clone()).unwrap()), want);
        let predictor = open(&model, options).unwrap();
        assert_eq!((predictor.form(), predictor.normalization().mean[0]), (form, mean));
        assert_eq!(form.to_string().parse(), Ok(form));
    }
    assert_refused!(
        open(&queries(&logits), usual()),
        InvalidArgument,
        ["--form", "detr, deformable-detr"]
    );
    assert_refused!("dter".parse::<Form>(), InvalidArgument, ["classifier"]);
}

#[test]
fn a_query_s_mask_covers_the_input() {
    let masks = Vec::from_iter(
        indices([3, 8, 8]).map(|[query, _, x]| if (x < 2) == (query == 1) { 1.0 } else { -1.0 }),
    );
    let logits = [-9.0, 9.0, -9.0];
    let model = constants(&[
        ("dets", &[1, 3, 4], &BOXES),
        ("labels", &[1, 3, 1], &logits),
        ("masks", &[1, 3, 8, 8], &masks),
    ]);
    let found = predict(&model, &[], usual()).unwrap();
    let [object] = found.objects() else { panic!("{found:?}") };
    assert_eq!(
        object.mask().unwrap().to_vec(),
        Vec::from_iter(indices([64, 128]).map(|[_, x]| x < 32))
    );
}

#[test]
fn a_list_has_keypoints_and_masks_that_may_cover_only_their_boxes() {
    let model = constants(&[
        ("0", &[2, 4], &[0.0, 0.0, 9.0, 9.0, 8.0, 16.0, 24.0, 32.0]),
        ("1", &[2], &[0.1, 0.9]),
        ("2", &[2, 2, 3], &[0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 10.0, 20.0, 1.0, 12.0, 30.0, 1.0]),
        ("3", &[2, 2], &[0.0, 0.0, 0.0, 99.0]),
        ("4", &[2, 1, 2, 2], &[1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0]),
    ]);
    let found =
        predict(&model.integers("5", &[2], &[1, 4]).output("5", INT64), &[], usual()).unwrap();
    assert_eq!(lines(&found), ["16.0,16.0,48.0,32.0  0.900  4"]);
    let object = &found.objects()[0];
    assert_eq!(object.keypoints(), [[20.0, 20.0, 0.5], [24.0, 30.0, 1.0]]);
    let lower_half =
        indices([64, 128]).map(|[y, x]| (16..48).contains(&x) && (24..32).contains(&y));
    assert_eq!(object.mask().unwrap().to_vec(), Vec::from_iter(lower_half));
}

#[test]
fn inputs_that_follow_from_the_picture_are_given() {
    let model = (Graph::new().input("orig_target_sizes", INT64, &[-1, 2]).input(
        "x",
        FLOAT,
        &[-1, 3, 32, 64],
    ))
    .input("pixel_mask", INT64, &[-1, -1, -1])
    .floats("corners", &[1, 2, 2], &[0.25, 0.5, 0.5, 1.0])
    .integers("row", &[3], &[1, 1, 4])
    .node(node("sizes = Cast orig_target_sizes").int("to", FLOAT))
    .node("scaled = Mul corners sizes")
    .node("boxes = Reshape scaled row")
    .node(node("ones = Cast pixel_mask").int("to", FLOAT))
    .node("scores = ReduceMean ones");
    let found = predict(&model.output("boxes", FLOAT).output("scores", FLOAT), &[], usual());
    assert_eq!(lines(&found.unwrap()), ["32.0,32.0,64.0,64.0  1.000  0"]);
}

#[test]
fn a_classifier_gives_logits_or_probabilities() {
    let chances = [0.05, 0.4, 0.01, 0.3, 0.1, 0.14];
    for scores in [chances, chances.map(|chance| f32::ln(chance) + 5.0)] {
        let found = predict(&constants(&[("y", &[1, 6], &scores)]), &[], usual()).unwrap();
        let want = ["0.400  1", "0.300  3", "0.140  5", "0.100  4", "0.050  0"];
        assert_eq!(lines(&found), want.map(|end| format!("0.0,0.0,128.0,64.0  {end}")));
    }
    let model = constants(&[("y", &[1, 6], &chances)]);
    assert_eq!(
        open(&model, usual()).unwrap().to_string(),
        format!("classifier, 6 classes; crop to 64x64; {IMAGENET}")
    );
    assert_refused!(open(&model, usual().tile(64)), InvalidArgument, ["tiles", "classifier"]);
}

#[test]
fn scores_are_not_guessed() {
    let lite = constants(&[
        ("0", &[1, 1, 4], &BOXES[..4]),
        ("1", &[1, 1], &[17.0]),
        ("2", &[1, 1], &[0.9]),
    ]);
    assert_refused!(open(&lite, usual()), InvalidArgument, ["may be the scores"]);
    assert_refused!(predict(&lite, &[], usual().form(Form::List)), InvalidData, ["holds 17"]);
    let labels = predict(&constants(&[("y", &[1, 3], &[0.99, 0.0, 0.98])]), &[], usual()).unwrap();
    assert_eq!(Vec::from_iter(labels.objects().iter().map(|object| object.score())), [0.99, 0.98]);
}
