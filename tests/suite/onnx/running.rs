//! Inputs, outputs, element types, memory and threads.

use inbounds::onnx::{Dim, ElementType, Model, Value, f16};
use inbounds::{GpuOptions, Precision, Tensor};

use super::builder::*;
use super::{launched, load, on_device, read, scalar, vector, y_of};
use crate::operators::precision::{NEAR_ONE, card, rounded};
use crate::support::{assert_refused, gpu, gpus, on_threads, open};

fn unary(element: i64, node: impl Into<Node>, result: i64) -> Model {
    load(Graph::new().input("x", element, &[-1]).node(node).output("y", result)).unwrap()
}

#[test]
fn a_model_tells_its_inputs_outputs_and_metadata() {
    let graph = (Graph::new().input("x", FLOAT16, &[-1, 3]).input("weight", FLOAT, &[1]))
        .floats("weight", &[1], &[2.0])
        .node("y = Shape x")
        .output("y", INT64);
    let bytes = graph.model_of_opset(11).bytes(14, entry("names", "{0: 'café'}")).0;
    let model = Model::from_bytes(gpu(), &bytes).unwrap();
    let ([x], [y]) = (model.inputs(), model.outputs()) else { panic!("{model:?}") };
    assert_eq!((x.name(), x.element_type()), ("x", ElementType::F16));
    assert_eq!(x.shape().unwrap(), [Dim::Named("n".into()), Dim::Fixed(3)]);
    assert_eq!((y.to_string().as_str(), y.shape()), ("y: i64 of any shape", None));
    assert_eq!(model.metadata()["names"], "{0: 'café'}");
}

#[test]
fn a_model_runs_in_its_own_precision_or_else_in_its_caller_s() {
    let gpu = card(GpuOptions::new());
    let graph = Graph::new().input("x", FLOAT, &[1, 1]).floats("w", &[1, 1], &[NEAR_ONE]);
    let graph = graph.floats("one", &[1, 1], &[1.0]).node("folded = MatMul w one");
    let bytes = graph.node("y = MatMul x folded").output("y", FLOAT).model();
    let load = || Precision::F16.scope(|| Model::from_bytes(&gpu, &bytes).unwrap());
    let run =
        |model: &Model| y_of::<f32>(model, Tensor::full(&gpu, [1, 1], 1.0f32).unwrap()).unwrap()[0];
    let (plain, half) = (load(), load().with_precision(Precision::F16));
    // The later rounds replay what the first recorded.
    for _ in 0..3 {
        assert_eq!([run(&plain), run(&half)], [NEAR_ONE, rounded(&gpu)]);
        assert_eq!(Precision::F16.scope(|| run(&plain)), rounded(&gpu));
        assert_eq!(Precision::F32.scope(|| run(&half)), rounded(&gpu));
    }
}

#[test]
fn a_wrong_input_gets_the_names_types_and_shapes_expected() {
    let graph = Graph::new().input("x", FLOAT, &[-1, 2]).input("k", INT64, &[]);
    let model = load(graph.node("y = Gather x k").output("y", FLOAT)).unwrap();
    let (x, k) = (&Value::from_slice([1, 2], &[1.0f32, 2.0]).unwrap(), &scalar(0i64));
    let all = "x: f32 [n, 2], k: i64 []";
    let run = |inputs: &[(&str, &Value)]| model.run(inputs.iter().copied());
    assert_refused!(run(&[("x", x)]), InvalidArgument, [all, "\"k\" is missing"]);
    assert_refused!(run(&[("x", x), ("k", k), ("z", k)]), InvalidArgument, [all, "\"z\""]);
    assert_refused!(run(&[("x", x), ("k", k), ("k", k)]), InvalidArgument, [all, "twice"]);
    assert_refused!(run(&[("x", &vector(&[1.0f32, 2.0])), ("k", k)]), Shape, [all, "[2]"]);
    let wide = Value::from_slice([1, 3], &[0.0f32; 3]).unwrap();
    assert_refused!(run(&[("x", &wide), ("k", k)]), Shape, [all, "[1, 3]"]);
    assert_refused!(run(&[("x", x), ("k", &scalar(0.0f32))]), DType, [all, "\"k\"", "type f32"]);
    assert_refused!(run(&[("x", &on_device(gpus()[1], x)), ("k", k)]), WrongDevice, ["\"x\""]);

    let outputs = run(&[("k", k), ("x", x)]).unwrap();
    assert_eq!(read::<f32>(&outputs, "y"), [1.0, 2.0]);
    assert_refused!(outputs.get("z"), InvalidArgument, ["\"z\"", "[\"y\"]"]);
    assert_refused!(outputs.get("y").unwrap().to_vec::<i64>(), DType, ["f32", "i64"]);
    assert_refused!(Value::from_slice([usize::MAX, 2], &[0u8; 2]), Shape, ["2 values"]);
}

