//! Small graphs from text, with what each node gives by its definition.
//!
//! A script has statements such as `y = Add x B`, separated by `;`. `x = Input 2,3` and
//! `B = Constant 3` are random, and a number is a scalar constant. A node's last word gives its
//! axes or its shape, if it has any.

use std::collections::HashMap;
use std::sync::LazyLock;

use inbounds::onnx::{Model, Value};
use inbounds::{Gpu, GpuOptions, Result};

use super::builder::{BOOL, FLOAT, Graph, Node, node};
use super::{floats, on_device};
use crate::operators::elementwise::UNARY;
use crate::operators::index::{define_gather, define_permute, define_slice, element, tabulate};
use crate::operators::matmul;
use crate::support::{Array, Random, default_limits, gpus, open};

/// The checker has launches of its own, so they are counted on a device without it.
pub fn unchecked() -> &'static Gpu {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| open(GpuOptions::new().limits(default_limits()).check(false)));
    &GPU
}

#[derive(Clone)]
pub struct Script {
    graph: Graph,
    inputs: Vec<(String, Value)>,
    values: HashMap<String, Array>,
}

pub fn script(text: &str) -> Script {
    Script { graph: Graph::new(), inputs: Vec::new(), values: HashMap::new() }.then(text)
}

impl Script {
    pub fn then(self, text: &str) -> Self {
        text.split(';').map(str::trim).filter(|own| !own.is_empty()).fold(self, Self::statement)
    }

    pub fn input(self, name: &str, array: Array) -> Self {
        self.given(name, FLOAT, floats(&array), array)
    }

    pub fn mask(self, name: &str, array: Array) -> Self {
        let truths: Vec<_> = array.values.iter().map(|&x| x != 0.0).collect();
        self.given(name, BOOL, Value::from_slice(&array.shape, &truths).unwrap(), array)
    }

    fn given(mut self, name: &str, element: i64, value: Value, array: Array) -> Self {
        self.graph = self.graph.input(name, element, &signed(&array.shape));
        self.inputs.push((name.into(), value));
        self.values.insert(name.into(), array);
        self
    }

    pub fn constant(mut self, name: &str, array: Array) -> Self {
        let values = floats(&array).to_vec().unwrap();
        self.graph = self.graph.floats(name, &signed(&array.shape), &values);
        self.values.insert(name.into(), array);
        self
    }

    /// Adds a node that the definitions do not follow.
    pub fn node(mut self, node: impl Into<Node>) -> Self {
        self.graph = self.graph.node(node);
        self
    }

    fn statement(mut self, text: &str) -> Self {
        let (name, call) = text.split_once(" = ").unwrap();
        let (op, words) = call.split_once(' ').unwrap();
        let mut words: Vec<_> = words.split(' ').collect();
        let list = match op {
            "Input" | "Constant" | "Mask" | "Reshape" | "Expand" | "Transpose" | "Gather"
            | "Slice" | "Split" | "Softmax" | "ReduceMean" | "Gemm" => {
                words.pop().unwrap().split(',').map(|size| size.parse().unwrap()).collect()
            }
            _ => Vec::<usize>::new(),
        };
        let random = || Random::new(self.values.len() as u64).array(&list);
        match op {
            "Input" => return self.clone().input(name, random()),
            "Constant" => return self.clone().constant(name, random()),
            "Mask" => return self.clone().mask(name, random().map(|x| f64::from(x > 0.0))),
            _ => {}
        }
        for word in &words {
            if let (Ok(number), false) = (word.parse::<f32>(), self.values.contains_key(*word)) {
                self = self.constant(word, Array::new([], vec![number.into()]));
            }
        }
        let arrays: Vec<_> = words.iter().map(|&word| &self.values[word]).collect();
        let names: Vec<_> = name.split(' ').collect();
        let results = match op {
            "Split" => {
                let (axis, each) = (list[0], arrays[0].shape[list[0]] / names.len());
                let part = |at| define_slice(arrays[0], axis, at * each..(at + 1) * each);
                (0..names.len()).map(part).collect()
            }
            _ => vec![define(op, &arrays, &list)],
        };
        // Each node's result is an f32, and overflows as one.
        let rounded = results.iter().map(|array| array.map(|x| f64::from(x as f32)));
        self.values.extend(names.iter().map(|&name| name.into()).zip(rounded));

        let (list, mut text) = (signed(&list), format!("{name} = {op} {}", words.join(" ")));
        let lists: Vec<(&[i64], &[i64])> = match op {
            "Reshape" | "Expand" => vec![(&[-1], &list)],
            "Gather" => vec![(&[], &list[1..])],
            "Slice" => list.chunks(1).map(|one| (&[1][..], one)).collect(),
            _ => Vec::new(),
        };
        for (index, (shape, values)) in lists.into_iter().enumerate() {
            let (own, shape) = (format!("{name}.{index}"), vec![values.len() as i64; shape.len()]);
            self.graph = self.graph.integers(&own, &shape, values);
            text = format!("{text} {own}");
        }
        let plain = node(&text);
        self.node(match op {
            "Transpose" => plain.ints("perm", &list),
            "ReduceMean" => plain.ints("axes", &list),
            "Gather" | "Split" | "Softmax" => plain.int("axis", list[0]),
            "Gemm" => plain.int("transA", list[0]).int("transB", list[1]),
            "Cast" => plain.int("to", FLOAT),
            _ => plain,
        })
    }

