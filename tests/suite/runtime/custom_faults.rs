//! Faults injected in users' kernels, with and without the checker.

use inbounds::custom::Kernel;
use inbounds::{Error, Gpu, Result};

use super::checker::{POISON, checking, out_of_range, ramp, unchecked};
use crate::support::assert_refused;

/// Line 1 of the source is `body`, in which `n` is the parameter and `lane` the invocation.
pub fn source(body: &str) -> String {
    format!(
        "fn body(n: i32, lane: u32) {{ {body} }}
        struct Params {{ n: i32, table: array<vec4<f32>, 2> }}
        struct Cell {{ tag: u32, values: array<f32, 3> }}
        @group(0) @binding(0) var<storage, read> input: array<f32>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        @group(0) @binding(2) var<uniform> params: Params;
        const PRIMES = array(2.0f, 3.0, 5.0);
        var<workgroup> tile: array<array<f32, 5>, 4>;
        var<workgroup> counts: array<atomic<u32>, 6>;
        var<private> cells: array<Cell, 2>;
        fn put(place: ptr<function, f32>) {{ *place = 9.0; }}
        fn pick(list: ptr<function, array<f32, 7>>, i: i32) -> f32 {{ return (*list)[i]; }}
        fn retag(cell: ptr<private, Cell>) {{ (*cell).tag += 1u; }}
        fn wait() {{ workgroupBarrier(); }}
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) lane: u32) {{
            body(params.n, lane);
        }}"
    )
}

fn kernel(gpu: &Gpu, body: &str) -> Kernel {
    Kernel::new(gpu, "injected", &source(body)).unwrap()
}

/// `input` is 0 to 9, and `output` starts as 0 to 7.
fn run_over(gpu: &Gpu, kernel: &Kernel, n: i32, workgroups: usize) -> Result<Vec<f32>> {
    let launch = kernel.launch(workgroups).param("n", n).param("table", [1.0; 8]);
    let [output] =
        launch.input("input", &ramp(gpu, 10)).output_from("output", &ramp(gpu, 8)).run()?;
    output.to_vec()
}

fn run(gpu: &Gpu, body: &str, n: i32) -> Result<Vec<f32>> {
    run_over(gpu, &kernel(gpu, body), n, 1)
}

/// A body that indexes with `n`, the array that it indexes, and that array's length.
pub const ACCESSES: [(&str, &str, i32); 18] = [
    ("output[lane] = input[n];", "input", 10),
    ("output[n] = 1.0;", "output", 8),
    ("let place = &output[n]; if lane == 0u { *place += 1.0; }", "output", 8),
    ("output[lane] = params.table[n].x;", "params.table", 2),
    ("output[lane] = params.table[1][n];", "params.table[1]", 4),
    ("tile[n][lane % 5u] = 1.0;", "tile", 4),
    ("output[lane] = tile[lane % 4u][n];", "tile[_]", 5),
    ("output[lane] = workgroupUniformLoad(&tile[n][0]);", "tile", 4),
    ("output[lane] = f32(atomicAdd(&counts[n], 1u));", "counts", 6),
    ("output[lane] = f32(atomicCompareExchangeWeak(&counts[n], 1u, 2u).old_value);", "counts", 6),
    ("cells[lane % 2u].values[n] = 1.0; output[lane] = cells[0].values[0];", "cells[_].values", 3),
    ("var mine: array<f32, 7>; output[lane] = pick(&mine, n);", "list", 7),
    ("var mine: array<f32, 7>; put(&mine[n]); output[lane] = mine[0];", "mine", 7),
    ("retag(&cells[n]); output[lane] = f32(cells[0].tag);", "cells", 2),
    (
        "var mine: array<f32, 7>; put(&mine[2]); retag(&cells[1]); output[lane] = mine[n];",
        "mine",
        7,
    ),
    ("output[lane] = PRIMES[n];", "PRIMES", 3),
    ("let pair = vec2(input[1], input[2]); output[lane] = pair[n];", "pair", 2),
    ("var m = mat2x2(1.0, 2.0, 3.0, 4.0); output[lane] = m[n].y;", "m", 2),
];

#[test]
fn every_kind_of_stray_access_is_named_with_its_index_and_length() {
    for (body, buffer, length) in ACCESSES {
        let kernel = kernel(checking(), body);
        let run = |n| run_over(checking(), &kernel, n, 1);
        run(length - 1).unwrap_or_else(|error| panic!("{body}: {error}"));
        for n in [length, -1, 1 << 30, i32::MIN] {
            assert_eq!(out_of_range(run(n)), (buffer.into(), n.into(), length as u64), "{body}");
        }
    }
}

