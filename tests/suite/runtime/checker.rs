//! Faults injected in kernels that run as the library's own do.

use std::sync::LazyLock;

use inbounds::{Error, Gpu, GpuOptions, Result, Tensor, internals, ops};

use crate::support::{assert_refused, open, tiny_limits};

/// The bits that the checker fills fresh memory with.
pub const POISON: i32 = 0x7fde_adbe;

pub fn checking() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(GpuOptions::new().check(true)));
    &GPU
}

pub fn unchecked() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(GpuOptions::new().check(false)));
    &GPU
}

/// A device on which 1,000 elements take several launches.
fn checking_in_parts() -> &'static Gpu {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| open(GpuOptions::new().check(true).limits(tiny_limits())));
    &GPU
}

pub fn ramp(gpu: &Gpu, len: usize) -> Tensor {
    Tensor::from_slice(gpu, [len], &(0..len).map(|i| i as f32).collect::<Vec<_>>()).unwrap()
}

/// Runs `body` for every element `i`. `at` is its place in either binding.
fn injected(name: &'static str, body: &str, input: &Tensor) -> Tensor {
    let source = format!(
        "struct Params {{ elements: Span, input: Window }}
        @group(0) @binding(0) var<storage, read> input: array<f32>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        var<workgroup> tile: array<array<vec2<f32>, 8>, 9>;
        var<workgroup> count: atomic<u32>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            let i = p.elements.start + id.x;
            let at = at1(p.input, i);
            if i < p.elements.end {{
                {body}
            }}
        }}"
    );
    internals::run_as_library(name, &source, input).unwrap()
}

/// The buffer, the index and the length of a finding.
#[track_caller]
pub fn out_of_range<T>(result: Result<T>) -> (String, i64, u64) {
    match result.err() {
        Some(Error::OutOfRange { buffer, index, length, .. }) => (buffer, index, length),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_kernel_whose_elements_no_binding_can_start_among_is_refused() {
    let source = "struct Params { elements: Span }
        @group(0) @binding(0) var<storage, read> input: array<array<f32, 3>>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        @compute @workgroup_size(1)
        fn main() { output[p.elements.start] = input[0][0]; }";
    let result = internals::run_as_library("triples", source, &ramp(unchecked(), 3));
    assert_refused!(result, Shader, ["input has elements of 12 bytes"]);
}

#[test]
fn a_stray_read_is_reported_in_the_whole_tensor_and_reaches_only_what_depends_on_it() {
    for gpu in [checking(), checking_in_parts()] {
        let input = ramp(gpu, 1000);
        let output = injected("past", "output[at] = input[at + u32(i == 999u) * 5u];", &input);
        let (faulty, clean) = (ops::relu(&output).unwrap(), ops::relu(&input).unwrap());
        assert_eq!(out_of_range(faulty.to_vec::<f32>()), ("input".into(), 1004, 1000));
        assert_refused!(output.to_vec::<f32>(), OutOfRange, ["past", "reads input[1004]", "1000"]);
        assert_eq!(clean.to_vec::<f32>().unwrap()[999], 999.0);

        let before = injected("before", "output[at - u32(i == 0u)] = 1.0;", &input);
        assert_eq!(out_of_range(before.to_vec::<f32>()).1, -1);
    }
}

#[test]
fn an_element_left_out_shows_at_read_back_and_in_the_next_kernel() {
    for gpu in [checking(), checking_in_parts()] {
        let input = ramp(gpu, 1000);
        // The output takes over this buffer, whose old contents would hide the gap.
        drop(ops::relu(&input).unwrap());
        let holed = injected("hole", "if i != 900u { output[at] = 1.0; }", &input);
        let words = ["hole", "element 900 of output"];
        assert_refused!(holed.to_vec::<f32>(), Unwritten, words);
        assert_refused!(holed.start_read::<f32>().unwrap().wait(), Unwritten, words);
        let next = ops::relu(&holed).unwrap();
        assert_refused!(next.to_vec::<f32>(), Unwritten, ["elementwise", "[900]"]);
    }
}

#[test]
fn workgroup_memory_is_poisoned() {
    let input = ramp(checking(), 64);
    let fill = "tile[i / 8u][i % 8u] = vec2(f32(i));";
    let written =
        injected("written", &format!("{fill} output[at] = tile[i / 8u][i % 8u].y;"), &input);
    assert_eq!(written.to_vec::<f32>().unwrap(), input.to_vec::<f32>().unwrap());
    let unwritten =
        injected("row", &format!("{fill} output[at] = tile[8u + i / 64u][7].y;"), &input);
    assert_refused!(unwritten.to_vec::<f32>(), Unwritten, ["tile[8]"]);
    let counted = injected("count", "atomicAdd(&count, 1u); output[at] = 0.0;", &input);
    assert_refused!(counted.to_vec::<f32>(), Unwritten, ["count"]);
}

#[test]
fn data_with_the_bits_of_the_poison_is_no_finding() {
    for gpu in [checking(), checking_in_parts()] {
        let filled = Tensor::full(gpu, [3000], POISON).unwrap();
        assert_eq!(filled.to_vec::<i32>().unwrap(), [POISON; 3000]);
        let mut values = [1.0; 3000];
        values[2999] = f32::from_bits(POISON as u32);
        let uploaded = Tensor::from_slice(gpu, [3000], &values).unwrap();
        let moved = injected("move", "output[at] = input[at];", &uploaded);
        assert!(ops::relu(&moved).unwrap().to_vec::<f32>().unwrap()[2999].is_nan());
    }
}

#[test]
fn findings_are_reported_without_atomics_beside_cooperative_matrices() {
    let run = |name, body: &str, input: &Tensor| {
        injected(name, &format!("/* enable wgpu_cooperative_matrix; */ {body}"), input)
    };
    let input = ramp(checking(), 1000);
    let stray = run("matrix past", "output[at] = input[at + u32(i == 999u) * 5u];", &input);
    assert_eq!(out_of_range(stray.to_vec::<f32>()), ("input".into(), 1004, 1000));
    let unwritten = run("matrix row", "output[at] = tile[8u + i / 1000u][7].y;", &input);
    assert_refused!(unwritten.to_vec::<f32>(), Unwritten, ["tile[8]"]);
    let body = format!("output[at] = bitcast<f32>({POISON}u + i / 999u);");
    assert!(run("matrix data", &body, &input).to_vec::<f32>().unwrap()[0].is_nan());
}

#[test]
fn loops_past_the_portable_limit_are_found_on_every_driver() {
    let body = "var sum = 0.0;
        for (var k = 0u; k < u32(input[at]); k++) { sum += 1.0; }
        for (var k = 0u; k < u32(input[at]); k++) { sum += 1.0; }
        output[at] = sum;";
    let sum = |rounds: f32| injected("long", body, &Tensor::full(checking(), [1], rounds).unwrap());
    assert_eq!(sum(29_999.0).to_scalar::<f32>().unwrap(), 59_998.0);
    assert_refused!(sum(30_000.0).to_scalar::<f32>(), LoopLimit, ["long", "60000"]);
}
