//! Users' own kernels: what they are given, and how mistakes are refused.

use inbounds::custom::{Kernel, Launch};
use inbounds::{DType, Gpu, GpuOptions, Tensor, internals, ops};

use super::checker::{checking, out_of_range, ramp, unchecked};
use crate::support::{assert_refused, gpu, gpus, open};

const AFFINE: &str = "
    struct Params { scale: f32, shift: vec3<f32>, count: u32, sign: i32 }
    @group(3) @binding(9) var<uniform> params: Params;
    @group(1) @binding(1) var<storage, read_write> lengths: array<u32>;
    @group(0) @binding(5) var<storage, read> input: array<f32>;
    @group(1) @binding(0) var<storage, read_write> output: array<f32>;
    @compute @workgroup_size(64)
    fn affine(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x == 0u { lengths[0] = arrayLength(&input); }
        if id.x < params.count {
            output[id.x] = f32(params.sign) * params.scale * input[id.x] + params.shift[id.x % 3u];
        }
    } // no line break follows";

fn affine(gpu: &Gpu) -> Kernel {
    Kernel::new(gpu, "affine", AFFINE).unwrap()
}

fn with_params(launch: Launch<'_>, count: usize) -> Launch<'_> {
    launch.param("count", count).param("sign", -1).param("scale", 2.0).param("shift", [0.5, 0., 1.])
}

fn launch<'a>(kernel: &'a Kernel, input: &Tensor) -> Launch<'a> {
    with_params(kernel.launch(input.len() / 64 + 1), input.len())
        .output("output", input.shape())
        .input("input", input)
        .output("lengths", [1])
}

#[test]
fn tensors_and_parameters_arrive_by_name_at_any_size() {
    for gpu in [unchecked(), checking()] {
        let kernel = affine(gpu);
        for len in [0, 1, 131] {
            let [output, lengths] = launch(&kernel, &ramp(gpu, len)).run().unwrap();
            let want: Vec<_> = (0..len).map(|i| -2.0 * i as f32 + [0.5, 0.0, 1.0][i % 3]).collect();
            assert_eq!(output.to_vec::<f32>().unwrap(), want);
            assert_eq!(lengths.dtype(), DType::I32);
            assert_eq!(lengths.to_scalar::<i32>().unwrap(), len as i32);
        }
    }
}

/// The runtime's own parameters and status words are at 6 and 7.
#[test]
fn a_kernel_may_have_seven_buffers_at_any_places() {
    let source = "
        @group(0) @binding(0) var<storage> a: f32;
        @group(0) @binding(1) var<storage> b: f32;
        @group(0) @binding(2) var<storage> c: f32;
        @group(0) @binding(3) var<storage> d: f32;
        @group(0) @binding(4) var<storage> e: f32;
        @group(0) @binding(6) var<storage> f: f32;
        @group(0) @binding(7) var<uniform> g: f32;
        @group(0) @binding(8) var<storage, read_write> digits: f32;
        @compute @workgroup_size(1)
        fn main() { digits = a + 1e1 * b + 1e2 * c + 1e3 * d + 1e4 * e + 1e5 * f + 1e6 * g; }";
    for gpu in [unchecked(), checking()] {
        let kernel = Kernel::new(gpu, "digits", source).unwrap();
        let inputs = [1f32, 2.0, 3.0, 4.0, 5.0, 6.0].map(|x| Tensor::full(gpu, [1], x).unwrap());
        let named = ["a", "b", "c", "d", "e", "f"].into_iter().zip(&inputs);
        let launch = named.fold(kernel.launch(1), |launch, (name, x)| launch.input(name, x));
        let [digits] = launch.param("g", 7.0).output("digits", [1]).run().unwrap();
        assert_eq!(digits.to_scalar::<f32>().unwrap(), 7_654_321.0);
    }
}

