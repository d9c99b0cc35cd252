//! Host arrays in f64, in which the operators' definitions are written.

use std::ops::{Index, IndexMut};

use inbounds::{DType, Gpu, Tensor};

/// The cases' own tolerance: a fraction of the largest expected value, or of 1.
const TOLERANCE: f64 = 1e-4;

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    pub fn new(shape: impl AsRef<[usize]>, values: Vec<f64>) -> Self {
        assert_eq!(shape.as_ref().iter().product::<usize>(), values.len());
        Self { shape: shape.as_ref().to_vec(), values }
    }

    pub fn zeros(shape: impl AsRef<[usize]>) -> Self {
        Self::new(&shape, vec![0.0; shape.as_ref().iter().product()])
    }

    /// The values of an `f32` or `i32` tensor.
    pub fn read(tensor: &Tensor) -> Self {
        Self::try_read(tensor).unwrap()
    }

    pub fn try_read(tensor: &Tensor) -> inbounds::Result<Self> {
        let values = match tensor.dtype() {
            DType::I32 => tensor.to_vec::<i32>()?.into_iter().map(f64::from).collect(),
            _ => tensor.to_vec::<f32>()?.into_iter().map(f64::from).collect(),
        };
        Ok(Self::new(tensor.shape(), values))
    }

    /// Repeated by NumPy's rule.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        let sources = Self::sources(&self.shape, shape);
        Self::new(shape, sources.map(|source| self.values[source]).collect())
    }

    /// For each element of an array of shape `to`, the one of shape `from` that broadcasts to it.
    pub fn sources(from: &[usize], to: &[usize]) -> impl Iterator<Item = usize> {
        (0..to.iter().product()).map(move |mut flat: usize| {
            let (mut source, mut stride) = (0, 1);
            for (own, size) in from.iter().rev().zip(to.iter().rev()) {
                source += flat % size % own * stride;
                (flat, stride) = (flat / size, stride * own);
            }
            source
        })
    }

    pub fn dims<const RANK: usize>(&self) -> [usize; RANK] {
        self.shape[..].try_into().unwrap()
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self::new(&self.shape, self.values.iter().map(|&value| function(value)).collect())
    }

    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        let pairs = self.values.iter().zip(&other.values);
        Self::new(&self.shape, pairs.map(|(&a, &b)| function(a, b)).collect())
    }

    pub fn upload(&self, gpu: &Gpu) -> Tensor {
        self.try_upload(gpu).unwrap()
    }

    pub fn upload_i32(&self, gpu: &Gpu) -> Tensor {
        self.try_upload_i32(gpu).unwrap()
    }

    pub fn try_upload_i32(&self, gpu: &Gpu) -> inbounds::Result<Tensor> {
        let values: Vec<i32> = self.values.iter().map(|&value| value as i32).collect();
        Tensor::from_slice(gpu, &self.shape, &values)
    }

    pub fn try_upload(&self, gpu: &Gpu) -> inbounds::Result<Tensor> {
        let values: Vec<f32> = self.values.iter().map(|&value| value as f32).collect();
        Tensor::from_slice(gpu, &self.shape, &values)
    }

    /// Asserts that `tensor` has this shape and, within the tolerance, these values.
    #[track_caller]
    pub fn assert_matches(&self, tensor: &Tensor, what: &str) {
        let values = tensor.to_vec::<f32>().unwrap_or_else(|error| panic!("{what}: {error}"));
        let got = Self::new(tensor.shape(), values.into_iter().map(f64::from).collect());
        self.assert_close(&got, what);
    }

    #[track_caller]
    pub fn assert_close(&self, got: &Self, what: &str) {
        assert_eq!(got.shape, self.shape, "{what}");
        let finite = self.values.iter().filter(|value| value.is_finite());
        let allowed = TOLERANCE * finite.fold(1.0, |largest, value| value.abs().max(largest));
        for (index, (&got, &want)) in got.values.iter().zip(&self.values).enumerate() {
            let same = got == want || (got.is_nan() && want.is_nan());
            assert!(same || (got - want).abs() <= allowed, "{what}[{index}] is {got}, not {want}");
        }
    }

    fn offset(&self, index: &[usize]) -> usize {
        assert_eq!(index.len(), self.shape.len());
        index.iter().zip(&self.shape).fold(0, |offset, (&at, &size)| {
            assert!(at < size);
            offset * size + at
        })
    }
}

impl<const RANK: usize> Index<[usize; RANK]> for Array {
    type Output = f64;

    fn index(&self, index: [usize; RANK]) -> &f64 {
        &self.values[self.offset(&index)]
    }
}

impl<const RANK: usize> IndexMut<[usize; RANK]> for Array {
    fn index_mut(&mut self, index: [usize; RANK]) -> &mut f64 {
        let offset = self.offset(&index);
        &mut self.values[offset]
    }
}

/// Every index of an array of `shape`, in row-major order.
pub fn indices<const RANK: usize>(shape: [usize; RANK]) -> impl Iterator<Item = [usize; RANK]> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = [0; RANK];
        for axis in (0..RANK).rev() {
            (flat, index[axis]) = (flat / shape[axis], flat % shape[axis]);
        }
        index
    })
}

/// Seeded test data.
pub struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A whole number in `range`.
    pub fn pick(&mut self, range: std::ops::Range<usize>) -> usize {
        self.0.usize(range)
    }

    /// A value in `low..high` that an f32 holds exactly.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        f64::from((low + self.0.f64() * (high - low)) as f32)
    }

    /// Values in −1..1.
    pub fn array(&mut self, shape: impl AsRef<[usize]>) -> Array {
        let len = shape.as_ref().iter().product();
        Array::new(shape, (0..len).map(|_| self.between(-1.0, 1.0)).collect())
    }
}
