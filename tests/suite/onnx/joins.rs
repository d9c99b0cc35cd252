//! Convolutions that read slices and write into joins, and what else their kernels take in.

use inbounds::internals;
use inbounds::onnx::Model;

use super::builder::{FLOAT, Graph, node};
use super::load;
use super::unfused::{Nodes, Values, random, run, uploaded};
use crate::support::{Array, Random, assert_refused, gpu};

/// YOLO's C2f block. `j` joins the halves of `s` and the results of two bottlenecks.
const BLOCK: &str = "
    c = Conv a #8x3x1x1 #8; g = Sigmoid c; s = Mul c g; p q = Split s axis=1
    h = Conv q #2x4x3x3 pads=1,1,1,1; k = Conv h #4x2x3x3 #4 pads=1,1,1,1; r = Relu k; t = Add q r
    l = Conv t #3x4x1x1; m = Conv l #4x3x3x3 pads=1,1,1,1; u = Add m t
    j = Concat p q t u axis=1; y = Conv j #5x16x1x1";

#[test]
fn a_block_of_splits_residuals_and_a_join_takes_only_its_convolutions() {
    for shape in [[1, 3, 5, 7], [3, 3, 9, 13], [2, 3, 1, 1]] {
        assert_eq!(Nodes(BLOCK).check(&random(&[&shape])), 6, "{shape:?}");
    }
    assert_eq!(Nodes(BLOCK).check(&random(&[&[0, 3, 5, 7]])), 0);
}

#[test]
fn every_method_reads_and_writes_some_channels() {
    let nodes = Nodes(
        "s = Conv a #20x3x1x1; q = Slice s @3 @19 @1; k = Conv q #16x16x3x3 #16 pads=1,1,1,1
        m = Mul k 3; r = Relu m; t = Add r q; y = Concat s t axis=1",
    );
    let inputs = random(&[&[2, 3, 9, 6]]);
    let wanted = nodes.node_by_node(gpu(), &inputs).unwrap();
    let by = |method: &str| {
        let model = nodes.load(gpu(), &inputs).unwrap();
        internals::with_conv_method(method, || run(&model, &uploaded(gpu(), &inputs)).unwrap())
    };
    // One of each family will do, since they share the code that finds the channels.
    let mut methods = by("").1;
    methods.sort();
    methods.dedup_by_key(|name| name.replace(|letter: char| letter.is_ascii_digit(), ""));
    assert!(methods.iter().any(|name| name.starts_with("winograd")), "{methods:?}");
    methods.iter().for_each(|name| wanted["y"].assert_close(&by(name).0["y"], name));
}

#[test]
fn each_kind_of_part_is_computed_in_its_place() {
    let inputs = random(&[&[2, 4, 6, 10], &[2, 4, 3, 5]]);
    for (text, launches) in [
        ("t = Conv s #4x1x3x3 group=4 pads=1,1,1,1; y = Concat t a axis=1", 3),
        ("t = Conv a #4x1x3x3 group=4 pads=1,1,1,1; y = Concat s t axis=1", 2),
        ("t = Conv a #4x2x1x1 group=2; u = Add t s; y = Concat s u axis=-3", 2),
        ("t = ConvTranspose b #4x3x2x2 #3 strides=2,2; r = Sigmoid t; y = Concat s r axis=1", 2),
        (
            "t = ConvTranspose b #4x4x1x1 strides=2,2 output_padding=1,1; u = Add t s; y = Concat u s axis=1",
            2,
        ),
        ("t = Conv a #3x4x1x1; e = Exp t; n = Neg e; y = Concat n s axis=1", 3),
        ("t = Conv b #3x4x1x1; r = Resize t _ %1,1,2,2; y = Concat r s axis=1", 3),
        // The other channels make no whole groups, so this part is copied.
        ("t = Conv a #6x2x1x1 group=2; y = Concat s t axis=1", 3),
    ] {
        let text = format!("s = Conv a #4x4x1x1; {text}");
        assert_eq!(Nodes(&text).check(&inputs), launches, "{text}");
    }
}

#[test]
fn a_part_that_is_needed_elsewhere_keeps_its_values() {
    let inputs = random(&[&[2, 3, 5, 7]]);
    for text in [
        "y1 = Identity s; y = Concat s t axis=1",
        "y = Concat s t s s t axis=1",
        "y = Concat s t axis=1; y1 = Concat t s axis=1",
        "j = Concat s t axis=1; k = Concat t j axis=1; y = Neg k",
        "m = MaxPool s kernel_shape=3,3 pads=1,1,1,1; y = Concat s m t axis=1",
        "n = Neg s; u = Conv s #2x4x1x1; y = Concat s n u t axis=1",
        "p q = Split s axis=1; y = Concat q p t axis=1",
        "p q = Split s axis=1; y = Concat p t q axis=1; y1 = Identity q",
        // With `a` on the host, a plan is cut between the parts.
        "y1 = Neg a; u = Conv t #4x2x1x1; v = Add u s; y = Concat s t v axis=1",
        "y = Concat s s axis=2; y1 = Concat t t axis=0",
    ] {
        Nodes(&format!("s = Conv a #4x3x1x1; t = Conv a #2x3x1x1; {text}")).check(&inputs);
    }
}

