//! Small files that ask for gigabytes.

use inbounds::GpuOptions;
use inbounds::onnx::{Model, Value};

use super::builder::*;
use super::{load, vector, with_x, y_of};
use crate::support::{assert_refused, gpu, open};

fn run_in_64_mib(graph: Graph) -> inbounds::Result<Vec<f32>> {
    let gpu = open(GpuOptions::new().memory_budget(64 << 20));
    y_of(&Model::from_bytes(&gpu, &graph.output("y", FLOAT).model())?, vector(&[-2.0f32]))
}

#[test]
fn a_node_that_nothing_reads_is_never_computed() {
    let graph = with_x().integers("size", &[1], &[1 << 29]).node("fill = ConstantOfShape size");
    assert_eq!(run_in_64_mib(graph.node("unread = Det fill").node("y = Neg x")).unwrap(), [2.0]);
}

#[test]
fn folding_frees_as_it_goes() {
    // Each value takes 8 MiB.
    let graph = with_x().integers("size", &[1], &[1 << 21]).floats("one", &[], &[1.0]);
    let graph = (0..20).fold(graph.node("v0 = ConstantOfShape size"), |graph, link| {
        graph.node(&*format!("v{} = Add v{link} one", link + 1))
    });
    let graph = graph.node("most = ReduceMax v20").node("y = Add x most");
    assert_eq!(run_in_64_mib(graph).unwrap(), [18.0]);
}

#[test]
fn a_size_is_checked_before_its_tables_are_made() {
    for mode in ["edge", "reflect"] {
        let graph = (with_x().integers("pads", &[2], &[0, 1 << 29]))
            .node(node("y = Pad x pads").text("mode", mode));
        assert!(run_in_64_mib(graph).is_err(), "{mode}");
    }
    let graph = with_x().integers("sizes", &[1], &[1 << 24]);
    let graph = graph.node(node("y = Resize x _ _ sizes").text("mode", "linear"));
    let graph = graph.output("y", FLOAT);
    assert_refused!(
        y_of::<f32>(&load(graph).unwrap(), vector(&[1.0f32, 2.0])),
        TooLarge,
        ["64 MiB"]
    );
}

#[test]
fn the_values_on_the_host_are_bounded_in_all() {
    let graph = (Graph::new().integers("far", &[], &[1 << 40]).integers("one", &[], &[1]))
        .integers("end", &[], &[(1 << 40) + (1 << 20)]);
    let ranges = |count| {
        let add = |graph: Graph, number| {
            graph
                .node(&*format!("r{number} = Range far end one"))
                .output(&format!("r{number}"), INT64)
        };
        load((0..count).fold(graph.clone(), add))
    };
    ranges(2).unwrap();
    assert_refused!(ranges(500), TooLarge, ["on the host", "64 MiB"]);
}

#[test]
fn an_empty_value_costs_nothing_however_long_its_other_axes_are() {
    const LONG: i64 = 1 << 28;
    let graph = (Graph::new().constant(tensor("a", UINT8, &[0, LONG])))
        .constant(tensor("b", UINT8, &[LONG, 0]))
        .constant(tensor("scales", FLOAT, &[0, LONG / 2]))
        .integers("none", &[0], &[])
        .integers("depth", &[], &[LONG])
        .floats("off_on", &[2], &[0.0, 1.0])
        .node("sums = MatMulInteger a b")
        .node(node("floats = DequantizeLinear a scales").int("block_size", 2))
        .node("hot = OneHot none depth off_on");
    let graph = graph.output("sums", INT32).output("floats", FLOAT).output("hot", FLOAT);
    let gpu = open(GpuOptions::new().memory_budget(1 << 20));
    let model = Model::from_bytes(&gpu, &graph.model_of_opset(21).0).unwrap();
    let outputs = model.run([] as [(&str, Value); 0]).unwrap();
    let shapes = Vec::from_iter(outputs.iter().map(|(_, value)| value.shape()));
    assert_eq!(shapes, [[0, 0], [0, LONG as usize], [0, LONG as usize]]);
}

#[test]
#[ignore = "slow"]
fn a_loop_stacks_more_than_the_host_may_hold() {
    let body = (Graph::new().input("round", INT64, &[]).input("go", BOOL, &[]))
        .node("own = Add x round")
        .output("go", BOOL)
        .output("own", INT64);
    let graph = (Graph::new().input("x", INT64, &[-1]).integers("rounds", &[], &[9000]))
        .node(node("all = Loop rounds _").graph("body", body))
        .node("y = ReduceMax all");
    let model = load(graph.output("y", INT64)).unwrap();
    assert_eq!(y_of::<i64>(&model, vector(&[1i64; 1024])).unwrap(), [9000]);
}

/// A model that calls `F0`, where each `Fk` from `a` to `b` has the nodes of `body(k)`.
fn with_functions(count: usize, body: impl Fn(usize) -> Vec<String>) -> inbounds::Result<Model> {
    let own = |text: &str| match text.contains("= F") {
        true => Node(node(text).0.bytes(7, "own")),
        false => node(text),
    };
    let model = with_x().node(own("y = F0 x")).output("y", FLOAT).model_of_opset(17);
    let model = (0..count).fold(model, |model, number| {
        let head = Message::default().bytes(1, format!("F{number}")).bytes(10, "own");
        let function = (body(number).iter())
            .fold(head.bytes(4, "a").bytes(5, "b"), |all, text| all.bytes(7, own(text).0.0));
        model.bytes(25, function.0)
    });
    Model::from_bytes(gpu(), &model.0)
}

#[test]
fn functions_expand_only_so_far() {
    let doubling = |levels| {
        with_functions(levels + 1, |level| match level + 1 {
            next if next > levels => vec!["b = Add a a".into()],
            next => vec![format!("m = F{next} a"), format!("b = F{next} m")],
        })
    };
    assert_eq!(y_of::<f32>(&doubling(3).unwrap(), vector(&[1.0f32])).unwrap(), [256.0]);
    let crowded = with_functions(11, |level| match level + 1 {
        11 => vec![format!("b = Max{}", " a".repeat(5000))],
        next => vec![format!("m = F{next} a"), format!("b = F{next} m")],
    });
    assert_refused!(crowded, Model, ["expand past the limit"]);
    assert_refused!(doubling(30), Model, ["expand past the limit"]);
    assert_refused!(with_functions(1, |_| vec!["b = F0 a".into()]), Model, ["calls itself"]);
}