#[test]
fn a_report_shows_the_line_and_comes_from_one_access() {
    let read = run(checking(), "output[lane] = input[u32(n)];", -1);
    let words = ["injected", "reads input[4294967295]", "length is 10", "line 1: fn body"];
    assert_refused!(read, OutOfRange, words);
    assert_refused!(run(checking(), "output[8] = 1.0;", 0), OutOfRange, ["writes output[8]"]);

    let body = "if lane % 2u == 0u { output[100u + lane] = 1.0; } else { _ = input[200u + lane]; }
        output[300] = 1.0;";
    match out_of_range(run_over(checking(), &kernel(checking(), body), 0, 500)) {
        (buffer, 100 | 102 | 104 | 106, 8) => assert_eq!(buffer, "output"),
        (buffer, 201 | 203 | 205 | 207, 10) => assert_eq!(buffer, "input"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_access_that_does_not_happen_is_no_finding() {
    let body = "let place = &output[n];
        if n < 8 && input[n] > 0.0 { *place = 1.0; }
        if n >= 8 || input[n] > 0.0 { return; }
        output[n] = 2.0;";
    assert_eq!(run(checking(), body, 99).unwrap()[7], 7.0);
}

#[test]
fn without_the_checker_stray_reads_give_zero_and_stray_writes_do_not_land() {
    let body = "var mine = array(1.0, 1.0, 1.0);
        mine[n] = 5.0;
        put(&mine[n]);
        tile[n][n] = 5.0;
        atomicAdd(&counts[n], 5u);
        output[n] = 5.0;
        workgroupBarrier();
        let stray = input[n] + PRIMES[n] + params.table[n].x + mine[n];
        let ends = tile[0][0] + tile[3][4] + f32(atomicLoad(&counts[0]) + atomicLoad(&counts[5]));
        if lane == 3u { output[3] = mine[0] + mine[2] + stray + ends; }";
    let kernel = kernel(unchecked(), body);
    // The last one wraps to a byte offset in range.
    for n in [10, -1, (1 << 30) + 1] {
        let output = run_over(unchecked(), &kernel, n, 1).unwrap();
        assert_eq!(output, [0.0, 1.0, 2.0, 2.0, 4.0, 5.0, 6.0, 7.0]);
    }
}

#[test]
fn a_write_through_a_pointer_in_range_lands() {
    let body = "var mine = array(1.0, 2.0); put(&mine[n]); retag(&cells[n]); retag(&cells[n]);
        output[lane] = mine[lane % 2u] + f32(cells[lane % 2u].tag);";
    for gpu in [unchecked(), checking()] {
        assert_eq!(run(gpu, body, 1).unwrap()[..2], [1.0, 11.0]);
    }
}

#[test]
fn a_kernel_may_compute_the_bits_of_the_poison() {
    let body = "output[lane] = bitcast<f32>(n + i32(lane)); _ = output[lane];";
    assert_eq!(run(checking(), body, POISON - 3).unwrap()[3].to_bits(), POISON as u32);
}

pub const ENDLESS: [&str; 4] = [
    "loop { output[lane] += 1.0; }",
    "var i = 0; loop { continuing { i += 2; break if i == n; } } output[lane] = f32(i);",
    "while n > 0 { for (var i = 0; i != n; i += 2) { output[lane] += 1.0; } }",
    "while n > 0 { for (var i = 0u; i < lane; i++) { output[lane] += 1.0; } wait(); }",
];

#[test]
fn an_endless_loop_is_an_error_even_in_many_workgroups() {
    for gpu in [unchecked(), checking()] {
        for body in ENDLESS {
            let result = run_over(gpu, &kernel(gpu, body), 1, 20_000);
            assert_refused!(result, LoopLimit, ["injected", "loop limit"]);
        }
        assert_eq!(run(gpu, "output[lane] = 1.0;", 0).unwrap(), [1.0; 8]);
    }
}

#[test]
fn a_long_loop_is_right_or_an_error_whatever_the_driver_allows() {
    // Mesa 22 counts for neighbouring invocations together, so there 40,000 is too many here.
    let body = "var sum = 0.0;
        if lane % 2u == 0u { for (var i = 0; i < n; i++) { sum += input[1]; } }
        else { for (var i = 0; i < 2 * n; i += 2) { sum += input[2] - 1.0; } }
        output[lane] = sum;";
    let kernel = kernel(unchecked(), body);
    for n in [30_000, 40_000, 100_000] {
        match run_over(unchecked(), &kernel, n, 1) {
            Err(Error::LoopLimit { message, .. }) if n > 30_000 => {
                assert!(message.contains("driver"), "{message}");
                assert!(unchecked().adapter().name.contains("llvmpipe"));
            }
            result => assert_eq!(result.unwrap(), [n as f32; 8]),
        }
    }
    let limited = kernel.loop_limit(100);
    assert_eq!(run_over(unchecked(), &limited, 99, 1).unwrap(), [99.0; 8]);
    assert_refused!(
        run_over(unchecked(), &limited, 100, 1),
        LoopLimit,
        ["100", "loop_limit", "line"]
    );
}
