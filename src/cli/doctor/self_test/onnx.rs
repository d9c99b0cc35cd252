//! Small models, against onnxruntime's results. `scripts/onnx/make_fixtures.py` writes them.

use crate::Gpu;
use crate::files::Reader;
use crate::onnx::{Model, Value, read_values};
use anyhow::{Context, Result, ensure};

use super::expect_close;

macro_rules! fixture {
    ($name:literal, $extension:literal) => {
        &include_bytes!(concat!("models/", $name, $extension))[..]
    };
    ($name:literal) => {
        ($name, fixture!($name, ".onnx"), fixture!($name, ".safetensors"))
    };
}

pub fn models(gpu: &Gpu) -> Result<()> {
    for (name, model, values) in [fixture!("convolutions"), fixture!("detector")] {
        check(gpu, model, values).context(name)?;
    }
    Ok(())
}

fn check(gpu: &Gpu, model: &[u8], values: &[u8]) -> Result<()> {
    let values = read_values("doctor", &Reader::from_bytes("doctor", values)?)?;
    let group = |prefix: &'static str| {
        values.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
    };
    // Small arrays that are on the host would be computed there.
    let uploaded = |(name, value): (_, &Value)| Ok((name, value.to_tensor(gpu)?.into()));
    let inputs: Vec<(&str, Value)> = group("inputs.").map(uploaded).collect::<Result<_>>()?;
    let outputs = Model::from_bytes(gpu, model)?.run(inputs)?;
    for (name, want) in group("outputs.") {
        let got = outputs.get(name)?;
        if want.element_type().is_float() {
            let want: Vec<_> = want.to_vec::<f32>()?.into_iter().map(f64::from).collect();
            expect_close(name, &got.to_vec()?, &want)?;
        } else {
            let (got, want) = (got.to_vec::<i64>()?, want.to_vec::<i64>()?);
            ensure!(got == want, "{name} is {got:?}, not {want:?}");
        }
    }
    Ok(())
}
