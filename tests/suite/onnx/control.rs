//! `If` and `Loop`.

use inbounds::onnx::{Model, Value};

use super::builder::*;
use super::{load, on_device, read, scalar, vector, y_of};
use crate::support::{assert_refused, gpu};

fn branches(text: &str, then: Graph, otherwise: Graph) -> Node {
    node(text).graph("then_branch", then).graph("else_branch", otherwise)
}

/// The start of a loop's body.
fn body() -> Graph {
    Graph::new().input("round", INT64, &[]).input("go", BOOL, &[])
}

#[test]
fn a_branch_reads_outer_values_at_any_depth() {
    let result = |text: &str| Graph::new().node(text).output("result", FLOAT);
    let passed_on = Graph::new().output("double", FLOAT);
    let inner =
        Graph::new().node(branches("inner = If b", result("result = Mul double ten"), passed_on));
    let graph = (Graph::new().input("x", FLOAT, &[2]).input("a", BOOL, &[]).input("b", BOOL, &[]))
        .floats("ten", &[], &[10.0])
        .node("double = Add x x")
        .node(branches("y = If a", inner.output("inner", FLOAT), result("result = Add x ten")));
    let model = load(graph.output("y", FLOAT)).unwrap();
    let x = on_device(gpu(), &vector(&[1.0f32, 2.0]));
    for (a, b, y) in
        [(true, true, [20.0, 40.0]), (true, false, [2.0, 4.0]), (false, true, [11.0, 12.0])]
    {
        let inputs = [("x", x.clone()), ("a", scalar(a)), ("b", on_device(gpu(), &scalar(b)))];
        assert_eq!(read::<f32>(&model.run(inputs).unwrap(), "y"), y);
    }
}

#[test]
fn a_fault_in_a_branch_counts_only_if_it_is_taken() {
    let divided =
        |by| Graph::new().integers("by", &[], &[by]).node("q = Div six by").output("q", INT64);
    let graph = Graph::new().input("x", BOOL, &[]).integers("six", &[], &[6]);
    let model =
        load(graph.node(branches("y = If x", divided(2), divided(0))).output("y", INT64)).unwrap();
    assert_eq!(y_of::<i64>(&model, scalar(true)).unwrap(), [3]);
    assert_refused!(y_of::<i64>(&model, scalar(false)), InvalidData, ["Div", "zero"]);
}

#[test]
fn a_loop_carries_and_stacks_values_until_its_count_or_its_condition_ends_it() {
    let body = (body().input("sum", FLOAT, &[2]))
        .node("next = Add sum step")
        .node("more = Less round last")
        .output("more", BOOL)
        .output("next", FLOAT)
        .shaped_output("sum", FLOAT, &[2]);
    let graph = (Graph::new().input("count", INT64, &[]).input("start", BOOL, &[]))
        .input("step", FLOAT, &[2])
        .integers("last", &[], &[2])
        .floats("first", &[2], &[0.0, 100.0])
        .node(node("total history = Loop count start first").graph("body", body));
    let model = load(graph.output("total", FLOAT).output("history", FLOAT)).unwrap();
    let step = on_device(gpu(), &vector(&[1.0f32, -10.0]));
    let sums = [0.0, 100.0, 1.0, 90.0, 2.0, 80.0, 3.0, 70.0];
    for (count, start, rounds) in
        [(2i64, true, 2), (9, true, 3), (0, true, 0), (-1, true, 0), (9, false, 0)]
    {
        let inputs = [("count", scalar(count)), ("start", scalar(start)), ("step", step.clone())];
        let outputs = model.run(inputs).unwrap();
        assert_eq!(read::<f32>(&outputs, "total"), sums[2 * rounds..][..2]);
        assert_eq!(read::<f32>(&outputs, "history"), sums[..2 * rounds]);
        assert_eq!(outputs.get("history").unwrap().shape(), [rounds, 2]);
    }
}

#[test]
fn an_endless_loop_is_an_error_even_when_loops_nest() {
    let repeat = |text, body: Graph| node(text).graph("body", body);
    let idle = || body().output("go", BOOL).output("round", INT64);
    let run = |node: Node| {
        let graph = Graph::new().integers("many", &[], &[1000]).node(node).output("y", INT64);
        let model: Model = load(graph).unwrap();
        model.run(Vec::<(&str, Value)>::new())
    };
    assert_eq!(read::<i64>(&run(repeat("y = Loop many _", idle())).unwrap(), "y")[999], 999);
    let inner = repeat(
        "rounds = Loop many _",
        body().input("a", INT64, &[]).output("go", BOOL).output("a", INT64),
    );
    let inner = Node(inner.0.bytes(1, "many"));
    let outer = body().node(inner).output("go", BOOL).output("rounds", INT64);
    assert_refused!(run(repeat("y = Loop _ _", outer)), TooLarge, ["Loop", "100000 rounds"]);
}