#[test]
fn an_error_in_a_run_names_its_node() {
    let graph = Graph::new().input("x", FLOAT, &[-1]).floats("w", &[2], &[1.0, 2.0]);
    let named = Node(node("y = Add x w").0.bytes(3, "/head/Add_1"));
    let model = load(graph.node(named).output("y", FLOAT)).unwrap();
    assert_refused!(
        y_of::<f32>(&model, vector(&[0.0f32; 3])),
        Shape,
        ["/head/Add_1", "[3]", "[2]"]
    );
}

#[test]
fn an_integer_that_does_not_fit_is_an_error_and_never_wraps() {
    let square = unary(INT64, "y = Mul x x", INT64);
    assert_eq!(y_of::<i64>(&square, vector(&[1i64 << 20])).unwrap(), [1 << 40]);
    assert_refused!(y_of::<i64>(&square, vector(&[1i64 << 32])), InvalidData, ["Mul", "i64"]);
    assert_eq!(y_of::<i64>(&square, vector(&[-46_340i64; 2000])).unwrap()[1999], 46_340 * 46_340);
    assert_refused!(y_of::<i64>(&square, vector(&[1i64 << 32; 2000])), InvalidData, ["Mul", "i64"]);

    let double = unary(UINT8, "y = Add x x", UINT8);
    let to_byte = unary(INT64, node("y = Cast x").int("to", UINT8), UINT8);
    let to_integer = unary(FLOAT, node("y = Cast x").int("to", INT32), INT32);
    for len in [1, 2000] {
        assert_eq!(y_of::<u8>(&double, vector(&vec![127u8; len])).unwrap(), vec![254; len]);
        assert_refused!(y_of::<u8>(&double, vector(&vec![128u8; len])), InvalidData, ["u8"]);
        assert_refused!(y_of::<u8>(&to_byte, vector(&vec![-1i64; len])), InvalidData, ["u8"]);
        for bad in [3e9, f32::NAN] {
            assert_refused!(
                y_of::<i32>(&to_integer, vector(&vec![bad; len])),
                InvalidData,
                ["Cast"]
            );
        }
    }
}

#[test]
fn a_tensor_serves_for_any_type_of_its_kind_if_its_values_fit() {
    for gpu in gpus() {
        let graph = Graph::new().input("x", BOOL, &[-1]).node("y = Identity x").output("y", BOOL);
        let model = Model::from_bytes(gpu, &graph.model()).unwrap();
        let mut flags: Vec<_> = (0..3001).map(|index| i32::from(index % 3 == 0)).collect();
        let tensor = |flags: &[i32]| Tensor::from_slice(gpu, [flags.len()], flags).unwrap();
        let expected: Vec<_> = flags.iter().map(|&flag| flag == 1).collect();
        assert_eq!(y_of::<bool>(&model, tensor(&flags)).unwrap(), expected);
        flags[2999] = 2;
        assert_refused!(y_of::<bool>(&model, tensor(&flags)), InvalidData, ["2999", "bool"]);
    }
    let halves = unary(FLOAT16, "y = Add x x", FLOAT16);
    let x = Tensor::from_slice(gpu(), [2], &[0.25f32, 40_000.0]).unwrap().tracked();
    assert_eq!(y_of::<f16>(&halves, &x).unwrap(), [f16::from_f32(0.5), f16::INFINITY]);
    let y = halves.run([("x", x)]).unwrap().get("y").unwrap().to_tensor(gpu()).unwrap();
    assert!(!y.is_tracked() && y.to_vec::<f32>().unwrap() == [0.5, 80_000.0]);
}

