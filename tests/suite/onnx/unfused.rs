//! Models written as a line for each node, and run both whole and a node at a time.
//!
//! In `y = Conv x #4x3x1x1 pads=1,1,1,1`, a word with `=` is an attribute, and these are constants:
//! `#2x3` has random floats, `@0,2` is a list of integers, `%1,2` one of floats, and `0.5` a float.

use std::collections::{BTreeMap, BTreeSet};

use inbounds::onnx::{Model, Value};
use inbounds::{CallTime, Gpu, Result};

use super::builder::{FLOAT, Graph, node};
use super::script::{signed, unchecked};
use super::{floats, on_device};
use crate::support::{Array, Random, gpus};

pub type Values = BTreeMap<String, Array>;

fn list<T: std::str::FromStr>(text: &str, separator: char) -> Vec<T> {
    text.split(separator).map(|word| word.parse().ok().expect(text)).collect()
}

/// Adds node number `number` and its constants.
fn with_node(mut graph: Graph, (number, line): (usize, &str)) -> Graph {
    let (made, call) = line.split_once(" = ").unwrap();
    let (attributes, words): (Vec<_>, Vec<_>) = call.split(' ').partition(|w| w.contains('='));
    let mut text = format!("{made} =");
    for (place, word) in words.into_iter().enumerate() {
        let name = format!("constant{number}.{place}");
        graph = match word.split_at(1) {
            ("#", sizes) => {
                let shape = list(sizes, 'x');
                let values = Random::new((8 * number + place) as u64).array(&shape).values;
                let values: Vec<_> = values.into_iter().map(|value| value as f32).collect();
                graph.floats(&name, &signed(&shape), &values)
            }
            ("@", all) => graph.integers(&name, &[all.split(',').count() as i64], &list(all, ',')),
            ("%", all) => graph.floats(&name, &[all.split(',').count() as i64], &list(all, ',')),
            _ => match word.parse() {
                Ok(number) => graph.floats(&name, &[], &[number]),
                Err(_) => {
                    text += &format!(" {word}");
                    continue;
                }
            },
        };
        text += &format!(" {name}");
    }
    graph.node(attributes.into_iter().fold(node(&text), |node, word| {
        match word.split_once('=').unwrap() {
            (name, value) if value.contains(',') => node.ints(name, &list(value, ',')),
            (name, value) if value.parse::<i64>().is_err() => node.text(name, value),
            (name, value) => node.int(name, value.parse().unwrap()),
        }
    }))
}

/// Nodes with `;` or a new line between them. The values whose names start with `y` are the outputs.
pub struct Nodes<'a>(pub &'a str);

impl Nodes<'_> {
    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.split([';', '\n']).map(str::trim).filter(|line| !line.is_empty()).enumerate()
    }

    pub fn load(&self, gpu: &Gpu, inputs: &Values) -> Result<Model> {
        let outputs = self.lines().flat_map(|(_, line)| made_by(line));
        model(gpu, self.lines(), inputs, outputs.filter(|name| name.starts_with('y')))
    }

    /// Every value, from a model for each node, in which nothing can be fused.
    pub fn node_by_node(&self, gpu: &Gpu, inputs: &Values) -> Result<Values> {
        let mut values = inputs.clone();
        for (number, line) in self.lines() {
            let words: BTreeSet<_> = line.split(' ').collect();
            let mut own = values.clone();
            own.retain(|name, _| words.contains(name.as_str()));
            let model = model(gpu, [(number, line)].into_iter(), &own, made_by(line))?;
            values.extend(run(&model, &uploaded(gpu, &own))?);
        }
        Ok(values)
    }

    /// Checks the outputs against those of the nodes one by one: under tiny limits too, in a run
    /// that is replayed, and from inputs on the host. Gives the launches, with one for a convolution.
    #[track_caller]
    pub fn check(&self, inputs: &Values) -> usize {
        let wanted = self.node_by_node(gpus()[0], inputs).unwrap();
        let on_host = inputs.iter().map(|(name, array)| (name.clone(), floats(array))).collect();
        for gpu in gpus() {
            let (model, tensors) = (self.load(gpu, inputs).unwrap(), uploaded(gpu, inputs));
            // One run finds the steps that look at host values, and the next records the others.
            for inputs in [&tensors, &tensors, &on_host, &on_host, &on_host] {
                for (name, got) in run(&model, inputs).unwrap() {
                    wanted[&name].assert_close(&got, &format!("{}\n{name}", self.0));
                }
            }
        }
        let (model, tensors) =
            (self.load(unchecked(), inputs).unwrap(), uploaded(unchecked(), inputs));
        run(&model, &tensors).unwrap();
        let launches = |call: &CallTime| {
            let (own, others): (Vec<_>, Vec<_>) =
                call.kernels.iter().partition(|kernel| kernel.name.starts_with("conv/"));
            own.len().min(1) + others.iter().map(|kernel| kernel.launches).sum::<usize>()
        };
        unchecked().profile(|| run(&model, &tensors).unwrap()).1.calls().iter().map(launches).sum()
    }
}

fn made_by(line: &str) -> impl Iterator<Item = &str> {
    line.split(' ').take_while(|&word| word != "=")
}

fn model<'a>(
    gpu: &Gpu,
    lines: impl Iterator<Item = (usize, &'a str)>,
    inputs: &Values,
    outputs: impl Iterator<Item = &'a str>,
) -> Result<Model> {
    let graph = (inputs.iter())
        .fold(Graph::new(), |graph, (name, x)| graph.input(name, FLOAT, &signed(&x.shape)));
    let graph = outputs.fold(lines.fold(graph, with_node), |graph, name| graph.output(name, FLOAT));
    Model::from_bytes(gpu, &graph.model())
}

pub fn uploaded(gpu: &Gpu, inputs: &Values) -> Vec<(String, Value)> {
    inputs.iter().map(|(name, array)| (name.clone(), on_device(gpu, &floats(array)))).collect()
}

pub fn run(model: &Model, inputs: &[(String, Value)]) -> Result<Values> {
    let outputs = model.run(inputs.iter().map(|(name, value)| (name, value)))?;
    let array = |(name, value): (&str, &Value)| {
        let values = value.to_vec::<f32>()?.into_iter().map(f64::from).collect();
        Ok((name.to_owned(), Array::new(value.shape(), values)))
    };
    outputs.iter().map(array).collect()
}

/// Random inputs of these shapes, named `a`, `b` and so on.
pub fn random(shapes: &[&[usize]]) -> Values {
    let mut random = Random::new(shapes.len() as u64);
    ('a'..).zip(shapes).map(|(name, shape)| (name.into(), random.array(shape))).collect()
}
