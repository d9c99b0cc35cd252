//! Choosing `f16`, and the matrix product in it.

use inbounds::internals::{Fault, inject_method_faults, with_conv_method};
use inbounds::{AdapterKind, Gpu, GpuOptions, Plan, Precision, Tensor, ops};

use super::matmul::define;
use super::product::methods;
use crate::support::{Array, Random, assert_refused, is_child, open_as, run_as_child};
use crate::support::{tiny_limits, with_warnings};

/// `f16` rounds this to 1.
pub const NEAR_ONE: f32 = 1.0 + 1.0 / 4096.0;

/// A software driver's policy stays in `f32`.
pub fn card(options: GpuOptions) -> Gpu {
    open_as(AdapterKind::Discrete, options)
}

/// What a product with [`NEAR_ONE`] gives where `f16` is allowed.
pub fn rounded(gpu: &Gpu) -> f32 {
    if gpu.adapter().features.iter().any(|name| name == "SHADER_F16") { 1.0 } else { NEAR_ONE }
}

fn factors(gpu: &Gpu) -> [Tensor; 2] {
    [1.0, NEAR_ONE].map(|value| Tensor::full(gpu, [1, 1], value).unwrap())
}

fn product(gpu: &Gpu) -> f32 {
    let [a, b] = factors(gpu);
    ops::matmul(&a, &b).unwrap().to_scalar().unwrap()
}

#[test]
fn the_innermost_scope_wins_over_the_device_and_only_on_its_thread() {
    let [exact, half] =
        [Precision::F32, Precision::F16].map(|own| card(GpuOptions::new().precision(own)));
    assert_eq!([product(&exact), product(&half)], [NEAR_ONE, rounded(&half)]);
    assert_eq!(Precision::F32.scope(|| product(&half)), NEAR_ONE);
    Precision::F16.scope(|| {
        assert_eq!(Precision::F32.scope(|| product(&exact)), NEAR_ONE);
        assert_eq!((exact.precision(), product(&exact)), (Precision::F16, rounded(&exact)));
        let elsewhere = std::thread::scope(|scope| scope.spawn(|| product(&exact)).join());
        assert_eq!(elsewhere.unwrap(), NEAR_ONE);
    });
    let unwind = || Precision::F16.scope(|| std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind::<_, ()>(unwind).is_err());
    assert_eq!((exact.precision(), product(&exact)), (Precision::F32, NEAR_ONE));
}

#[test]
fn a_gradient_has_the_precision_of_its_forward_call() {
    let gpu = card(GpuOptions::new());
    let [one, weight] = factors(&gpu);
    for (forward, backward, want) in [
        (Precision::F16, Precision::F32, rounded(&gpu)),
        (Precision::F32, Precision::F16, NEAR_ONE),
    ] {
        let input = one.tracked();
        let output = forward.scope(|| ops::linear(&input, &weight, None)).unwrap();
        let gradients = backward.scope(|| output.backward_with(&one)).unwrap();
        assert_eq!(gradients.get(&input).unwrap().to_scalar::<f32>().unwrap(), want);
    }
}

#[test]
fn a_plan_replays_only_what_it_recorded_in_the_same_precision() {
    let gpu = card(GpuOptions::new());
    let [one, weight] = factors(&gpu);
    let plan = Plan::new(|[input]| Ok([ops::matmul(input, &weight)?]));
    let run = || plan.run([&one]).unwrap()[0].to_scalar::<f32>().unwrap();
    let (results, warnings) =
        with_warnings(|| [(); 2].map(|()| [run(), Precision::F16.scope(run)]));
    assert_eq!((results, warnings), ([[NEAR_ONE, rounded(&gpu)]; 2], vec![]));
}

#[test]
fn the_environment_chooses_unless_the_code_does() {
    if !is_child() {
        for value in ["F16", "half"] {
            let name = "operators::precision::the_environment_chooses_unless_the_code_does";
            run_as_child(name, &[("INBOUNDS_PRECISION", value)]);
        }
    } else if std::env::var("INBOUNDS_PRECISION").unwrap() == "half" {
        assert_refused!(Gpu::new(), InvalidArgument, ["INBOUNDS_PRECISION", "half", "f32 or f16"]);
    } else {
        let gpu = card(GpuOptions::new());
        assert_eq!((gpu.precision(), product(&gpu)), (Precision::F16, rounded(&gpu)));
        assert_eq!(card(GpuOptions::new().precision(Precision::F32)).precision(), Precision::F32);
    }
}

