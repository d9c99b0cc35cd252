//! `inbounds run` and `inbounds predict`, run as a user runs them.

mod photos;
mod predict;

use std::fs;
use std::process::Command;

use bytemuck::cast_slice;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::{TempDir, tempdir};
use testkit::onnx::{BOOL, FLOAT, FLOAT16, Graph, INT64};

/// 1.0 and −2.0.
const HALVES: [u16; 2] = [0x3c00, 0xc000];

/// A folder with `model.onnx`, and `inputs` whose `count` is of type `dtype`.
fn folder(dtype: Dtype) -> TempDir {
    let folder = tempdir().unwrap();
    let graph = (Graph::new().input("x", FLOAT16, &[-1]).input("count", INT64, &[]))
        .node("rectified\u{1b} = Relu x")
        .node("twice = Add count count")
        .node("grew = Greater twice count")
        .output("rectified\u{1b}", FLOAT16)
        .output("twice", INT64)
        .output("grew", BOOL);
    fs::write(folder.path().join("model.onnx"), graph.model()).unwrap();
    let count = (1i64 << 40).to_le_bytes();
    let tensors = [
        ("x", TensorView::new(Dtype::F16, vec![2], cast_slice(&HALVES)).unwrap()),
        ("count", TensorView::new(dtype, vec![], &count[..dtype.bitsize() / 8]).unwrap()),
    ];
    safetensors::serialize_to_file(tensors, None, &folder.path().join("inputs")).unwrap();
    folder
}

/// Asserts the exit status, and gives all that was printed.
#[track_caller]
fn run(folder: &TempDir, arguments: &str, status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inbounds"));
    let output =
        command.current_dir(folder).arg("run").args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

#[test]
fn outputs_go_by_the_model_s_own_names_and_types() {
    let folder = folder(Dtype::I64);
    let text = run(&folder, "model.onnx --inputs inputs --out out --repeat 2 --profile", 0);
    for words in ["rectified\\u001b: f16 [2] = [1.0, 0.0]", "median of 2 runs", "Relu"] {
        assert!(text.contains(words), "{text}");
    }
    assert!(text.contains("with one for each convolution (0)\n"), "{text}");
    let bytes = fs::read(folder.path().join("out")).unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let stored = |name| file.tensor(name).map(|view| (view.dtype(), view.data())).unwrap();
    assert_eq!(stored("rectified\u{1b}"), (Dtype::F16, cast_slice(&[HALVES[0], 0])));
    assert_eq!(stored("twice"), (Dtype::I64, cast_slice(&[1i64 << 41])));
    assert_eq!(stored("grew"), (Dtype::BOOL, &[1u8][..]));

    run(&folder, "model.onnx --inputs inputs --out out", 0);
    for arguments in ["inputs --out inputs", "inputs --out model.onnx", "out --out ./out"] {
        assert!(run(&folder, &format!("model.onnx --inputs {arguments}"), 1).contains("overwrite"));
    }
}

#[test]
fn outputs_can_be_chosen_and_an_input_overrides_its_default() {
    let folder = folder(Dtype::I64);
    let graph = Graph::new().input("x", FLOAT16, &[-1]).input("count", INT64, &[]);
    let graph =
        graph.integers("count", &[], &[1]).node("twice = Add count count").node("y = Det x");
    let model = graph.output("twice", INT64).output("y", FLOAT16).model();
    fs::write(folder.path().join("model.onnx"), model).unwrap();
    let text = run(&folder, "model.onnx --inputs inputs --outputs twice", 0);
    assert!(text.contains(&format!("twice: i64 [] = [{}]", 1i64 << 41)), "{text}");
}

#[test]
fn a_convolution_counts_as_one_launch_however_many_it_takes() {
    let folder = tempdir().unwrap();
    // So wide a 3×3 layer goes by Winograd's method, in several launches.
    let graph = (Graph::new().input("x", FLOAT, &[1, 128, 34, 34]))
        .floats("w", &[128, 128, 3, 3], &vec![0.5; 128 * 128 * 9])
        .node("c = Conv x w")
        .node("y = Softmax c");
    fs::write(folder.path().join("model.onnx"), graph.output("y", FLOAT).model()).unwrap();
    let zeros = vec![0; 4 * 128 * 34 * 34];
    let x = TensorView::new(Dtype::F32, vec![1, 128, 34, 34], &zeros).unwrap();
    safetensors::serialize_to_file([("x", x)], None, &folder.path().join("inputs")).unwrap();
    let text = run(&folder, "model.onnx --inputs inputs --profile", 0);
    assert!(text.contains(", or 2 with one for each convolution (1)"), "{text}");
    assert!(!text.contains("launches: 2,"), "{text}");
}

#[test]
fn wrong_inputs_and_files_are_explained() {
    let says = |dtype, arguments, words| {
        let text = run(&folder(dtype), arguments, 1);
        assert!(text.contains(words), "{text}");
    };
    says(Dtype::I32, "model.onnx --inputs inputs", "x: f16 [n], count: i64 []");
    says(Dtype::U64, "model.onnx --inputs inputs", "\"count\": it is U64");
    says(Dtype::I64, "model.onnx --inputs model.onnx", "not a safetensors file");
    says(Dtype::I64, "inputs --inputs inputs", "a safetensors file, which has weights");
    run(&folder(Dtype::I64), "model.onnx --inputs inputs --repeat 0", 2);
}
