//! Elementwise nodes that run as one kernel.

use super::unfused::{Nodes, Values, random, run, uploaded};
use crate::support::{Array, assert_refused, gpu};

const SPECIAL: [f64; 9] =
    [0.0, -0.0, 1.0, -2.5, 3e38, -3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn fused(nodes: &Nodes, inputs: &Values) -> inbounds::Result<Values> {
    run(&nodes.load(gpu(), inputs)?, &uploaded(gpu(), inputs))
}

#[test]
fn a_chain_matches_its_definition_however_its_inputs_broadcast() {
    let nodes = Nodes("s = Sigmoid b; m = Mul a s; d = Sub m c; q = Div d 3; y = Max q a");
    let cases: [[&[usize]; 3]; 7] = [
        [&[2, 5, 7, 9], &[2, 5, 1, 1], &[9]],
        [&[1031], &[1031], &[]],
        [&[3, 1], &[2, 1, 130], &[2, 3, 130]],
        [&[301, 2], &[301, 1], &[2]],
        [&[], &[], &[]],
        [&[2, 0, 3], &[3], &[2, 1, 1]],
        // More alternating axes than the kernel has dimensions.
        [&[2, 1, 2, 1, 2, 1], &[1, 3, 1, 3, 1, 3], &[1]],
    ];
    for (number, shapes) in cases.into_iter().enumerate() {
        let inputs = random(&shapes);
        let launches = nodes.check(&inputs);
        assert!(number > 4 || launches == 1, "{shapes:?}: {launches}");
        let y = &fused(&nodes, &inputs).unwrap()["y"];
        let [a, b, c] = ["a", "b", "c"].map(|name| inputs[name].broadcast_to(&y.shape));
        let gated = a.zip(&b, |a, b| a / (1.0 + (-b).exp()));
        gated.zip(&c, |m, c| (m - c) / 3.0).zip(&a, f64::max).assert_close(y, "y");
    }
}

#[test]
fn a_chain_gives_the_bits_of_its_nodes_for_nan_and_infinity_too() {
    let ordinary = random(&[&[23]])["a"].map(|x| 4.0 * x).values;
    let values = [&SPECIAL[..], &ordinary].concat();
    let side = |name: &str, shape| (name.into(), Array::new(shape, values.clone()));
    let inputs = Values::from([side("a", [32, 1]), side("b", [1, 32])]);
    for text in [
        // Regrouped or contracted, these would overflow elsewhere, or round otherwise.
        "m = Mul a b; s = Add m a; d = Sub s a; l = Mul d 1e30; y = Mul l 1e-30",
        "r = Relu a; n = Neg b; m = Min r n; c = Clip m -1 2; h = HardSigmoid c; y = PRelu b h",
        "e = Exp a; l = Log b; s = Add e l; q = Sqrt s; r = Reciprocal q; y = Floor r",
        "t = Tanh a; e = Erf b; m = Mul t e; l = LeakyRelu m; p = Softplus l; y = HardSwish p",
        "m = Abs a; p = Pow m b; c = Clip p _ 5; y = Sign c",
    ] {
        let nodes = Nodes(text);
        assert_eq!(nodes.check(&inputs), 1, "{text}");
        let bits = |values: Values| -> Vec<_> {
            values["y"].values.iter().map(|y| (!y.is_nan()).then_some(y.to_bits())).collect()
        };
        let apart = nodes.node_by_node(gpu(), &inputs).unwrap();
        assert_eq!(bits(fused(&nodes, &inputs).unwrap()), bits(apart), "{text}");
    }
}

#[test]
fn a_chain_ends_where_a_value_is_needed_or_its_kernel_is_full() {
    let inputs = random(&[&[3, 37], &[37], &[3, 1], &[3, 37], &[1]]);
    let long = (0..9).map(|link| format!("v{} = Add v{link} b;", link + 1)).collect::<String>();
    for (text, launches) in [
        ("s = Add a b; m = Mul s s; y = Sub m s", 1),
        ("y1 = Add a b; m = Mul y1 y1; y = Sub m y1", 2),
        ("s = Add a b; m = Mul s s; y = Sub m s; y2 = Neg s", 3),
        ("s = Add a b; t = Add s c; u = Add t d; y = Add u e", 2),
        (&format!("v0 = Neg a; {long} y = Neg v9"), 2),
    ] {
        assert_eq!(Nodes(text).check(&inputs), launches, "{text}");
    }
}

#[test]
fn a_chain_reads_slices_and_enlargements_where_they_lie() {
    let inputs = random(&[&[2, 6, 5, 7], &[2, 3, 10, 28], &[2, 6, 15, 7]]);
    for (text, launches) in [
        ("p q = Split a axis=1; s = Sigmoid q; y = Mul p s", 1),
        ("p = Slice a @1,-4 @4,99 @2,3; q = Slice a @0,0 @3,4 @2,3; y = Sub p q", 1),
        ("p = Slice a @2 @5 @1; r = Resize p _ %1,1,2,4; y = Add r b", 1),
        ("p = Slice a @3 @3 @1; y = Neg p", 0),
        // The slice is needed as well.
        ("y1 = Slice a @2 @5 @1; y = Neg y1", 2),
        // These take a copy.
        ("p = Slice a @0 @7 @3 @2; y = Neg p", 2),
        ("r = Resize a _ %1,1,3,1; y = Add r c", 2),
    ] {
        assert_eq!(Nodes(text).check(&inputs), launches, "{text}");
    }
}

#[test]
fn an_error_in_a_chain_names_its_own_node() {
    let result = fused(&Nodes("n = Neg a; s = Add n b; y = Exp s"), &random(&[&[3], &[4]]));
    assert_refused!(result, Shape, ["Add", "[3]", "[4]"]);
}

#[test]
fn a_number_on_the_host_joins_a_chain_of_one_element() {
    let inputs = random(&[&[1], &[1]]);
    let model = Nodes("s = Add a b; y = Mul s 3").load(gpu(), &inputs).unwrap();
    let mut given = uploaded(gpu(), &inputs);
    given[1].1 = super::floats(&inputs["b"]);
    let want = inputs["a"].zip(&inputs["b"], |a, b| 3.0 * (a + b));
    want.assert_close(&run(&model, &given).unwrap()["y"], "y");
}
