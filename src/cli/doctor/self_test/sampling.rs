//! Sampling at learned positions.

use crate::Gpu;
use crate::ops::{self, DeformConv2d, GridSample};
use anyhow::Result;

use super::{expect, expect_gradient, list, upload};

/// Each operator samples a 2×2 map midway between its lower cells.
pub fn midway(gpu: &Gpu) -> Result<()> {
    let map = upload(gpu, [1, 1, 2, 2], &[1.0, 2.0, 4.0, 8.0])?.tracked();
    let (one, shares) = (upload(gpu, [1; 4], &[1.0])?, [0.0, 0.0, 0.5, 0.5]);

    let grid = upload(gpu, [1, 1, 1, 2], &[0.0, 0.5])?;
    let sampled = ops::grid_sample(&map, &grid, GridSample::new())?;

    let offset = upload(gpu, [1, 2, 1, 1], &[1.0, 0.5])?;
    let convolved = ops::deform_conv2d(&map, &offset, &one, None, DeformConv2d::new().stride(2))?;

    let (value, weights) = (map.reshape([1, 4, 1, 1])?, one.reshape([1; 5])?);
    let location = upload(gpu, [1, 1, 1, 1, 1, 2], &[0.5, 0.75])?;
    let attended = ops::deformable_attention(&value, &[[2, 2]], &location, &weights)?;

    for (what, output) in
        [("grid_sample", sampled), ("deform_conv2d", convolved), ("deformable_attention", attended)]
    {
        expect(what, &output, &[6.0])?;
        expect_gradient(&output, &[3.0], &map, &list(4, |cell| 3.0 * shares[cell]))?;
    }
    Ok(())
}
