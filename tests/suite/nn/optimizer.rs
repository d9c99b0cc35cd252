//! The optimisers' formulas, as PyTorch's manual gives them.

use inbounds::nn::{AdamW, Init, NamedGradients, Optimizer, Parameters, Pass, Sgd};
use inbounds::{Result, Tensor, ops};

use super::{Method, Run, value};
use crate::support::{Array, Random, assert_refused, gpu, gpus};

/// Gradients in which the weight `w` has exactly `gradient`.
pub fn given(parameters: &Parameters, gradient: &Tensor) -> NamedGradients {
    let weight = parameters.get("w").unwrap().tensor(Pass::training(0));
    parameters.gradients(&weight.backward_with(gradient).unwrap()).unwrap()
}

fn norm(array: &Array) -> f64 {
    array.values.iter().map(|value| value * value).sum::<f64>().sqrt()
}

/// Follows `update(weight, its state, clipped gradient, learning rate, step)` for a few steps.
fn follow(
    optimizer: impl Fn(&Parameters) -> Result<Optimizer>,
    clip_norm: f64,
    update: impl Fn(f64, &mut [f64; 2], f64, f64, i32) -> f64,
) -> Result<()> {
    for gpu in gpus() {
        let (mut random, parameters) = (Random::new(1), Parameters::new(gpu, 0));
        let (mut weight, mut state) = (random.array([41, 67]), vec![[0.0; 2]; 41 * 67]);
        parameters.weight_from("w", &weight.upload(gpu))?;
        parameters.weight("unused", [1], Init::Constant(1.0))?;
        let mut optimizer = optimizer(&parameters)?;
        for (step, rate, size) in [(1, 0.5, 1.0), (2, 0.25, 0.125), (3, 0.75, 4.0)] {
            let gradient = random.array([41, 67]).map(|value| value * size);
            optimizer.set_learning_rate(rate)?;
            let report = optimizer.step(given(&parameters, &gradient.upload(gpu)))?;
            assert!((report.gradient_norm / norm(&gradient) - 1.0).abs() < 1e-6);
            let clip = (clip_norm / (norm(&gradient) + 1e-6)).min(1.0);
            for (at, value) in weight.values.iter_mut().enumerate() {
                *value = update(*value, &mut state[at], gradient.values[at] * clip, rate, step);
            }
            weight.assert_matches(&value(&parameters, "w"), &format!("step {step}"));
        }
        assert_eq!(value(&parameters, "unused").to_scalar::<f32>()?, 1.0);
    }
    Ok(())
}

#[test]
fn sgd_follows_its_formula() -> Result<()> {
    follow(|p| Optimizer::sgd(p, Sgd::new(1)), f64::INFINITY, |w, _, g, rate, _| w - rate * g)?;
    for nesterov in [false, true] {
        let options = Sgd::new(1).momentum(0.8).nesterov(nesterov).weight_decay(0.1).clip_norm(10);
        follow(
            |p| Optimizer::sgd(p, options),
            10.0,
            |w, [velocity, _], g, rate, _| {
                let g = g + 0.1 * w;
                *velocity = 0.8 * *velocity + g;
                w - rate * if nesterov { g + 0.8 * *velocity } else { *velocity }
            },
        )?;
    }
    Ok(())
}

#[test]
fn adamw_follows_its_formula_with_a_weight_s_own_factors() -> Result<()> {
    let optimizer = |parameters: &Parameters| {
        let options = AdamW::new(1).betas(0.8, 0.99).epsilon(0.01).weight_decay(0.1).clip_norm(10);
        let mut optimizer = Optimizer::adamw(parameters, options)?;
        optimizer.scale_learning_rate(|name| name == "w", 0.5)?;
        optimizer.scale_weight_decay(|name| name == "w", 3)?;
        optimizer.scale_learning_rate(|name| name != "w", 7).map(|()| optimizer)
    };
    follow(optimizer, 10.0, |w, [m, v], g, rate, step| {
        (*m, *v) = (0.8 * *m + 0.2 * g, 0.99 * *v + 0.01 * g * g);
        let (m, v) = (*m / (1.0 - 0.8f64.powi(step)), *v / (1.0 - 0.99f64.powi(step)));
        w - 0.5 * rate * (0.3 * w + m / (v.sqrt() + 0.01))
    })
}

#[test]
fn a_gradient_whose_squares_overflow_is_clipped_like_any_other() -> Result<()> {
    // The middle size has values on both sides of where the kernel starts to scale them.
    for (size, len) in [(1.0, 0), (1.0, 40_000), (2f64.powi(41), 700), (2f64.powi(100), 40_000)] {
        let (gradient, parameters) =
            (Random::new(2).array([len]).map(|x| x * size), Parameters::new(gpu(), 0));
        parameters.weight("w", [len], Init::Constant(0.0))?;
        let mut optimizer = Optimizer::sgd(&parameters, Sgd::new(1).clip_norm(100))?;
        let report = optimizer.step(given(&parameters, &gradient.upload(gpu())))?;
        let norm = norm(&gradient);
        assert!((report.gradient_norm - norm).abs() <= 1e-6 * norm, "{report:?}, not {norm}");
        gradient.map(|x| -100.0 * x / norm).assert_matches(&value(&parameters, "w"), "clipped");
    }
    Ok(())
}