/// No binding could start among such elements, so they must be bound whole or refused.
#[test]
fn elements_of_twelve_bytes_are_never_split() {
    let source = "
        @group(0) @binding(0) var<storage> rows: array<array<f32, 3>>;
        @group(0) @binding(1) var<storage, read_write> last: f32;
        @compute @workgroup_size(1)
        fn main() { last = rows[arrayLength(&rows) - 1u][2]; }";
    let gpu = gpus()[1];
    let kernel = Kernel::new(gpu, "rows", source).unwrap();
    let run = |len| kernel.launch(1).input("rows", &ramp(gpu, len)).output("last", [1]).run::<1>();
    assert_eq!(run(1023).unwrap()[0].to_scalar::<f32>().unwrap(), 1022.0);
    assert_refused!(run(1026), TooLarge, ["not split"]);
}

#[test]
fn structs_fixed_arrays_matrices_and_overrides_work() {
    let source = "\u{feff}diagnostic(off, derivative_uniformity);\r
        override LANES = 2u;
        struct Points { origin: vec2<f32>, all: array<vec2<f32>> }
        struct Ids { @builtin(local_invocation_index) lane: u32 }
        @group(0) @binding(0) var<uniform> turn: mat3x3<f32>;
        @group(0) @binding(1) var<storage> points: Points;
        @group(0) @binding(2) var<storage, read_write> turned: array<vec2<f32>, 2>;
        var<workgroup> tile: array<vec2<f32>, LANES>;
        @compute @workgroup_size(1) fn other() {}
        @compute @workgroup_size(LANES) fn main(ids: Ids) {
            tile[ids.lane] += points.all[ids.lane] - points.origin;
            workgroupBarrier();
            turned[ids.lane] = (turn * vec3(tile[1u - ids.lane], 1.0)).xy;
        }";
    for gpu in [unchecked(), checking()] {
        let kernel = Kernel::new(gpu, "turn", source).unwrap();
        let run = |len, shape| {
            let turn = [[0.0, 1.0, 0.0], [-1.0, 0.0, 0.0], [10.0, 20.0, 1.0]];
            let launch = kernel.launch([1, 1]).param("turn", turn).input("points", &ramp(gpu, len));
            launch.output("turned", [shape]).run::<1>()
        };
        assert_eq!(run(6, 4).unwrap()[0].to_vec::<f32>().unwrap(), [6.0, 24.0, 8.0, 22.0]);
        assert_refused!(run(6, 5), Shape, ["turned [5]", "exactly 4"]);
        assert_refused!(run(5, 4), Shape, ["points [5]", "groups of 2"]);
        assert_refused!(run(0, 4), Shape, ["points [0]"]);
    }
}

#[test]
fn an_output_shows_nothing_of_the_tensor_that_had_its_buffer() {
    for gpu in [unchecked(), checking()] {
        let (kernel, input) = (affine(gpu), ramp(gpu, 100));
        let partly = |workgroups: usize| {
            drop(Tensor::full(gpu, [100], 7.0f32).unwrap());
            let launch = with_params(kernel.launch(workgroups), 64).input("input", &input);
            let [output, _] = launch.output("output", [100]).output("lengths", [1]).run().unwrap();
            output.to_vec::<f32>()
        };
        if gpu.is_checking() {
            assert_refused!(partly(1), Unwritten, ["affine", "element 64 of output"]);
            assert_refused!(partly(0), Unwritten, ["element 0"]);
        } else {
            assert_eq!(partly(1).unwrap()[64..], [0.0; 36]);
            assert_eq!(partly(0).unwrap(), [0.0; 100]);
        }
    }
}

#[test]
fn an_output_can_start_as_a_copy() {
    let source = "
        @group(0) @binding(0) var<storage, read_write> counts: array<atomic<i32>>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            atomicAdd(&counts[i % 2u], 1);
        }";
    let kernel = Kernel::new(checking(), "count", source).unwrap();
    let start = Tensor::from_slice(checking(), [3], &[1, 2, 3]).unwrap();
    let [counts] = kernel.launch(2).output_from("counts", &start).run().unwrap();
    assert_eq!(counts.to_vec::<i32>().unwrap(), [65, 66, 3]);
    assert_eq!(start.to_vec::<i32>().unwrap(), [1, 2, 3]);
    let [counts] = kernel.launch(2).output("counts", [2]).run().unwrap();
    assert_refused!(counts.to_vec::<i32>(), Unwritten, ["counts[", "line 4"]);
}

