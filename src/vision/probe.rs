//! Finding the shapes of a model's outputs before it has seen a photo.

use std::cell::OnceCell;

use super::PredictorOptions;
use super::forms::{Evidence, Head, Output};
use super::input::{Input, sizes_of};
use super::metadata::Metadata;
use super::options::InputSize;
use super::prepare::check_input;
use crate::onnx::{Model, Port};
use crate::{Result, Tensor};

/// Reads the outputs' declared shapes, or else those of a run on a blank picture.
pub(super) fn read_head(
    model: &Model,
    input: &Input,
    metadata: &Metadata,
    options: &PredictorOptions,
) -> Result<Head> {
    let given = options.size.map(|size| match size {
        InputSize::Exact(size) => size,
        InputSize::LongestSide(side) => [side.next_multiple_of(metadata.stride); 2],
    });
    // Many models that declare free sides work only at the size that they were traced at.
    let sizes = given.or(metadata.size).map_or(vec![[224; 2], [640; 2]], |size| vec![size]);
    let sizes =
        sizes.iter().map(|size| [0, 1].map(|axis| input.layout.sides[axis].unwrap_or(size[axis])));
    let run = |size @ [height, width]: [usize; 2]| {
        check_input(size)?;
        let grey: f32 = if input.takes_bytes() { 114.0 } else { 0.45 };
        let blank = Tensor::full(model.gpu(), [1, 3, height, width], grey)?;
        Ok((size, model.run(input.arguments(model, &[blank])?)?))
    };
    let tried = OnceCell::new();
    let probe = || {
        let mut sizes = Vec::from_iter(sizes.clone());
        sizes.dedup();
        let again = |first: Result<_>, &size| first.or_else(|error| run(size).map_err(|_| error));
        tried.get_or_init(|| sizes[1..].iter().fold(run(sizes[0]), again)).clone()
    };
    let declared = |port: &Port| {
        let shape = sizes_of(port)?.into_iter().collect::<Option<_>>()?;
        Some(Output { name: port.name().into(), shape, element: port.element_type() })
    };
    let (size, outputs) = match (input.layout.sides, model.outputs().iter().map(declared).collect())
    {
        ([Some(height), Some(width)], Some(outputs)) => ([height, width], outputs),
        _ => probe().map(|(size, outputs)| (size, Output::all_of(&outputs)))?,
    };
    check_input(size)?;
    let (batch, run) = (input.layout.batch.unwrap_or(1), &|| probe().map(|(_, outputs)| outputs));
    Head::read(&Evidence { model, metadata, options, outputs, batch, input: size, run })
}
