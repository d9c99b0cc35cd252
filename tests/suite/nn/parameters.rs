use std::collections::BTreeMap;

use inbounds::Tensor;
use inbounds::nn::{Init, Parameters, Pass, Weights, save_tensors};

use super::{Method, Run, value};
use crate::support::{Array, assert_refused, bits, gpu, gpus};

#[test]
fn first_values_follow_from_the_seed_and_the_name_alone() {
    let draw = |gpu, seed, names: &[&str]| {
        let scope = Parameters::new(gpu, seed).scope("layer").scope(0);
        let weights = names.iter().map(|name| scope.weight(name, [70, 41], Init::He).unwrap());
        bits(&weights.collect::<Vec<_>>().last().unwrap().value())
    };
    let first = draw(gpu(), 1, &["a"]);
    assert_eq!(first, draw(gpus()[1], 1, &["b", "a"]));
    for other in [draw(gpu(), 2, &["a"]), draw(gpu(), 1, &["b"])] {
        assert!(first.iter().zip(other).filter(|(a, b)| *a == b).count() < 3);
    }
}

#[test]
fn each_initialiser_has_its_distribution() {
    let (fan_in, fan_out) = (900.0f64, 450.0);
    let (uniform, normal) = (|bound: f64| (bound / 3f64.sqrt(), 1.8), |deviation| (deviation, 3.0));
    for (init, (deviation, kurtosis)) in [
        (Init::FanIn, uniform(fan_in.powf(-0.5))),
        (Init::Xavier, uniform((6.0 / (fan_in + fan_out)).sqrt())),
        (Init::Uniform(2.0), uniform(2.0)),
        (Init::He, normal((2.0 / fan_in).sqrt())),
        (Init::Normal(0.01), normal(0.01)),
    ] {
        let weight = Parameters::new(gpu(), 3).weight("w", [50, 100, 3, 3], init).unwrap();
        let x = Array::read(&weight.value()).map(|value| value / deviation).values;
        let mean = |term: &dyn Fn(usize) -> f64| (1..x.len()).map(term).sum::<f64>() / 45e3;
        // Each bound is at least four standard errors.
        assert!(mean(&|i| x[i]).abs() < 0.02, "{init:?}");
        assert!((mean(&|i| x[i].powi(2)) - 1.0).abs() < 0.03, "{init:?}");
        assert!((mean(&|i| x[i].powi(4)) - kurtosis).abs() < 0.2, "{init:?}");
        assert!(mean(&|i| x[i] * x[i - 1]).abs() < 0.02, "{init:?}");
    }
}

#[test]
fn bad_names_values_and_initialisers_are_refused() {
    let parameters = Parameters::new(gpu(), 0);
    let weight = parameters.scope("a").weight("w", [2], Init::Constant(3.0)).unwrap();
    assert_eq!((weight.name(), weight.value().to_vec::<f32>().unwrap()), ("a.w", vec![3.0; 2]));
    assert_refused!(parameters.weight("a.w", [2], Init::He), InvalidArgument, ["\"a.w\" is taken"]);
    for init in [Init::Normal(-1.0), Init::Uniform(f64::NAN), Init::Constant(1e39)] {
        assert_refused!(parameters.weight("b", [2], init), InvalidArgument, [&format!("{init:?}")]);
    }
    assert_refused!(parameters.weight("b", [usize::MAX; 3], Init::He), TooLarge, ["limit"]);
    assert_refused!(weight.set(&Tensor::zeros(gpu(), [3]).unwrap()), Shape, ["a.w", "[2]", "[3]"]);
    assert_refused!(weight.set(&Tensor::zeros(gpus()[1], [2]).unwrap()), WrongDevice, ["a.w"]);
    let integers = Tensor::full(gpu(), [2], 1).unwrap();
    assert_refused!(parameters.weight_from("b", &integers), DType, ["i32"]);
    assert_eq!(parameters.all().len(), 1);
}

#[test]
fn freezing_goes_by_whole_parts_of_names() {
    let parameters = Parameters::new(gpu(), 0);
    for name in ["layer1.a", "layer1.b", "layer10.a"] {
        parameters.weight(name, [1], Init::He).unwrap();
    }
    parameters.buffer("table", &Tensor::zeros(gpu(), [1]).unwrap()).unwrap();
    let tracked = |pass| -> Vec<_> {
        parameters
            .all()
            .into_iter()
            .filter(|(_, p)| p.tensor(pass).is_tracked())
            .map(|p| p.0)
            .collect()
    };
    assert!(tracked(Pass::inference()).is_empty());
    parameters.freeze("layer1").unwrap();
    assert_eq!(tracked(Pass::training(0)), ["layer10.a"]);
    parameters.scope("layer1").unfreeze("b").unwrap();
    assert_eq!(tracked(Pass::training(0)), ["layer1.b", "layer10.a"]);
    parameters.freeze("").unwrap();
    assert!(tracked(Pass::training(0)).is_empty());
    assert_refused!(parameters.freeze("layer"), InvalidArgument, ["no weight under \"layer\""]);
}

#[test]
fn pretrained_values_load_into_a_scope_all_or_none() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pretrained.safetensors");
    let saved = [("a", 2), ("b", 3), ("unused", 1)];
    let saved = saved.map(|(name, len)| (name, Tensor::full(gpu(), [len], 5.0f32).unwrap()));
    save_tensors(&path, saved, &BTreeMap::new()).unwrap();
    let (weights, parameters) = (Weights::open(path).unwrap(), Parameters::new(gpu(), 0));
    for (name, len) in [("x.a", 2), ("x.b", 3), ("y.a", 2), ("y.b", 4), ("z.a", 2), ("z.c", 3)] {
        parameters.weight(name, [len], Init::Constant(0.0)).unwrap();
    }
    parameters.scope("x").load(&weights).unwrap();
    assert_refused!(parameters.scope("y").load(&weights), File, ["\"b\" is [3]", "[4]"]);
    assert_refused!(parameters.scope("z").load(&weights), File, ["no tensor \"c\""]);
    assert_refused!(parameters.scope("w").load(&weights), InvalidArgument, ["no weight"]);
    for (name, parameter) in parameters.all() {
        let first = parameter.value().to_vec::<f32>().unwrap()[0];
        assert_eq!(first, if name.starts_with('x') { 5.0 } else { 0.0 }, "{name}");
    }
}

#[test]
fn a_replica_takes_only_what_has_changed() {
    let [mut master, replica] =
        [0, 1].map(|index| Run::new(gpus()[index], index as u64, Method::Sgd));
    master.parameters.freeze("fc.bias").unwrap();
    for batch in 0..2 {
        master.train(batch..batch + 1);
        replica.parameters.copy_from(&master.parameters).unwrap();
        for (name, copy) in replica.parameters.all() {
            assert_eq!(bits(&copy.value()), bits(&value(&master.parameters, &name)));
            assert_eq!((copy.value().gpu(), copy.is_frozen()), (gpus()[1], name == "fc.bias"));
        }
    }
    let gpu = super::alone();
    let idle = Run::new(&gpu, 0, Method::Sgd);
    idle.parameters.copy_from(&master.parameters).unwrap();
    inbounds::internals::fail_allocations(&gpu, 0..0);
    idle.parameters.copy_from(&master.parameters).unwrap();
    assert_eq!(inbounds::internals::fail_allocations(&gpu, 0..0), 0);

    master.parameters.weight("extra", [1], Init::He).unwrap();
    assert_refused!(replica.parameters.copy_from(&master.parameters), InvalidArgument, ["extra"]);
}