    /// The second run's outputs, and the operator of each of its launches.
    pub fn run(&self, gpu: &Gpu, outputs: &[&str]) -> Result<(Vec<Array>, Vec<&'static str>)> {
        let graph =
            outputs.iter().fold(self.graph.clone(), |graph, name| graph.output(name, FLOAT));
        let model = Model::from_bytes(gpu, &graph.model())?;
        let inputs = self.inputs.iter().map(|(name, value)| (name, on_device(gpu, value)));
        let inputs: Vec<_> = inputs.collect();
        model.run(inputs.clone())?;
        let (results, profile) = gpu.profile(|| model.run(inputs));
        // The model itself launches only to check that an input holds bools.
        let calls = profile.calls().iter().filter(|call| call.op != "Model::run");
        let launches = calls.flat_map(|call| {
            std::iter::repeat_n(call.op, call.kernels.iter().map(|kernel| kernel.launches).sum())
        });
        let read = |(_, value): (_, &Value)| Array::try_read(&value.to_tensor(gpu)?);
        Ok((results?.iter().map(read).collect::<Result<_>>()?, launches.collect()))
    }

    /// Checks these outputs, also within tiny limits. Gives the launches.
    #[track_caller]
    pub fn check_outputs(&self, outputs: &[&str]) -> Vec<&'static str> {
        for gpu in gpus() {
            for (name, got) in outputs.iter().zip(self.run(gpu, outputs).unwrap().0) {
                self.values[*name].assert_close(&got, name);
            }
        }
        self.run(unchecked(), outputs).unwrap().1
    }

    /// Checks `y`, and that it takes so many launches.
    #[track_caller]
    pub fn check(&self, launches: usize) {
        let ran = self.check_outputs(&["y"]);
        assert_eq!(ran.len(), launches, "{ran:?}");
    }

    /// Checks `y`, and that no launch is one of `op`.
    #[track_caller]
    pub fn check_without(&self, op: &str) {
        let ran = self.check_outputs(&["y"]);
        assert!(!ran.contains(&op), "{ran:?}");
    }

    pub fn value(&self, name: &str) -> &Array {
        &self.values[name]
    }
}

pub fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

fn common_shape(shapes: &[&[usize]]) -> Vec<usize> {
    let size = |back: usize| {
        let sizes = shapes.iter().filter_map(|shape| shape.iter().rev().nth(back));
        sizes.copied().find(|&size| size != 1).unwrap_or(1)
    };
    (0..shapes.iter().map(|shape| shape.len()).max().unwrap()).rev().map(size).collect()
}

fn elementwise(arrays: &[&Array], function: impl Fn(&[f64]) -> f64) -> Array {
    let shape = common_shape(&arrays.iter().map(|array| &array.shape[..]).collect::<Vec<_>>());
    let arrays: Vec<_> = arrays.iter().map(|array| array.broadcast_to(&shape)).collect();
    let at = |at| function(&arrays.iter().map(|array| array.values[at]).collect::<Vec<_>>());
    Array::new(&shape, (0..shape.iter().product()).map(at).collect())
}

/// `function` of each line along `axis`, which is left with size 1.
fn reduced(x: &Array, axis: usize, function: impl Fn(Vec<f64>) -> f64) -> Array {
    let mut shape = x.shape.clone();
    shape[axis] = 1;
    tabulate(&shape, |mut at| {
        let each = |index| {
            at[axis] = index;
            element(x, &at)
        };
        function((0..x.shape[axis]).map(each).collect())
    })
}

fn define(op: &str, arrays: &[&Array], list: &[usize]) -> Array {
    let x = arrays[0];
    let unary = |name| x.map(UNARY.iter().find(|entry| entry.0 == name).unwrap().2);
    match op {
        "Add" => elementwise(arrays, |own| own[0] + own[1]),
        "Sub" => elementwise(arrays, |own| own[0] - own[1]),
        "Mul" => elementwise(arrays, |own| own[0] * own[1]),
        "Div" => elementwise(arrays, |own| own[0] / own[1]),
        "Pow" => elementwise(arrays, |own| own[0].powf(own[1])),
        "Where" => elementwise(arrays, |own| if own[0] != 0.0 { own[1] } else { own[2] }),
        "IsNaN" => x.map(|x| f64::from(x.is_nan())),
        "Reciprocal" => x.map(f64::recip),
        "Sqrt" | "Erf" | "Tanh" | "Relu" | "Sigmoid" => unary(op.to_lowercase()),
        "Cast" => x.clone(),
        "Reshape" => Array::new(list, x.values.clone()),
        "Expand" => x.broadcast_to(list),
        "Transpose" => define_permute(x, list),
        // An axis and an index.
        "Gather" => {
            let shape = [&x.shape[..list[0]], &x.shape[list[0] + 1..]].concat();
            Array::new(shape, define_gather(x, list[0], &list[1..]).values)
        }
        // A start, an end, an axis and a step.
        "Slice" => define_gather(x, list[2], &Vec::from_iter((list[0]..list[1]).step_by(list[3]))),
        "ReduceMean" => list.iter().fold(x.clone(), |x, &axis| {
            reduced(&x, axis, |line| line.iter().sum::<f64>() / line.len() as f64)
        }),
        "Softmax" => {
            let largest = reduced(x, list[0], |line| line.into_iter().fold(f64::MIN, f64::max));
            let powers = elementwise(&[x, &largest], |own| (own[0] - own[1]).exp());
            define("Div", &[&powers, &reduced(&powers, list[0], |line| line.iter().sum())], &[])
        }
        "MatMul" => {
            let batches = [0, 1].map(|at| &arrays[at].shape[..arrays[at].shape.len() - 2]);
            matmul::define(x, arrays[1], &common_shape(&batches))
        }
        // Whether each factor is transposed.
        "Gemm" => {
            let [a, b] = [0, 1].map(|at| define_permute(arrays[at], &[list[at], 1 - list[at]]));
            define("Add", &[&matmul::define(&a, &b, &[]), arrays[2]], &[])
        }
        _ => panic!("{op} has no definition"),
    }
}
