//! The operator cases in tests/cases.

use std::collections::HashMap;
use std::path::Path;

use inbounds::DType;
use inbounds::nn::Weights;
use serde_json::Value;
use testkit::cuda::driver::Work;

pub struct Case {
    pub name: String,
    pub params: Value,
    tensors: HashMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Case {
    /// Those of `op` that have a result.
    pub fn all(op: &str) -> Vec<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(op);
        let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let cases: Vec<_> =
            files.map(|path| Self::read(&path)).filter(|case| case.has("want.output")).collect();
        assert!(cases.len() >= 6, "{op} has only {} cases", cases.len());
        cases
    }

    fn read(path: &Path) -> Self {
        let file = Weights::open(path).unwrap();
        let params = file.metadata()["params"].parse().unwrap();
        let floats = file.names().filter(|name| file.dtype(name) == Some(DType::F32));
        let tensors = floats.map(|name| {
            (name.to_owned(), (file.shape(name).unwrap().to_vec(), file.to_vec(name).unwrap()))
        });
        Self { name: path.display().to_string(), params, tensors: tensors.collect() }
    }

    pub fn has(&self, tensor: &str) -> bool {
        self.tensors.contains_key(tensor)
    }

    pub fn shape(&self, tensor: &str) -> [usize; 4] {
        self.tensors[tensor].0[..].try_into().unwrap()
    }

    pub fn values(&self, tensor: &str) -> &[f32] {
        &self.tensors[tensor].1
    }

    /// The first two numbers of a parameter.
    pub fn pair(&self, param: &str) -> [usize; 2] {
        [0, 1].map(|index| self.params[param][index].as_u64().unwrap() as usize)
    }
}

/// Runs `work`, and compares as the cases' format says.
#[track_caller]
pub fn assert_gives(work: &dyn Work, want: &[f32], tolerance: f32, what: &str) {
    let got = work
        .launch()
        .and_then(|()| work.result())
        .unwrap_or_else(|error| panic!("{what}: {error:#}"));
    assert_eq!(got.len(), want.len(), "{what}");
    let allowed = tolerance * want.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= allowed, "{what}: [{index}] is {got}, not {want}");
    }
}
