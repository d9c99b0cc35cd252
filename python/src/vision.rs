//! Photos, and what a model finds in them.

use std::path::PathBuf;

use inbounds::vision::{self, PhotoOptions, PredictorOptions};
use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::ops::{given, rotated_overlap};
use crate::tensor::{Gpu, array};
use crate::work::detached;

#[pyclass(frozen, module = "inbounds._native")]
struct Photo(vision::Photo);

#[pymethods]
impl Photo {
    /// Copies a C-contiguous `[H, W, 3]`.
    #[new]
    fn new(py: Python<'_>, pixels: PyReadonlyArray3<'_, u8>) -> PyResult<Self> {
        let (size, pixels) = ([pixels.shape()[0], pixels.shape()[1]], pixels.as_slice()?);
        detached(py, || Ok(Self(vision::Photo::from_rgb(size, pixels.to_vec())?)))
    }

    #[staticmethod]
    #[pyo3(signature = (path, range=None, auto_range=false))]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        range: Option<[f64; 2]>,
        auto_range: bool,
    ) -> PyResult<Self> {
        detached(py, || {
            Ok(Self(vision::Photo::open_with(path, &photo_options(range, auto_range))?))
        })
    }

    #[staticmethod]
    #[pyo3(signature = (bytes, range=None, auto_range=false))]
    fn from_bytes(
        py: Python<'_>,
        bytes: &[u8],
        range: Option<[f64; 2]>,
        auto_range: bool,
    ) -> PyResult<Self> {
        let options = photo_options(range, auto_range);
        detached(py, || Ok(Self(vision::Photo::from_bytes_with(bytes, &options)?)))
    }

    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let [height, width] = self.0.size();
        array(py, &[height, width, 3], || Ok(self.0.pixels().to_vec()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || Ok(self.0.save(path)?))
    }
}

fn photo_options(range: Option<[f64; 2]>, auto_range: bool) -> PhotoOptions {
    match range {
        Some([black, white]) => PhotoOptions::new().range(black, white),
        None if auto_range => PhotoOptions::new().auto_range(),
        None => PhotoOptions::new(),
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    form: Option<String>,
    names: Option<Vec<String>>,
    keypoints: Option<[usize; 2]>,
    min_score: Option<f32>,
    iou: Option<f32>,
    max_objects: Option<usize>,
    rotated_overlap: Option<String>,
    tile: Option<usize>,
    tile_overlap: Option<usize>,
    size: Option<[usize; 2]>,
    longest_side: Option<usize>,
    multiple: Option<usize>,
    fit: Option<String>,
    scale: Option<f64>,
    mean: Option<Vec<f64>>,
    std: Option<Vec<f64>>,
    bgr: Option<bool>,
    channels_last: bool,
}

impl Options {
    fn build(self) -> Result<PredictorOptions> {
        type Own = PredictorOptions;
        let overlap = self.rotated_overlap.map(|own| rotated_overlap("rotated_overlap", &own));
        let mut own = Own::new().channels_last(self.channels_last);
        own = given(own, self.form.map(|form| form.parse()).transpose()?, Own::form);
        own = given(own, self.names, Own::names);
        own = given(own, self.keypoints, |own, [count, numbers]| own.keypoints(count, numbers));
        own = given(own, self.min_score, Own::min_score);
        own = given(own, self.iou, Own::iou);
        own = given(own, self.max_objects, Own::max_objects);
        own = given(own, overlap.transpose()?, Own::rotated_overlap);
        own = given(own, self.tile, Own::tile);
        own = given(own, self.tile_overlap, Own::tile_overlap);
        own = given(own, self.size, Own::size);
        own = given(own, self.longest_side, Own::size);
        own = given(own, self.multiple, Own::multiple);
        own = given(own, self.fit.map(|fit| fit.parse()).transpose()?, Own::fit);
        own = given(own, self.scale, Own::scale);
        own = given(own, self.mean, Own::mean);
        own = given(own, self.std, Own::std);
        Ok(given(own, self.bgr, Own::bgr))
    }
}

#[pyclass(frozen, module = "inbounds._native")]
pub struct Predictor(pub vision::Predictor);

#[pymethods]
impl Predictor {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, path: PathBuf, options: Options) -> PyResult<Self> {
        detached(py, || Ok(Self(vision::Predictor::open_with(&gpu.0, path, &options.build()?)?)))
    }

    fn predict(&self, py: Python<'_>, photos: Vec<Py<Photo>>) -> PyResult<Vec<Prediction>> {
        let photos = photos.iter().map(|photo| &photo.get().0);
        let all = detached(py, || Ok(self.0.predict_batch(photos)?))?;
        Ok(all.into_iter().map(Prediction).collect())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

#[pyclass(frozen, module = "inbounds._native")]
struct Prediction(vision::Prediction);

/// The fields of `inbounds.Object`.
#[derive(IntoPyObject)]
struct Object {
    class_id: usize,
    name: String,
    score: f32,
    bounds: [f32; 4],
    corners: Option<[[f32; 2]; 4]>,
    oriented_box: Option<[f32; 5]>,
    keypoints: Vec<[f32; 3]>,
    rle: Option<Rle>,
}

#[derive(IntoPyObject)]
struct Rle {
    size: [usize; 2],
    counts: String,
}

#[pymethods]
impl Prediction {
    #[getter]
    fn size(&self) -> (usize, usize) {
        self.0.size().into()
    }

    fn objects(&self, py: Python<'_>) -> PyResult<Vec<Object>> {
        let fields = |own: &vision::Object| Object {
            class_id: own.class_id(),
            name: own.name().into(),
            score: own.score(),
            bounds: own.bounds(),
            corners: own.corners(),
            oriented_box: own.oriented_box(),
            keypoints: own.keypoints().into(),
            rle: own.mask().map(|mask| Rle { size: mask.size(), counts: mask.to_rle() }),
        };
        detached(py, || Ok(self.0.objects().iter().map(fields).collect()))
    }

    fn class_map<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let signed = |all: &[u32]| Ok(Vec::from_iter(all.iter().map(|own| own.cast_signed())));
        self.0.class_map().map(|all| array(py, &self.0.size(), || signed(all))).transpose()
    }

    fn value_map<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let map = self.0.value_map();
        map.map(|map| array(py, &map.size(), || Ok(map.values().to_vec()))).transpose()
    }

    fn draw(&self, py: Python<'_>, photo: &Photo, are_kept: Vec<bool>) -> PyResult<Photo> {
        detached(py, || {
            let (mut shown, mut are_kept) = (self.0.clone(), are_kept.into_iter());
            shown.retain(|_| are_kept.next() == Some(true));
            Ok(Photo(shown.draw(&photo.0)?))
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Photo>()?;
    module.add_class::<Predictor>()?;
    module.add_class::<Prediction>()
}
