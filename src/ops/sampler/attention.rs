//! Multi-scale deformable attention.

use super::{Kind, Sampler, Samples, Values, check_sides};
use crate::gpu::{Call, Span};
use crate::{DType, Result, Tensor};

/// Deformable DETR's attention: for each query and head, a weighted sum of bilinear samples from
/// maps of several sizes. The result is `[N, Q, heads × D]`.
///
/// - `value` is `[N, S, heads, D]`. It has the cells of one level after another, row by row.
/// - `level_sizes` has the height and the width of each of the `L` levels. Their areas add up to `S`.
/// - `locations` is `[N, Q, heads, L, P, 2]`: an x and a y, which run from 0 to 1 across a level.
/// - `weights` is `[N, Q, heads, L, P]`. They are used as they are, so apply any softmax first.
///
/// Zeros lie outside a level, and corners are not aligned. Samples follow the rules of
/// [`grid_sample`](super::grid_sample). They are summed as they are read, and never stored.
///
#[doc = example!(
    "let value = Tensor::from_slice(&gpu, [1, 3, 1, 1], &[2.0f32, 6.0, 100.0])?;",
    "let centres = Tensor::full(&gpu, [1, 1, 1, 2, 1, 2], 0.5f32)?;",
    "let weights = Tensor::from_slice(&gpu, [1, 1, 1, 2, 1], &[0.75f32, 0.25])?;",
    "let mixed = ops::deformable_attention(&value, &[[1, 2], [1, 1]], &centres, &weights)?;",
    "assert_eq!(mixed.to_vec::<f32>()?, [28.0]);",
)]
pub fn deformable_attention(
    value: &Tensor,
    level_sizes: &[[usize; 2]],
    locations: &Tensor,
    weights: &Tensor,
) -> Result<Tensor> {
    const OP: &str = "deformable_attention";
    let call = Call::new(OP, value.gpu());
    let [images, all_cells, heads, channels] =
        call.dims("value", value, ["N", "S", "heads", "D"])?;
    let [_, queries, _, _, points, _] =
        call.dims("locations", locations, ["N", "Q", "heads", "L", "P", "2"])?;
    let shape = [images, queries, heads, level_sizes.len(), points, 2];
    call.expect_shape("locations", locations, &shape, "value and level_sizes")?;
    call.expect_shape("weights", weights, &shape[..5], "the locations")?;
    level_sizes.iter().try_for_each(|&sides| check_sides(call, "a level", sides))?;
    let areas = level_sizes.iter().fold(0usize, |sum, [h, w]| sum.saturating_add(h * w));
    if level_sizes.is_empty() || areas != all_cells {
        return Err(call.bad_shape(format!(
            "level_sizes {level_sizes:?} have {areas} cells, but value {:?} has {all_cells}; \
             give the height and the width of at least one level",
            value.shape()
        )));
    }

    let (all, mut end) = (Samples::all([images, heads, queries, level_sizes.len() * points]), 0);
    let level = |(level, &map_size): (usize, &[usize; 2])| {
        let kind = Kind::Attention { first_cell: end, all_cells };
        end += map_size[0] * map_size[1];
        let (map, positions, weights) =
            (value.detached(), locations.detached(), Some(weights.detached()));
        let sampler = Sampler { kind, samples: all, channels, map_size, map, positions, weights };
        (sampler, Samples { taps: Span::new(level * points, (level + 1) * points), ..all })
    };
    let levels: Vec<_> = level_sizes.iter().enumerate().map(level).collect();
    let output = call.output(&[images, queries, heads * channels], DType::F32)?;
    for (sampler, samples) in &levels {
        sampler.forward(call, *samples, Values { tensor: &output, held: all })?;
    }
    Ok(output.with_rule([value, locations, weights].map(Some), move |gradient, wanted| {
        let call = Call::new(OP, gradient.gpu());
        let gradients = levels[0].0.gradients(call, wanted)?;
        for (sampler, samples) in &levels {
            sampler.backward(call, *samples, Values { tensor: gradient, held: all }, &gradients)?;
        }
        Ok([gradients.map, gradients.positions, gradients.weights])
    }))
}
