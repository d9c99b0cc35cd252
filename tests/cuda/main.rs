//! The benchmarks' CUDA kernels and host code, run on the CPU.
//!
//! The kernels must pass the convolution and ROI cases of `tests/cases`, except for bias gradients
//! and refusals. `shim/driver.cpp` is a `libcuda.so` that runs the `.cu` sources, with a fiber for
//! each thread and a guard page after each buffer. The benchmarks' host code drives it through
//! cudarc. It shows wrong indices, plans and barriers. It cannot show speed, or a race that needs
//! threads to run at once. The stand-ins for cuDNN and cuBLAS are plain loops, which check our
//! layouts, types and order of arguments.
//!
//! These tests exist only on Linux, and fail without a C++17 compiler (`c++`, or `CXX`).
#![cfg(target_os = "linux")]

mod case;
mod shim;

use case::{Case, assert_gives};
use testkit::cuda::conv::{CLAMPED, Convolution, MEDIUM, Method, Plan};
use testkit::cuda::cublas::{Cublas, Sizes};
use testkit::cuda::cudnn::{Cudnn, Layout};
use testkit::cuda::driver::{Card, Device, Work};
use testkit::cuda::geometry::{Direction, Geometry};
use testkit::cuda::precision::Precision;
use testkit::cuda::roi::{CHANNELS_PER_BLOCK, Kind, Pooling};

const TOLERANCE: f32 = 1e-4;

/// One direction of a convolution, with its right result.
struct Pass<'a> {
    name: String,
    geometry: Geometry,
    direction: Direction,
    operands: [&'a [f32]; 2],
    bias: Option<&'a [f32]>,
    want: &'a [f32],
}

fn passes(case: &Case) -> [Pass<'_>; 3] {
    let mut given = ["in.input", "in.weight", "in.grad_output"];
    let mut wanted = ["want.grad_input", "want.grad_weight", "want.output"];
    let is_transposed = case.params.get("output_padding").is_some();
    if is_transposed {
        given.reverse();
        wanted.reverse();
    }
    let [input, weight, output] = given.map(|name| case.shape(name));
    let [stride, dilation, padding] = ["stride", "dilation", "padding"].map(|name| case.pair(name));
    let groups = case.params["groups"].as_u64().unwrap() as usize;
    let geometry = Geometry { input, weight, output, stride, dilation, padding, groups };
    [Direction::Forward, Direction::InputGradient, Direction::WeightGradient].map(|direction| {
        let ([a, b, _], [.., want]) = (direction.roles(given), direction.roles(wanted));
        Pass {
            name: format!("{} {want}", case.name),
            geometry,
            direction,
            operands: [a, b].map(|name| case.values(name)),
            bias: (want == "want.output" && case.has("in.bias")).then(|| case.values("in.bias")),
            want: case.values(want),
        }
    })
}

fn conv_cases() -> Vec<Case> {
    ["conv2d", "conv_transpose2d"].into_iter().flat_map(Case::all).collect()
}

#[test]
fn every_convolution_plan_passes_the_cases() {
    let device = shim::device();
    for pass in conv_cases().iter().flat_map(passes) {
        let Pass { geometry, direction, operands, bias, .. } = pass;
        let convolution = Convolution::new(&device, geometry, direction, operands, bias).unwrap();
        let mut plans = convolution.plans();
        // Each method's fewest and most splits stand for those between.
        plans.reverse();
        plans.dedup_by(|plan, kept| plan.method == kept.method && plan.splits > 1);
        assert!(!plans.is_empty());
        // More splits than some sums have slabs, and tiles where the depthwise kernels would run.
        let method = if direction == Direction::WeightGradient { MEDIUM } else { CLAMPED };
        plans.push(Plan { method, splits: 3 });
        for plan in plans {
            let what = format!("{} {plan}", pass.name);
            assert_gives(&convolution.prepare(plan).unwrap(), pass.want, TOLERANCE, &what);
        }
    }
}

#[test]
fn the_roi_kernels_pass_the_cases() {
    let device = shim::device();
    for case in ["roi_pool", "roi_align"].into_iter().flat_map(Case::all) {
        let params = &case.params;
        let pad_ratio = params["pad_ratio"].as_f64().unwrap_or(0.0);
        let kind = match params["mode"].as_str() {
            Some("max") => Kind::Max { pad_ratio },
            Some(_) => Kind::Average { pad_ratio },
            None => Kind::Align {
                sampling_ratio: params["sampling_ratio"].as_u64().map(|ratio| ratio as usize),
                aligned: params["aligned"] == true,
            },
        };
        let (bins, scale) = (case.pair("output_size"), params["spatial_scale"].as_f64().unwrap());
        let input = (case.shape("in.input"), case.values("in.input"));
        let pooling =
            Pooling::new(&device, kind, bins, scale, input, case.values("in.rois")).unwrap();
        // The cases have few channels: 2 leaves a last block that is not full.
        for channels in [2, CHANNELS_PER_BLOCK[1]] {
            let forward = pooling.forward(channels).unwrap();
            assert_gives(&forward, case.values("want.output"), TOLERANCE, &case.name);
            if case.has("in.grad_output") {
                let upstream = device.upload(case.values("in.grad_output")).unwrap();
                let backward = pooling.backward(&upstream, channels).unwrap();
                // A timed call is repeated, and must not add to the one before.
                backward.launch().unwrap();
                device.synchronize().unwrap();
                assert_gives(&backward, case.values("want.grad_input"), TOLERANCE, &case.name);
            }
        }
    }
}

