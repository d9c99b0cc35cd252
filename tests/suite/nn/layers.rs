use inbounds::nn::{
    BatchNorm, Conv, ConvTranspose, Dropout, Init, Linear, Parameters, Pass, Prelu,
};
use inbounds::ops::{Conv2d, ConvTranspose2d};
use inbounds::{GpuOptions, Tensor};

use super::value;
use crate::support::{
    Array, Random, assert_refused, bits, check_gradients, gpu, gpus, indices, open,
};

#[test]
fn layers_have_pytorch_s_names_shapes_and_first_values() {
    let root = Parameters::new(gpu(), 0);
    Conv::builder(4, 6, [3, 5])
        .options(Conv2d::new().groups(2))
        .build(&root.scope("conv"))
        .unwrap();
    let up = ConvTranspose::builder(4, 6, 2).options(ConvTranspose2d::new().groups(2));
    up.no_bias().build(&root.scope("up")).unwrap();
    Linear::builder(5, 2).init(Init::He).build(&root.scope("fc")).unwrap();
    BatchNorm::new(&root.scope("bn"), 2).unwrap();
    let prelu = Prelu::new(&root.scope("act"), 2).unwrap();
    let found = root.all().into_iter().map(|(name, p)| format!("{name} {:?}", p.value().shape()));
    assert_eq!(
        found.collect::<Vec<_>>().join(", "),
        "act.weight [2], bn.bias [2], bn.running_mean [2], bn.running_var [2], bn.weight [2], \
         conv.bias [6], conv.weight [6, 2, 3, 5], fc.bias [2], fc.weight [2, 5], \
         up.weight [4, 3, 2, 2]"
    );
    let read = |name| value(&root, name).to_vec::<f32>().unwrap();
    assert!(read("conv.bias").iter().all(|bias| (1e-9..30f32.powf(-0.5)).contains(&bias.abs())));
    assert_eq!([read("fc.bias"), read("bn.bias"), read("bn.running_mean")], [[0.0; 2]; 3]);
    assert_eq!([read("bn.weight"), read("bn.running_var")], [[1.0; 2]; 2]);

    let x = Tensor::from_slice(gpu(), [1, 2], &[-4.0f32, 4.0]).unwrap();
    let y = prelu.forward(&x, Pass::training(0)).unwrap();
    assert_eq!((y.to_vec::<f32>().unwrap(), y.is_tracked()), (vec![-1.0, 4.0], true));
}

#[test]
fn a_refused_layer_adds_no_weights() {
    let root = Parameters::new(gpu(), 0);
    for groups in [0, 3] {
        let conv = Conv::builder(4, 6, 3).options(Conv2d::new().groups(groups));
        assert_refused!(
            conv.build(&root),
            InvalidArgument,
            [&format!("{groups} groups"), "4", "6"]
        );
    }
    assert_refused!(Conv::builder(1, 1, [3, 0]).build(&root), InvalidArgument, ["[3, 0]"]);
    let unequal = ConvTranspose::builder(2, 3, 4).bilinear();
    assert_refused!(unequal.build(&root), InvalidArgument, ["as many outputs"]);
    let small = open(GpuOptions::new().memory_budget(1 << 20));
    let huge = ConvTranspose::builder(1, 1, 46_000).bilinear().build(&Parameters::new(&small, 0));
    assert_refused!(huge, Budget, ["ConvTranspose::build"]);
    let bad_bias = Linear::builder(1, 1).bias(Init::Normal(-1.0));
    assert_refused!(bad_bias.build(&root), InvalidArgument, ["Normal(-1.0)"]);
    assert_refused!(Dropout::new(&root, 1.5), InvalidArgument, ["1.5"]);
    assert!(root.all().is_empty());

    let conv = Conv::builder(1, 2, 1).build(&root).unwrap();
    assert_refused!(BatchNorm::new(&root, 2), InvalidArgument, ["\"weight\" is taken"]);
    let norm = BatchNorm::new(&root.scope("bn"), 3).unwrap();
    assert_refused!(conv.with_norm(norm), Shape, ["bn.weight", "[3]", "[2]"]);
}

#[test]
fn a_bilinear_start_interpolates_each_channel_on_its_own() {
    let ramp = |channel: usize, y: f64, x: f64| (channel + 1) as f64 * (y - 2.0 * x + 1.0);
    let input = indices([4, 3, 3]).map(|[c, y, x]| ramp(c, y as f64, x as f64));
    let input = Array::new([1, 4, 3, 3], input.collect()).upload(gpu());
    for (groups, kernel) in [(1, 4), (2, 3), (4, 4)] {
        // The padding crops the border, where the filter hangs over the edge.
        let options = ConvTranspose2d::new().stride(2).padding(kernel - 2).groups(groups);
        let layer = ConvTranspose::builder(4, 4, kernel).options(options).bilinear();
        let layer = layer.build(&Parameters::new(gpu(), 0)).unwrap();
        let (side, first) = if kernel == 4 { (4, 0.25) } else { (5, 0.0) };
        let at = |cell: usize| first + cell as f64 / 2.0;
        let expected = indices([4, side, side]).map(|[c, y, x]| ramp(c, at(y), at(x)));
        let output = layer.forward(&input, Pass::inference()).unwrap();
        Array::new([1, 4, side, side], expected.collect()).assert_matches(&output, "enlarged");
    }
}

#[test]
fn dropout_follows_the_seed_and_the_name_and_scales_what_stays() {
    let layer =
        |name, chance| Dropout::new(&Parameters::new(gpu(), 0).scope(name), chance).unwrap();
    let (ones, pass) = (Tensor::full(gpu(), [3001], 1.0f32).unwrap(), Pass::training(5));
    let mask = |name, chance, pass| Array::read(&layer(name, chance).forward(&ones, pass).unwrap());
    let first = mask("a", 0.75, pass);
    let kept = |mask: &Array| mask.values.iter().filter(|&&value| value != 0.0).count();
    assert!(first.values.iter().all(|value| [0.0, 4.0].contains(value)));
    assert!((660..840).contains(&kept(&first)));
    for other in [mask("b", 0.75, pass), mask("a", 0.75, pass.branch(0))] {
        assert!((135..240).contains(&kept(&first.zip(&other, f64::min))), "not independent");
    }
    assert_eq!(kept(&mask("a", 1.0, pass)), 0);
    for unchanged in [mask("a", 0.0, pass), mask("a", 0.75, Pass::inference())] {
        assert_eq!(unchanged.values, [1.0; 3001]);
    }
    let define = |x: &[Array]| x[0].zip(&first, |x, factor| x * factor);
    let inputs = [Random::new(1).array([3001])];
    check_gradients("dropout", &inputs, define, |x| layer("a", 0.75).forward(&x[0], pass));

    let empty = Tensor::zeros(gpus()[1], [0, 3]).unwrap();
    assert!(bits(&layer("a", 0.5).forward(&empty, pass).unwrap()).is_empty());
}