#[test]
fn products_in_f16_stay_within_the_stated_error() {
    let mut split = tiny_limits();
    (split.binding_bytes, split.buffer_bytes) = (16 << 10, 32 << 10);
    (split.sum_terms, split.submission_work) = (100, 1 << 26);
    let options = GpuOptions::new().precision(Precision::F16);
    let mut random = Random::new(1);
    for gpu in [card(options.clone()), card(options.limits(split))] {
        for [rows, depth, columns] in [[67, 45, 131], [3, 0, 2], [18, 2100, 5]] {
            let (a, b) = (random.array([2, rows, depth]), random.array([depth, columns]));
            let want = define(&a, &b, &[2]);
            let bounds = define(&a.map(f64::abs), &b.map(f64::abs), &[2]);
            let [a, b] = [a, b].map(|array| array.upload(&gpu));
            let weight = ops::permute(&b, [1, 0]).unwrap();
            for method in methods(&gpu) {
                let run = || [ops::matmul(&a, &b), ops::linear(&a, &weight, None)];
                for got in with_conv_method(&method, run).0 {
                    assert_within_f16(&Array::read(&got.unwrap()), &want, &bounds, &method);
                }
            }
        }
    }
}

/// `bounds` has the sums of the products' magnitudes.
#[track_caller]
pub fn assert_within_f16(got: &Array, want: &Array, bounds: &Array, what: &str) {
    assert_eq!(got.shape, want.shape, "{what}");
    for ((got, want), bound) in got.values.iter().zip(&want.values).zip(&bounds.values) {
        assert!((got - want).abs() <= bound / 512.0, "{what}: {got}, not {want}");
    }
}

#[test]
fn products_in_f16_sum_in_f32_and_never_hide_an_overflow() {
    let gpu = card(GpuOptions::new().precision(Precision::F16));
    let ones = Tensor::full(&gpu, [301, 3], 1.0f32).unwrap();
    let rows = [1001.0f32, 131_072.0].map(|value| [value; 301]);
    let rows = Tensor::from_slice(&gpu, [2, 301], rows.as_flattened()).unwrap();
    for method in methods(&gpu) {
        let sums = with_conv_method(&method, || ops::matmul(&rows, &ones)).0.unwrap();
        let sums = sums.to_vec::<f32>().unwrap();
        assert_eq!(sums[..3], [301_301.0; 3], "{method}");
        assert!(sums[3..].iter().all(|sum| sum.is_nan() == method.contains("f16")), "{method}");
    }
}

#[test]
fn a_product_uses_cooperative_matrices_only_if_they_pass_their_check() {
    let folder = tempfile::tempdir().unwrap();
    let stale: fn(&str) -> _ = |method| method.contains("matrix").then_some(Fault::Off(0.5));
    for (faults, is_right) in [((|_| None) as fn(&str) -> _, true), (stale, false)] {
        // Faults are injected in the tuner, which a file brings into being.
        let gpu = card(GpuOptions::new().tuning_file(folder.path().join("none.jsonl")));
        inject_method_faults(&gpu, faults);
        let square = Tensor::full(&gpu, [40, 40], 0.5f32).unwrap();
        let run = || gpu.profile(|| Precision::F16.scope(|| ops::matmul(&square, &square)));
        let ([_, (product, profile)], warnings) = with_warnings(|| [run(), run()]);
        assert_eq!(product.unwrap().to_vec::<f32>().unwrap(), [10.0; 1600]);
        let was_used = profile.to_string().contains("product/matrix");
        let notices = warnings.iter().filter(|warning| warning.contains("cooperative matrices"));
        let outcome = (was_used, notices.count());
        let has_matrices = gpu.adapter().features.iter().any(|name| name.contains("COOPERATIVE"));
        // A card may have matrices in other shapes only, but lavapipe's are ours.
        if (has_matrices && gpu.adapter().name.contains("llvmpipe")) || outcome != (false, 0) {
            assert_eq!(outcome, (is_right, usize::from(!is_right)), "{warnings:?}");
        }
    }
}