#[test]
fn an_empty_tensor_has_no_element_and_still_carries_a_fault() {
    let kernel = affine(checking());
    let launch = |count| with_params(kernel.launch(1), count).input("input", &ramp(checking(), 0));
    let [output, _] = launch(1).output("output", [1]).output("lengths", [1]).run().unwrap();
    assert_eq!(out_of_range(output.to_vec::<f32>()), ("input".into(), 0, 0));
    let [output, _] = launch(0).output("output", [0]).output("lengths", [0]).run().unwrap();
    assert_eq!(out_of_range(output.to_vec::<f32>()), ("lengths".into(), 0, 0));
}

#[test]
fn shader_errors_show_the_line() {
    let refused = |declarations: &str, size: &str, body: &str, words: &[&str]| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> output: array<f32>;\n\
             {declarations}\n@compute @workgroup_size({size}) fn main() {{\n{body}\n}}"
        );
        assert_refused!(Kernel::new(gpu(), "mine", &source), Shader, *words);
    };
    refused("", "1", "output[0] = nothing;", &["mine:4:", "output[0] = nothing;"]);
    refused("", "1", "output[0] = 1.0 +;", &["mine:4:", "1.0 +;"]);
    let input = "@group(0) @binding(1) var<storage> input: array<f32>;";
    refused(input, "1", "input[0] = 1.0;", &["4 │ input[0] = 1.0;"]);
    let bind = |what: &str| format!("@group(0) @binding(1) var{what};");
    refused(&bind("<storage> a: array<vec3<f32>>"), "1", "", &["gaps", "line 2"]);
    refused(&bind(" a: texture_2d<f32>"), "1", "", &["tensor", "line 2"]);
    refused(&bind("<uniform> a: array<vec4<f32>, 33>"), "1", "", &["528", "512"]);
    let mixed = format!("struct S {{ a: f32, b: u32 }} {}", bind("<storage> s: array<S>"));
    refused(&mixed, "1", "", &["mixes"]);
    refused(&(bind("<uniform> a: f32") + &bind("<uniform> b: f32")), "1", "", &["one struct"]);
    let many: String = (1..8).map(|i| bind(&format!("<storage> a{i}: f32"))).collect();
    refused(&many, "1", "", &["a7", "limit of 7"]);
    refused("", "32, 32", "", &["[32, 32, 1]", "256"]);
    refused("override N: u32;", "N", "", &["override"]);
    refused("var<workgroup> t: array<f32, 4097>;", "1", "t[0] = 1.0;", &["16400", "16384"]);
    refused("", "1", "var a: array<f32, 100000000>;", &["400000000", "tensor"]);
    let none = "@group(0) @binding(0) var<storage, read_write> a: f32;";
    assert_refused!(Kernel::new(gpu(), "mine", none), Shader, ["@compute"]);
    let two = AFFINE.to_owned() + "\n@compute @workgroup_size(1) fn second() {}";
    assert_refused!(Kernel::new(gpu(), "mine", &two), Shader, ["affine", "second", "main"]);
    let silent = "@compute @workgroup_size(1) fn main() {}";
    assert_refused!(Kernel::new(gpu(), "mine", silent), Shader, ["no output"]);
}