#[test]
fn the_calls_to_cudnn_pass_the_cases_in_each_layout_and_precision() {
    let device = shim::device();
    let cudnn = Cudnn::open(&device).unwrap();
    assert_eq!(cudnn.version, 90_000);
    // cuDNN has no uneven padding and no empty tensors, and the stand-in is slow on large ones.
    let suits = |case: &Case| {
        let padding = case.params["padding"].as_array().unwrap();
        padding[..2] == padding[2..] && (1..25_000).contains(&case.values("want.output").len())
    };
    let cases: Vec<_> = conv_cases().into_iter().filter(suits).collect();
    assert!(cases.len() >= 8);
    for pass in cases.iter().flat_map(passes) {
        // It is not given the bias either.
        let [_, channels, height, width] = pass.direction.roles(pass.geometry.shapes())[2];
        let bias = |at: usize| pass.bias.map_or(0.0, |bias| bias[at / height / width % channels]);
        let want: Vec<_> = pass.want.iter().enumerate().map(|(at, want)| want - bias(at)).collect();
        for (precision, layout, tolerance) in [
            (Precision::Strict, Layout::Nchw, TOLERANCE),
            (Precision::Tf32, Layout::Nhwc, TOLERANCE),
            (Precision::Half, Layout::Nhwc, 1e-2),
        ] {
            let Pass { geometry, direction, operands, .. } = pass;
            let convolution =
                cudnn.convolution(geometry, direction, operands, precision, layout).unwrap();
            let [choice] = convolution.algorithms()[..] else {
                panic!("the stand-in has one algorithm")
            };
            let what = format!("{} {precision:?} {layout:?} {}", pass.name, choice.0);
            assert_gives(&convolution.prepare(choice).unwrap(), &want, tolerance, &what);
        }
    }
}

#[test]
fn the_calls_to_cublas_give_the_product_in_each_layout_and_precision() {
    let device = shim::device();
    let cublas = Cublas::open(&device).unwrap();
    assert_eq!(cublas.version, 120_000);
    let mut rng = fastrand::Rng::with_seed(1);
    for ([batch, rows, depth, columns], transposed) in [
        ([3, 5, 37, 11], false),
        ([2, 19, 7, 23], true),
        ([1, 1, 29, 3], true),
        ([2, 13, 1, 1], false),
    ] {
        let sizes = Sizes { batch, rows, depth, columns, transposed };
        let [a, b] = [rows, columns]
            .map(|side| Vec::from_iter((0..batch * side * depth).map(|_| 2.0 * rng.f32() - 1.0)));
        let element = |at: usize| {
            let (matrix, row, column) = (at / columns / rows, at / columns % rows, at % columns);
            let (a, b) = (&a[(matrix * rows + row) * depth..], &b[matrix * depth * columns..]);
            let right = |k| b[if transposed { column * depth + k } else { k * columns + column }];
            (0..depth).map(|k| f64::from(a[k]) * f64::from(right(k))).sum::<f64>() as f32
        };
        let want: Vec<_> = (0..batch * rows * columns).map(element).collect();
        // The stand-in rounds to TF32 when it may, which the first tolerance would show.
        for (precision, tolerance) in
            [(Precision::Strict, 1e-6), (Precision::Tf32, 1e-2), (Precision::Half, 1e-2)]
        {
            let product = cublas.product(sizes, [&a, &b], precision).unwrap();
            assert_gives(&product, &want, tolerance, &format!("{sizes:?} {precision:?}"));
        }
        assert!(cublas.product(sizes, [&a[1..], &b], Precision::Strict).is_err());
    }
}

#[test]
fn shapes_that_the_kernels_cannot_index_are_refused() {
    let device = shim::device();
    let (input, weight, output) = ([1, 2, 3, 3], [1, 2, 1, 1], [1, 1, 3, 3]);
    let good = Geometry {
        input,
        weight,
        output,
        stride: [1; 2],
        dilation: [1; 2],
        padding: [0; 2],
        groups: 1,
    };
    let open = |geometry| {
        Convolution::new(&device, geometry, Direction::Forward, [&[0.0; 18], &[0.0; 2]], None)
    };
    assert!(open(good).unwrap().prepare(Plan { method: Method::Depthwise, splits: 1 }).is_err());
    for bad in [
        Geometry { stride: [0, 1], ..good },
        Geometry { groups: 2, ..good },
        Geometry { input: [1, 2, 4, 3], ..good },
        Geometry { output: [1, 1, usize::MAX, 3], ..good },
    ] {
        assert!(open(bad).is_err(), "{bad:?}");
    }
}

#[test]
fn only_the_same_card_is_compared() {
    shim::install();
    let card = |name: &str, address: Option<&str>| Card {
        name: name.into(),
        pci_address: address.map(Into::into),
    };
    assert!(Device::open(&card("another name", Some("0001:3B:02.0"))).is_ok());
    for other in [card(shim::NAME, Some("0001:3c:02.0")), card("llvmpipe", None)] {
        let refusal = Device::open(&other).err().unwrap().to_string();
        assert!(refusal.contains("different devices"), "{refusal}");
    }
    let twins = [card("H100", Some("0000:01:00.0")), card("H100", Some("0000:02:00.0"))];
    assert_eq!(twins[1].find_in(&twins).unwrap(), 1);
    assert!(card("H100", None).find_in(&twins).is_err());
}
