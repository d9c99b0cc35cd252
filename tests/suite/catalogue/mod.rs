//! A small call of every public operator, for the tests of what they all inherit.

mod crf;
mod detection;
mod entries;
mod generate;
mod gradients;
mod index;
mod losses;
mod math;
mod nn;
mod rotated;
mod sampler;

use std::sync::OnceLock;

pub use entries::{ENTRIES, entry};
use inbounds::{Gpu, Result, Tensor, internals};

use crate::operators::roi::definition::{ADAPTIVE, Operator, rows};
use crate::support::{Array, Random};

/// What varies between the samples of one entry. The layer stays the same.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub images: usize,
    /// At least 4.
    pub side: usize,
}

pub const SMALL: Size = Size { images: 2, side: 9 };

/// An operator's name, perhaps with more words, and how to make a call of it.
#[derive(Clone, Copy)]
pub struct Entry(pub &'static str, fn(&mut Random, Size) -> Sample);

type Forward = Box<dyn Fn(&Gpu, &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;
type Definition = Box<dyn Fn(&[Array]) -> Vec<Array> + Send + Sync>;

/// One call, with its data.
pub struct Sample {
    pub name: String,
    pub inputs: Vec<Array>,
    /// How many of the first inputs get gradients. If any do, the last input is the output's
    /// gradient, and theirs follow the output among the results.
    pub tracked: usize,
    /// A method of convolution that would be chosen only for a much larger layer.
    method: Option<&'static str>,
    forward: Forward,
    definition: Definition,
    expected: OnceLock<Vec<Array>>,
}

impl Entry {
    pub fn sample(self, seed: u64, size: Size) -> Sample {
        let name = format!("{} of {size:?} with seed {seed}", self.0);
        Sample { name, ..self.1(&mut Random::new(seed), size) }
    }
}

/// One sample of each entry.
pub fn samples(seed: u64, size: Size) -> impl Iterator<Item = Sample> {
    ENTRIES.iter().map(move |entry| entry.sample(seed, size))
}

impl Sample {
    fn new<Results: Into<Vec<Array>>>(
        inputs: impl Into<Vec<Array>>,
        tracked: usize,
        forward: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
        definition: impl Fn(&[Array]) -> Results + Send + Sync + 'static,
    ) -> Self {
        let forward = move |_: &Gpu, inputs: &[Tensor]| Ok(vec![forward(inputs)?]);
        Self { tracked, ..Self::of_any_results(inputs, forward, definition) }
    }

    fn of_any_results<Results: Into<Vec<Array>>>(
        inputs: impl Into<Vec<Array>>,
        forward: impl Fn(&Gpu, &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
        definition: impl Fn(&[Array]) -> Results + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: String::new(),
            inputs: inputs.into(),
            tracked: 0,
            method: None,
            forward: Box::new(forward),
            definition: Box::new(move |inputs| definition(inputs).into()),
            expected: OnceLock::new(),
        }
    }

    pub fn upload(&self, gpu: &Gpu) -> Result<Vec<Tensor>> {
        self.inputs.iter().map(|input| input.try_upload(gpu)).collect()
    }

    /// The operator, and then its backward pass if it has one.
    pub fn call(&self, gpu: &Gpu, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Some(method) = self.method else { return self.passes(gpu, inputs) };
        let (results, offered) = internals::with_conv_method(method, || self.passes(gpu, inputs));
        assert!(results.is_err() || offered.iter().any(|name| name == method), "{offered:?}");
        results
    }

    fn passes(&self, gpu: &Gpu, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut inputs = inputs.to_vec();
        inputs[..self.tracked].iter_mut().for_each(|input| *input = input.tracked());
        let mut results = (self.forward)(gpu, &inputs)?;
        if self.tracked > 0 {
            let gradients = results[0].backward_with(inputs.last().unwrap())?;
            results
                .extend(inputs[..self.tracked].iter().map(|i| gradients.get(i).unwrap().clone()));
        }
        Ok(results)
    }

    /// Uploads, calls and reads back.
    pub fn run(&self, gpu: &Gpu) -> Result<Results> {
        Results::read(&self.call(gpu, &self.upload(gpu)?)?)
    }

    /// Asserts that there are `results`, and that they match the definition.
    #[track_caller]
    pub fn check(&self, results: Result<Results>) -> Results {
        let results = results.unwrap_or_else(|error| panic!("{}: {error}", self.name));
        let expected = self.expected.get_or_init(|| (self.definition)(&self.inputs));
        assert_eq!(results.0.len(), expected.len(), "{}", self.name);
        expected.iter().zip(&results.0).for_each(|(want, got)| want.assert_close(got, &self.name));
        results
    }
}

/// A call's results on the host. They are equal only if every bit is.
pub struct Results(Vec<Array>);

impl Results {
    pub fn read(tensors: &[Tensor]) -> Result<Self> {
        tensors.iter().map(Array::try_read).collect::<Result<_>>().map(Self)
    }

    fn bits(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|array| &array.values).map(|value| value.to_bits())
    }
}

impl PartialEq for Results {
    fn eq(&self, other: &Self) -> bool {
        self.bits().eq(other.bits())
    }
}

/// Zeros of `shape` that depend on an invalid row of a strict ROI call. Only the device knows it.
pub fn faulty(gpu: &Gpu, shape: &[usize]) -> Result<Tensor> {
    let strict = Operator { strict: true, ..Operator::new(ADAPTIVE, [1, 1], 1.0) };
    let map = Tensor::zeros(gpu, [1, 1, 1, shape.iter().product()])?;
    let rois = rows(&[[7.0, 0.0, 0.0, 1.0, 1.0]]).try_upload(gpu)?;
    strict.backward(&Tensor::zeros(gpu, [1; 4])?, &map, &rois)?.reshape(shape)
}

#[test]
fn the_catalogue_has_every_public_operator() {
    let modules =
        [include_str!("../../../src/ops/mod.rs"), include_str!("../../../src/detection/mod.rs")];
    let statements = modules.iter().flat_map(|module| module.split(';'));
    let exports = statements.filter_map(|statement| statement.trim().strip_prefix("pub use "));
    let names = exports.flat_map(|path| path.rsplit("::").next().unwrap().split(['{', ',', '}']));
    let functions: Vec<_> =
        names.map(str::trim).filter(|name| name.starts_with(char::is_lowercase)).collect();
    assert!(functions.contains(&"conv2d_backward_bias"), "{functions:?}");
    for function in functions {
        let is_listed = ENTRIES.iter().any(|entry| entry.0.split(',').next() == Some(function));
        assert!(is_listed, "add {function} to tests/suite/catalogue/entries.rs");
    }
}