#[test]
fn wrong_launches_are_refused_and_the_device_works_on() {
    let (kernel, x) = (affine(gpu()), ramp(gpu(), 4));
    let invalid = |launch: Launch<'_>, words: &[&str]| {
        assert_refused!(launch.run::<2>(), InvalidArgument, *words);
    };
    let outputs =
        |launch: Launch<'_>| launch.output("output", [4]).output("lengths", [1]).run::<2>();
    let start = || with_params(kernel.launch(1), 4);
    invalid(launch(&kernel, &x).input("inptu", &x), &["kernel affine", "inptu", "\"input\""]);
    invalid(launch(&kernel, &x).input("input", &x), &["twice"]);
    invalid(launch(&kernel, &x).param("scael", 1.0), &["scael", "\"scale\""]);
    invalid(start().input("input", &x).input("output", &x).output("lengths", [1]), &["immutable"]);
    assert_refused!(outputs(start()), InvalidArgument, ["\"input\" is missing"]);
    assert_refused!(outputs(start().output("input", [4])), InvalidArgument, ["read-only"]);
    assert_refused!(launch(&kernel, &x).run::<1>(), InvalidArgument, ["2 outputs"]);

    let bare = || kernel.launch(1).input("input", &x).param("sign", 1);
    let with = |scale: inbounds::custom::Param, count: i64| {
        outputs(bare().param("shift", [0.0; 3]).param("scale", scale).param("count", count))
    };
    assert_refused!(outputs(bare()), InvalidArgument, ["\"scale\" is missing"]);
    assert_refused!(with(2.into(), 4), InvalidArgument, ["\"scale\" is f32", "integer 2"]);
    assert_refused!(with(2.0.into(), -1), InvalidArgument, ["\"count\" is u32", "-1"]);
    assert_refused!(with([2.0; 2].into(), 4), InvalidArgument, ["1 numbers", "given 2"]);

    let integers = Tensor::full(gpu(), [4], 1).unwrap();
    assert_refused!(launch(&kernel, &integers).run::<2>(), DType, ["input [4]", "i32", "f32"]);
    assert_refused!(launch(&kernel, &ramp(gpus()[1], 4)).run::<2>(), WrongDevice, ["to_gpu"]);
    for grid in [[65_536, 1, 1], [65_535; 3], [usize::MAX; 3]] {
        let launch = with_params(kernel.launch(grid), 4).input("input", &x);
        assert_refused!(outputs(launch), TooLarge, ["workgroups", "65535"]);
    }
    let huge = start().input("input", &x).output("output", [usize::MAX, 2]).output("lengths", [1]);
    assert_refused!(huge.run::<2>(), TooLarge, ["limit"]);
    let wide = launch(&affine(gpus()[1]), &ramp(gpus()[1], 1025)).run::<2>();
    assert_refused!(wide, TooLarge, ["4100 bytes", "4096", "smaller tensors"]);
    assert_eq!(with(1.0.into(), 4).unwrap()[0].to_vec::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn a_tracked_input_does_not_lose_its_gradient_in_silence() {
    let (kernel, x) = (affine(gpu()), ramp(gpu(), 1).tracked());
    let [y, lengths] = launch(&kernel, &x).run().unwrap();
    assert!(!lengths.is_tracked());
    assert_refused!(ops::add(&y, &x).unwrap().backward(), InvalidArgument, ["affine", "detached"]);
    let [y, _] = launch(&kernel, &x.detached()).run().unwrap();
    assert!(ops::add(&y, &x).unwrap().backward().unwrap().get(&x).is_some());
}

#[test]
fn the_budget_and_a_lost_device_give_their_own_errors() {
    let gpu = open(GpuOptions::new().memory_budget(1 << 20));
    let (kernel, x) = (affine(&gpu), ramp(&gpu, 4));
    let large = ramp(&gpu, 150_000);
    assert_refused!(launch(&kernel, &large).run::<2>(), Budget, ["budget"]);
    drop(large);
    assert_eq!(launch(&kernel, &x).run::<2>().unwrap()[1].to_scalar::<i32>().unwrap(), 4);
    internals::lose_device(&gpu);
    let result = launch(&affine(&gpu), &x).run().and_then(|[y, _]| y.to_vec::<f32>());
    assert_refused!(result, DeviceLost, ["lost"]);
}
