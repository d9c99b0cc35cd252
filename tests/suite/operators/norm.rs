//! Layer, group and instance norm, and what batch norm shares with them.

use inbounds::nn::{BatchNorm, GroupNorm, InstanceNorm, LayerNorm, Module, Parameters, Pass};
use inbounds::ops::{self, Norm};
use inbounds::{Gpu, GpuOptions, Result, Tensor};

use crate::support::{
    Array, Random, assert_refused, check_gradients, check_slopes, gpu, gpus, open,
};

const EPSILON: f64 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Over so many of the last dimensions.
    Layer(usize),
    Group(usize),
    Instance,
}

impl Kind {
    pub fn parameter_shape(self, shape: &[usize]) -> Vec<usize> {
        match self {
            Self::Layer(rank) => shape[shape.len() - rank..].to_vec(),
            _ => vec![shape[1]],
        }
    }

    pub fn apply(self, input: &Tensor, options: Norm<'_>) -> Result<Tensor> {
        match self {
            Self::Layer(_) => ops::layer_norm(input, self.parameter_shape(input.shape()), options),
            Self::Group(groups) => ops::group_norm(input, groups, options),
            Self::Instance => ops::instance_norm(input, options),
        }
    }

    /// How many consecutive values are normalised together.
    pub fn group_len(self, shape: &[usize]) -> usize {
        let len: usize = match self {
            Self::Layer(_) => self.parameter_shape(shape).iter().product(),
            Self::Group(groups) => shape[1..].iter().product::<usize>() / groups,
            Self::Instance => shape[2..].iter().product(),
        };
        len.max(1)
    }

    pub fn standardize(self, input: &Array) -> Array {
        let groups = input.values.chunks(self.group_len(&input.shape));
        let standardized = groups.flat_map(|group| {
            let (mean, deviation) = mean_and_deviation(group);
            group.iter().map(move |value| (value - mean) / deviation)
        });
        Array::new(&input.shape, standardized.collect())
    }

    /// A weight or a bias, repeated to `shape`.
    pub fn repeated(self, parameter: &Array, shape: &[usize]) -> Array {
        let mut parameter = parameter.clone();
        if !matches!(self, Self::Layer(_)) {
            parameter.shape.resize(shape.len() - 1, 1);
        }
        parameter.broadcast_to(shape)
    }

    /// Of an input, a weight and a bias.
    pub fn define(self, arrays: &[Array]) -> Array {
        let [weight, bias] = [1, 2].map(|at| self.repeated(&arrays[at], &arrays[0].shape));
        self.standardize(&arrays[0]).zip(&weight, |x, w| x * w).zip(&bias, |x, b| x + b)
    }

    /// Those of the input, the weight and the bias.
    pub fn gradients(self, input: &Array, weight: &Array, upstream: &Array) -> [Array; 3] {
        let (shape, len) = (&input.shape, self.group_len(&input.shape));
        let standard = self.standardize(input);
        let slopes = upstream.zip(&self.repeated(weight, shape), |dy, w| dy * w);
        let mut of_input = Array::zeros(shape);
        for start in (0..input.values.len()).step_by(len) {
            let [x, z, dz] = [input, &standard, &slopes].map(|array| &array.values[start..][..len]);
            let along = z.iter().zip(dz).map(|(z, dz)| z * dz).sum::<f64>() / len as f64;
            let (mean, deviation) = (mean_and_deviation(dz).0, mean_and_deviation(x).1);
            (0..len).for_each(|i| {
                of_input.values[start + i] = (dz[i] - mean - z[i] * along) / deviation
            });
        }
        let owners =
            Array::new(&weight.shape, (0..weight.values.len()).map(|i| i as f64).collect());
        let [mut of_weight, mut of_bias] = [(); 2].map(|()| Array::zeros(&weight.shape));
        for (at, &owner) in self.repeated(&owners, shape).values.iter().enumerate() {
            of_weight.values[owner as usize] += upstream.values[at] * standard.values[at];
            of_bias.values[owner as usize] += upstream.values[at];
        }
        [of_input, of_weight, of_bias]
    }

    pub fn inputs(self, random: &mut Random, shape: &[usize]) -> [Array; 3] {
        let own = self.parameter_shape(shape);
        [shape, &own, &own].map(|shape| random.array(shape))
    }
}

/// The second is `sqrt(variance + epsilon)`.
fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / values.len() as f64 + EPSILON).sqrt())
}

/// All four norms of `input` `[1, C, L]`, each of which then normalises every line alone.
fn of_each_line(input: &Tensor) -> [Tensor; 4] {
    let channels = input.shape()[1];
    let batch = BatchNorm::new(&Parameters::new(input.gpu(), 0), channels).unwrap();
    let [a, b, c] = [Kind::Layer(1), Kind::Group(channels), Kind::Instance]
        .map(|kind| kind.apply(input, Norm::new()).unwrap());
    [a, b, c, batch.forward(input, Pass::training(0)).unwrap()]
}