#[test]
fn shape_arithmetic_and_constants_launch_nothing() {
    let graph = (Graph::new().input("x", FLOAT, &[-1, 6]))
        .integers("zero", &[1], &[0])
        .integers("many", &[1], &[5000])
        .integers("open", &[1], &[-1])
        .floats("ratio", &[], &[1.5])
        .node("shape = Shape x")
        .node("rows = Gather shape zero")
        .node(node("real = Cast rows").int("to", FLOAT))
        .node("scaled = Mul real ratio")
        .node("whole = Ceil scaled")
        .node(node("count = Cast whole").int("to", INT64))
        .node(node("target = Concat count open").int("axis", 0))
        .node("y = Reshape x target")
        .node("zeros = ConstantOfShape many")
        .node("z = Add zeros ratio")
        .output("y", FLOAT)
        .output("z", FLOAT);
    let model = load(graph).unwrap();
    for (rows, shape) in [(4, [6, 4]), (1000, [1500, 4]), (1, [2, 3])] {
        let x = Tensor::zeros(gpu(), [rows, 6]).unwrap();
        let (outputs, kernels) = launched(gpu(), || model.run([("x", x)]).unwrap());
        assert_eq!((outputs.get("y").unwrap().shape(), kernels), (&shape[..], vec![]));
        assert_eq!(read::<f32>(&outputs, "z"), [1.5; 5000]);
    }
}

#[test]
fn nodes_may_come_in_any_order() {
    let graph = Graph::new().input("x", INT64, &[1]).node("y = Sub b a").node("b = Mul a a");
    let model = load(graph.node("a = Neg x").output("y", INT64)).unwrap();
    assert_eq!(y_of::<i64>(&model, vector(&[3i64])).unwrap(), [12]);
}

#[test]
fn buffers_are_freed_after_their_last_use() {
    const LEN: usize = 1 << 18;
    // Room for eight of the forty values.
    let gpu = open(GpuOptions::new().memory_budget(8 * 4 * LEN as u64));
    let start = Graph::new().input("0", FLOAT, &[-1]).floats("one", &[], &[1.0]);
    let chain = (0..40).fold(start, |graph, at| graph.node(&*format!("{} = Add {at} one", at + 1)));
    let model = Model::from_bytes(&gpu, &chain.output("40", FLOAT).model()).unwrap();
    let x = vector(&vec![2.0f32; LEN]);
    assert_eq!(read::<f32>(&model.run([("0", &x)]).unwrap(), "40")[LEN - 1], 42.0);
    // The caller's value holds nothing there.
    drop(model);
    gpu.trim_memory().unwrap();
    assert_eq!(gpu.memory().in_use, 0);
}

#[test]
fn threads_share_one_model_at_different_sizes() {
    let graph = (Graph::new().input("x", FLOAT, &[1, 1, 1, -1]))
        .floats("weight", &[1, 1, 1, 2], &[-1.0, 1.0])
        .node("y = Conv x weight");
    let model = load(graph.output("y", FLOAT)).unwrap();
    on_threads(8, |thread| {
        let squares: Vec<_> = (0..thread + 2).map(|index| (index * index) as f32).collect();
        let rises: Vec<_> = (0..=thread).map(|index| (2 * index + 1) as f32).collect();
        let x = Value::from_slice([1, 1, 1, squares.len()], &squares).unwrap();
        (0..5).for_each(|_| assert_eq!(y_of::<f32>(&model, &x).unwrap(), rises));
    });
}

#[test]
fn the_published_list_names_exactly_the_operators() {
    let page = include_str!("../../../docs/onnx.md");
    let section = page.lines().skip_while(|&line| line != "## Operators").skip(1);
    let paragraph = section.skip_while(|line| line.is_empty()).take_while(|line| !line.is_empty());
    let names = paragraph.flat_map(str::split_whitespace);
    let names: Vec<_> = names.map(|name| name.trim_end_matches([',', '.'])).collect();
    assert_eq!(names, inbounds::onnx::operators());
}
