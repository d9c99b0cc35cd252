//! A step changes everything or nothing.

use inbounds::nn::{AdamW, Init, Optimizer, Parameters, Pass, Sgd, Skipped};
use inbounds::{Error, Result, Tensor, internals, ops};

use super::optimizer::given;
use super::{Method, Run, alone, state_of};
use crate::catalogue::faulty;
use crate::support::{assert_refused, gpu, gpus};

#[test]
fn a_step_that_is_not_finite_is_skipped_and_leaves_no_trace() -> Result<()> {
    for method in [Method::Sgd, Method::AdamW] {
        let [mut run, mut undisturbed] = [(); 2].map(|()| Run::new(gpu(), 0, method));
        run.train(0..1);
        let step = run.optimizer.step(run.gradients(9, f64::NAN)?)?;
        assert!(matches!(step.skipped, Some(Skipped::Gradient(_))), "{step:?}");
        assert_eq!(step.gradient_norm, f64::INFINITY);
        // The variance overflows, and that turns the gradients to zeros rather than to NaN.
        let step = run.optimizer.step(run.gradients(9, 1e21)?)?;
        assert_eq!(step.skipped, Some(Skipped::Statistic("bn.running_var".into())));
        run.train(1..3);
        undisturbed.train(0..3);
        assert!(run.state() == undisturbed.state(), "{method:?}");
    }
    Ok(())
}

#[test]
fn one_bad_value_anywhere_skips_the_step_and_names_its_weight() -> Result<()> {
    const LEN: usize = 2700;
    for gpu in gpus() {
        let parameters = Parameters::new(gpu, 0).scope("head");
        parameters.weight("w", [LEN], Init::He)?;
        let sgd = || Optimizer::sgd(&parameters, Sgd::new(1e20).momentum(0.5)).unwrap();
        let adamw = Optimizer::adamw(&parameters, AdamW::new(0.1))?;
        let (gradient, update) =
            (Skipped::Gradient("head.w".into()), Skipped::Update("head.w".into()));
        for (mut optimizer, at, bad, why) in [
            (sgd(), 0, f32::NAN, &gradient),
            (sgd(), LEN - 1, f32::NEG_INFINITY, &gradient),
            (sgd(), 1500, 1e20, &update),
            // Only the averaged square overflows; the weight would stay finite.
            (adamw, LEN - 1, 1e30, &update),
        ] {
            let (mut values, before) = (vec![0.5; LEN], state_of(&optimizer));
            values[at] = bad;
            let step =
                optimizer.step(given(&parameters, &Tensor::from_slice(gpu, [LEN], &values)?))?;
            assert_eq!(step.skipped.as_ref(), Some(why));
            assert!(why.to_string().contains("\"head.w\"") && state_of(&optimizer) == before);
        }
    }
    Ok(())
}

#[test]
fn a_step_waits_once_whether_it_is_taken_or_skipped() -> Result<()> {
    let gpu = alone();
    for method in [Method::Sgd, Method::AdamW] {
        let mut run = Run::new(&gpu, 0, method);
        for brightness in [1.0, f64::NAN, 1e21] {
            let gradients = run.gradients(0, brightness)?;
            let before = internals::counts(&gpu).waits;
            let step = run.optimizer.step(gradients)?;
            assert_eq!(internals::counts(&gpu).waits - before, 1);
            assert_eq!(step.skipped.is_none(), brightness == 1.0);
        }
    }
    Ok(())
}

#[test]
fn the_first_update_to_overflow_is_named() -> Result<()> {
    let parameters = Parameters::new(gpu(), 0);
    let mut terms = Vec::new();
    for (name, slope) in [("a", 1.0), ("b", 1e20), ("c", 1e20)] {
        let weight = parameters.weight(name, [5], Init::He)?.tensor(Pass::training(0));
        terms.push(ops::mul(&weight, slope)?);
    }
    let gradients = parameters.gradients(&ops::sum_all(&ops::concat(terms, 0)?)?.backward()?)?;
    let step = Optimizer::sgd(&parameters, Sgd::new(1e20))?.step(gradients)?;
    assert_eq!(step.skipped, Some(Skipped::Update("b".into())));
    Ok(())
}

#[test]
fn a_fault_found_on_the_device_is_the_step_s_error() -> Result<()> {
    let parameters = Parameters::new(gpu(), 0);
    parameters.weight("w", [3], Init::He)?;
    let mut optimizer = Optimizer::sgd(&parameters, Sgd::new(1))?;
    let before = state_of(&optimizer);
    assert_refused!(
        optimizer.step(given(&parameters, &faulty(gpu(), &[3])?)),
        InvalidData,
        ["roi"]
    );
    assert!(state_of(&optimizer) == before);
    Ok(())
}

#[test]
fn a_step_that_runs_out_of_memory_anywhere_changes_nothing() -> Result<()> {
    let gpu = alone();
    let [mut run, mut undisturbed] = [(); 2].map(|()| Run::new(&gpu, 0, Method::AdamW));
    run.train(0..1);
    undisturbed.train(0..2);
    let held = || gpu.trim_memory().map(|()| gpu.memory().in_use);
    let before = held()?;
    for first_failure in 0.. {
        internals::fail_allocations(&gpu, first_failure..u64::MAX);
        let result = run.step(1);
        internals::fail_allocations(&gpu, 0..0);
        match result {
            Err(Error::Budget { .. } | Error::OutOfMemory { .. }) => assert_eq!(held()?, before),
            result => {
                assert!(result?.skipped.is_none() && first_failure > 40);
                break;
            }
        }
    }
    assert!(run.state() == undisturbed.state());
    Ok(())
}