#[test]
fn norms_and_their_gradients_match_the_definition() {
    let mut random = Random::new(1);
    for (kind, shape) in [
        (Kind::Layer(1), &[2, 35, 37][..]),
        (Kind::Layer(2), &[2, 23, 53]),
        (Kind::Layer(1), &[3, 1]),
        (Kind::Layer(1), &[300, 6]),
        (Kind::Layer(1), &[0, 5]),
        (Kind::Group(2), &[2, 6, 13, 23]),
        (Kind::Group(1), &[3, 70]),
        (Kind::Group(3), &[2, 3, 0]),
        (Kind::Instance, &[2, 3, 5, 7]),
        (Kind::Instance, &[2, 0, 5]),
    ] {
        let (inputs, what) = (kind.inputs(&mut random, shape), format!("{kind:?} of {shape:?}"));
        let forward = |t: &[Tensor]| kind.apply(&t[0], Norm::new().weight(&t[1]).bias(&t[2]));
        check_gradients(&what, &inputs, |a| kind.define(a), forward);
    }
}

#[test]
fn the_weight_and_the_bias_are_each_optional() {
    for kind in [Kind::Layer(1), Kind::Group(2)] {
        let [input, weight, bias] = kind.inputs(&mut Random::new(2), &[2, 4, 5]);
        let (ones, zeros) = (weight.map(|_| 1.0), bias.map(|_| 0.0));
        check_gradients(
            "a weight alone",
            &[input.clone(), weight],
            |a| kind.define(&[a[0].clone(), a[1].clone(), zeros.clone()]),
            |t| kind.apply(&t[0], Norm::new().weight(&t[1])),
        );
        check_gradients(
            "a bias alone",
            &[input, bias],
            |a| kind.define(&[a[0].clone(), ones.clone(), a[1].clone()]),
            |t| kind.apply(&t[0], Norm::new().bias(&t[1])),
        );
    }
}

#[test]
fn a_flat_input_of_any_size_and_value_gives_exactly_zero() {
    let values = [0.1f32, -1234.567, 16_777_215.0, 1e30, f32::MIN, 1e-40];
    let cases = [2, 33, 384, 3136].into_iter().flat_map(|len| gpus().map(|gpu| (gpu, len)));
    for (gpu, len) in cases.chain([(gpu(), 140_001)]) {
        let lines: Vec<_> = values.iter().flat_map(|&value| vec![value; len]).collect();
        let input = Tensor::from_slice(gpu, [1, values.len(), len], &lines).unwrap();
        let no_epsilon = ops::instance_norm(&input, Norm::new().epsilon(0)).unwrap();
        for (norm, output) in of_each_line(&input).into_iter().chain([no_epsilon]).enumerate() {
            let nonzero = output.to_vec::<f32>().unwrap().into_iter().find(|&value| value != 0.0);
            assert_eq!(nonzero, None, "norm {norm} of {len}");
        }
    }
}

#[test]
fn a_mean_far_above_the_deviation_costs_no_accuracy() {
    // The first fits a workgroup.
    [1001, 17_001].into_iter().for_each(check_far_means);
}

fn check_far_means(len: usize) {
    let mut random = Random::new(3);
    let [noise, upstream] = [(); 2].map(|()| random.array([1, 3, len]));
    let means = Array::new([3, 1], vec![1e3, -1e6, 1e7]).broadcast_to(&noise.shape);
    let input = noise.zip(&means, |noise, mean| f64::from((noise + mean) as f32));
    let [gradient, ..] =
        Kind::Instance.gradients(&input, &Array::new([3], vec![1.0; 3]), &upstream);
    for gpu in gpus() {
        let tensor = input.upload(gpu).tracked();
        // Batch norm rounds its mean to an f32, as its running mean is.
        for (norm, output) in of_each_line(&tensor).into_iter().take(3).enumerate() {
            Kind::Instance.standardize(&input).assert_matches(&output, &format!("norm {norm}"));
            let gradients = output.backward_with(&upstream.upload(gpu)).unwrap();
            gradient.assert_matches(gradients.get(&tensor).unwrap(), &format!("gradient {norm}"));
        }
    }
}

#[test]
fn an_outlier_at_the_start_of_a_long_line_costs_no_accuracy() {
    for (gpu, len) in [(gpu(), 16_001), (gpu(), 40_003), (gpus()[1], 3001)] {
        let mut input = Random::new(6).array([1, 2, len]);
        input.values[0] = 3e4;
        let want = Kind::Instance.standardize(&input);
        for (norm, output) in of_each_line(&input.upload(gpu)).iter().enumerate() {
            want.assert_matches(output, &format!("norm {norm} of {len}"));
        }
    }
}