#[test]
fn a_join_along_any_axis_copies_four_parts_in_a_launch() {
    let inputs = random(&[&[2, 3, 5, 7], &[2, 3, 5, 131], &[2, 3, 5, 0]]);
    for (text, launches) in [
        ("y = Concat a b c a b axis=3", 1),
        ("y = Concat a b a b a axis=-1", 2),
        ("p = Slice b @9 @16 @3; q = Slice a @1 @3 @2; y = Concat p q a axis=2", 1),
        ("p = Slice b @1,2 @2,9 @0,3; y = Concat a p axis=0", 1),
        // Chains take no copy.
        ("n = Neg a; e = Exp b; m = Mul e 2; y = Concat n m axis=3", 2),
        ("p q = Split a axis=0; n = Neg q; y = Concat n p axis=0", 2),
        ("n = Neg a; y = Concat n n axis=1", 2),
        ("n = Neg c; m = Neg a; y = Concat n m c axis=3", 1),
    ] {
        assert_eq!(Nodes(text).check(&inputs), launches, "{text}");
    }
}

#[test]
fn parts_that_do_not_fit_together_are_refused() {
    let nodes = Nodes("s = Conv a #4x3x1x1; t = Conv b #2x3x1x1; y = Concat s t axis=1");
    let inputs = random(&[&[1, 3, 5, 7], &[1, 3, 5, 6]]);
    let result = run(&nodes.load(gpu(), &inputs).unwrap(), &uploaded(gpu(), &inputs));
    assert_refused!(result, Shape, ["Concat", "[1, 2, 5, 6]", "may differ only in axis 1"]);
}

#[test]
fn no_scale_after_a_convolution_makes_a_nan() {
    let mut inputs = random(&[&[1, 6, 3, 5]]);
    let small = inputs["a"].clone();
    for (size, scale) in
        [(1.0, "1e38"), (1e37, "1000"), (5e37, "-9"), (1e37, "1e-30"), (0.0, "3e38")]
    {
        inputs.insert("a".into(), small.map(|x| x * size));
        let text = format!("c = Conv a #4x6x1x1 #4; m = Mul c {scale}; y = Add m 1");
        Nodes(&text).check(&inputs);
    }
}

#[test]
fn nan_and_infinity_pass_through_a_convolution_s_tail_as_through_its_nodes() {
    let values = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -7.0, 7.0];
    let a = Array::new([1, 1, 6, 6], values.repeat(6));
    let b = Array::new([1, 1, 6, 6], values.iter().flat_map(|&value| [value; 6]).collect());
    let inputs = Values::from([("a".into(), a), ("b".into(), b)]);
    for text in [
        "r = Relu c; y = Add b r",
        "r = Sigmoid c; y = Add r b",
        "s = Add c b; y = Sigmoid s",
        "m = Mul c -20; r = HardSwish m; y = Add r b",
    ] {
        assert_eq!(Nodes(&format!("c = Conv a #1x1x1x1; {text}")).check(&inputs), 1, "{text}");
    }
}

/// A graph of images with few channels, where any value may be read again, or be an output.
fn random_graph(random: &mut Random) -> String {
    let (mut values, mut text) = (vec![("a".to_owned(), 4)], String::new());
    for number in 0..14 {
        let recent = values.len().saturating_sub(4)..values.len();
        let [(x, channels), (other, others)] =
            [recent, 0..values.len()].map(|among| values[random.pick(among)].clone());
        let alike =
            values.iter().rfind(|own| own.1 == channels && own.0 != x).map_or(&x, |own| &own.0);
        let (filters, start) = (2 * random.pick(1..3), random.pick(0..channels));
        let end = random.pick(start..channels) + 1;
        let (call, made) = match random.pick(0..12) {
            0..3 => (format!("Conv {x} #{filters}x{channels}x1x1 #{filters}"), filters),
            3 => (format!("Conv {x} #{channels}x1x3x3 group={channels} pads=1,1,1,1"), channels),
            4 | 5 => (format!("Add {x} {alike}"), channels),
            6 => (format!("Relu {x}"), channels),
            7 => (format!("Mul {x} #{channels}x1x1"), channels),
            8 => (format!("Slice {x} @{start} @{end} @1"), end - start),
            9 => (format!("Concat {x} {other} axis=1"), channels + others),
            _ => (format!("Concat {other} {alike} {x} axis=1"), 2 * channels + others),
        };
        let is_output = number >= 12 || random.pick(0..8) == 0;
        let name = format!("{}{number}", if is_output { 'y' } else { 'v' });
        text += &format!("{name} = {call}\n");
        values.push((name, made));
    }
    text
}

fn check_random_graphs(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        Nodes(&random_graph(&mut Random::new(seed))).check(&random(&[&[2, 4, 3, 5]]));
    }
}

#[test]
fn random_graphs_match_their_nodes() {
    check_random_graphs(0..8);
}

#[test]
#[ignore = "slow"]
fn many_random_graphs_match_their_nodes() {
    check_random_graphs(8..200);
}

/// So many convolutions of `x`, which a `Concat` joins and a `Sum` adds.
fn side_by_side(count: usize) -> Model {
    let names = Vec::from_iter((0..count).map(|number| format!("c{number}")));
    let graph = Graph::new().input("x", FLOAT, &[1; 4]).floats("w", &[1; 4], &[2.0]);
    let graph = names.iter().fold(graph, |all, name| all.node(node(&format!("{name} = Conv x w"))));
    let graph = (graph.node(node(&format!("j = Concat {}", names.join(" "))).int("axis", 1)))
        .node(node(&format!("s = Sum {}", names.join(" "))))
        .node("h = Shape s")
        .node("r = Reshape s h")
        .node("y = Add j r");
    load(graph.output("y", FLOAT)).unwrap()
}

#[test]
fn thousands_of_branches_side_by_side_load() {
    let inputs = Values::from([("x".into(), Array::new([1; 4], vec![3.0]))]);
    let outputs = run(&side_by_side(5), &uploaded(gpu(), &inputs)).unwrap();
    assert_eq!(outputs["y"].values, [36.0; 5]);
    // Work that grew with the cube of the branches would take many minutes.
    assert_eq!(side_by_side(5000).outputs().len(), 1);
}