#[test]
fn gradients_are_clipped_together_even_if_no_f32_holds_their_norm() -> Result<()> {
    for (gpu, slope) in gpus().into_iter().zip([1e38, 3.0]) {
        let (parameters, lens) = (Parameters::new(gpu, 0), [9, 7, 9]);
        let weight = |(name, len)| parameters.weight(name, [len], Init::Constant(0.0)).unwrap();
        let weights: Vec<_> = ["a", "b", "c"].into_iter().zip(lens).map(weight).collect();
        let joined = ops::concat(weights.iter().map(|w| w.tensor(Pass::training(0))), 0)?;
        let gradients = joined.backward_with(&Tensor::full(gpu, [25], slope as f32)?)?;
        let mut optimizer = Optimizer::sgd(&parameters, Sgd::new(1).clip_norm(10))?;
        let report = optimizer.step(parameters.gradients(&gradients)?)?;
        assert!((report.gradient_norm / (5.0 * slope) - 1.0).abs() < 1e-6, "{report:?}");
        Array::new([7], vec![-2.0; 7]).assert_matches(&value(&parameters, "b"), "clipped");
    }
    Ok(())
}

#[test]
fn replicas_gradients_and_statistics_are_averaged() -> Result<()> {
    let [mut master, replica] = gpus().map(|gpu| Run::new(gpu, 0, Method::Sgd));
    replica.parameters.freeze("fc.bias")?;
    let parts = [master.gradients(0, 1.0)?, replica.gradients(1, 3.0)?];
    let mean = NamedGradients::average(gpu(), parts.clone())?;
    let of = |part: usize, name| Array::read(parts[part].get(name).unwrap());
    (of(0, "conv.weight").zip(&of(1, "conv.weight"), f64::midpoint))
        .assert_matches(mean.get("conv.weight").unwrap(), "in both");
    of(0, "fc.bias").map(|x| x / 2.0).assert_matches(mean.get("fc.bias").unwrap(), "in one");

    assert_refused!(master.optimizer.step(parts[1].clone()), WrongDevice, ["another device"]);
    assert_eq!(master.optimizer.step(mean)?.skipped, None);
    let [first, second] = parts.map(|part| {
        let mut run = Run::new(gpu(), 0, Method::Sgd);
        let _ = run.optimizer.step(NamedGradients::average(gpu(), [part]).unwrap()).unwrap();
        Array::read(&value(&run.parameters, "bn.running_var"))
    });
    (first.zip(&second, f64::midpoint))
        .assert_matches(&value(&master.parameters, "bn.running_var"), "statistic");
    assert_refused!(NamedGradients::average(gpu(), []), InvalidArgument, ["no gradients"]);
    Ok(())
}

#[test]
fn the_gradient_of_a_weight_that_has_since_changed_is_refused() -> Result<()> {
    let (run, images) = (Run::new(gpu(), 0, Method::Sgd), Tensor::zeros(gpu(), [2, 2, 2, 2])?);
    let output = run.forward(&images, Pass::training(0))?;
    run.parameters.all()["fc.bias"].set(&Tensor::zeros(gpu(), [2])?)?;
    // The second use sees the new value, so half of the gradient would be there.
    let both = ops::add(&output, &run.forward(&images, Pass::training(0))?)?;
    let gradients = both.backward_with(&both)?;
    let words = ["\"fc.bias\" has changed since the forward pass"];
    assert_refused!(run.parameters.gradients(&gradients), InvalidArgument, words);
    assert!(run.parameters.scope("conv").gradients(&gradients)?.get("weight").is_some());
    Ok(())
}

#[test]
fn bad_settings_and_foreign_gradients_are_refused() -> Result<()> {
    let mut run = Run::new(gpu(), 0, Method::Sgd);
    for (options, says) in [
        (Sgd::new(f64::NAN), "rate is NaN"),
        (Sgd::new(1).momentum(1), "momentum is 1.0"),
        (Sgd::new(1).weight_decay(-1), "weight_decay is -1.0"),
        (Sgd::new(1).clip_norm(0), "clip_norm is 0.0"),
    ] {
        assert_refused!(Optimizer::sgd(&run.parameters, options), InvalidArgument, [says]);
    }
    for (options, says) in
        [(AdamW::new(1).betas(0, 1), "beta is 1"), (AdamW::new(1).epsilon(0), "epsilon")]
    {
        assert_refused!(Optimizer::adamw(&run.parameters, options), InvalidArgument, [says]);
    }
    assert_refused!(run.optimizer.set_learning_rate(1e39), InvalidArgument, ["1e39"]);
    assert_refused!(run.optimizer.scale_weight_decay(|_| false, 0), InvalidArgument, ["no weight"]);

    let other = Parameters::new(gpu(), 0);
    let foreign = given(&other, &other.weight("w", [2], Init::He)?.value());
    assert_refused!(run.optimizer.step(foreign), InvalidArgument, ["no weight \"w\""]);
    let inferred =
        run.forward(&Tensor::zeros(gpu(), [1, 2, 2, 2])?.tracked(), Pass::inference())?;
    let gradients = inferred.backward_with(&inferred)?;
    assert_refused!(run.parameters.gradients(&gradients), InvalidArgument, ["Pass::training"]);
    Ok(())
}