#[test]
fn a_norm_takes_few_launches() {
    let gpu = open(GpuOptions::new().check(false));
    for (kind, shape, most) in [
        (Kind::Layer(1), [1, 5, 768], 1),
        (Kind::Layer(1), [2, 3, 4096], 1),
        (Kind::Group(2), [2, 8, 196], 1),
        (Kind::Group(2), [2, 8, 5000], 4),
    ] {
        let [input, weight, bias] =
            kind.inputs(&mut Random::new(5), &shape).map(|a| a.upload(&gpu));
        let (output, profile) =
            gpu.profile(|| kind.apply(&input, Norm::new().weight(&weight).bias(&bias)));
        let kernels = profile.calls().iter().flat_map(|call| &call.kernels);
        let launches: usize = kernels.map(|kernel| kernel.launches).sum();
        assert!(output.is_ok() && (1..=most).contains(&launches), "{kind:?}: {launches}");
    }
}

#[test]
fn a_value_with_no_finite_square_makes_only_its_own_line_nan() {
    let lines = [[1.0, f64::NAN], [f64::INFINITY, 0.0], [3e38, -3e38], [1e20, 0.0], [-1e17, 1e17]];
    let want = [[f64::NAN; 8].as_slice(), &[-1.0, 1.0]].concat();
    for output in
        of_each_line(&Array::new([1, 5, 2], lines.concat()).upload(gpu())).into_iter().take(3)
    {
        Array::new([1, 5, 2], want.clone()).assert_matches(&output, "output");
    }
}

#[test]
fn the_layers_train_pytorch_s_parameters() {
    type Build = fn(&Parameters) -> Result<Box<dyn Module>>;
    let layers: [(Kind, Build); 3] = [
        (Kind::Layer(2), |scope| Ok(Box::new(LayerNorm::new(scope, [3, 5])?))),
        (Kind::Group(2), |scope| Ok(Box::new(GroupNorm::new(scope, 2, 4)?))),
        (Kind::Instance, |scope| Ok(Box::new(InstanceNorm::affine(scope, 4)?))),
    ];
    for (kind, build) in layers {
        let inputs = kind.inputs(&mut Random::new(4), &[2, 4, 3, 5]);
        let forward = |gpu: &Gpu| {
            let (root, pass) = (Parameters::new(gpu, 0), Pass::training(0));
            let (layer, input) = (build(&root.scope("norm"))?, inputs[0].upload(gpu).tracked());
            let fresh = layer.forward(&input, Pass::inference())?;
            kind.standardize(&inputs[0]).assert_matches(&fresh, "a new layer");
            let mut tensors = vec![input.clone()];
            for (name, value) in ["norm.weight", "norm.bias"].iter().zip(&inputs[1..]) {
                root.all()[*name].set(&value.upload(gpu))?;
                tensors.push(root.all()[*name].tensor(pass));
            }
            assert!(root.all().len() == 2 && tensors.iter().all(Tensor::is_tracked));
            Ok((layer.forward(&input, pass)?, tensors))
        };
        check_slopes(&format!("{kind:?}"), &inputs, |a| kind.define(a), forward);
    }
}

#[test]
fn norms_refuse_bad_shapes_and_options() {
    let [x, row] = [&[2, 6, 5][..], &[5]].map(|shape| Tensor::zeros(gpu(), shape).unwrap());
    let plain = Norm::new();
    assert_refused!(ops::layer_norm(&x, [6], plain), Shape, ["layer_norm", "[2, 6, 5]", "[6]"]);
    assert_refused!(ops::layer_norm(&x, [6, 5], plain.bias(&row)), Shape, ["bias", "[6, 5]"]);
    assert_refused!(ops::group_norm(&x, 4, plain), InvalidArgument, ["6 channels", "4 equal"]);
    assert_refused!(ops::group_norm(&x, 0, plain), InvalidArgument, ["group_norm", "0 equal"]);
    assert_refused!(ops::group_norm(&x, 2, plain.weight(&row)), Shape, ["weight", "[6]"]);
    assert_refused!(ops::instance_norm(&row, plain), Shape, ["instance_norm", "[N, C, ..]"]);
    assert_refused!(ops::instance_norm(&x, plain.epsilon(-1)), InvalidArgument, ["epsilon"]);
    let integers = Tensor::full(gpu(), [2, 2], 1).unwrap();
    assert_refused!(ops::layer_norm(&integers, [2], plain), DType, ["input", "i32"]);
    let scope = Parameters::new(gpu(), 0);
    assert_refused!(
        GroupNorm::new(&scope, 4, 6),
        InvalidArgument,
        ["GroupNorm::new", "6 channels"]
    );

    let none = Tensor::zeros(gpu(), [i32::MAX as usize, 0]).unwrap().tracked();
    for output in [ops::group_norm(&none, usize::MAX, plain), ops::layer_norm(&none, [0], plain)] {
        let gradients = output.unwrap().backward_with(&none).unwrap();
        assert_eq!(gradients.get(&none).unwrap().shape(), none.shape());
    }
}
