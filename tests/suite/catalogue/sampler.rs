//! The calls that sample at learned positions.

use super::{Sample, Size};
use crate::operators::roi::definition::{Kind, Operator, random_rois};
use crate::operators::roi::position_sensitive;
use crate::operators::sampler::definition::{Attention, BILINEAR, DCN, Deformable, Grid};
use crate::support::Random;

pub fn grid(random: &mut Random, Size { images, side }: Size) -> Sample {
    let data = Grid::data(random, [images, 3, side, side + 1], [side - 1, side], 1.1);
    Sample::new(data, 2, |t| BILINEAR.forward(t), |a| BILINEAR.define(a))
}

pub fn attention(random: &mut Random, Size { images, side }: Size) -> Sample {
    let levels = Attention(vec![[side, side + 1], [side / 2, 3]]);
    let (data, same) = (levels.data(random, [images, side, 2, 2, 3]), levels.clone());
    Sample::new(data, 3, move |t| levels.forward(t), move |a| same.define(a))
}

pub fn convolution(random: &mut Random, Size { images, side }: Size) -> Sample {
    let layer = Deformable { kernel: [2, 1], stride: [1, 2], filters: 2, ..DCN };
    let data = layer.data(random, [images, 2, side, side + 1]);
    Sample::new(data, 5, move |t| layer.forward(t), move |a| layer.define(a))
}

pub fn by_position(kind: Kind, random: &mut Random, Size { images, side }: Size) -> Sample {
    let (operator, map) = (Operator::new(kind, [1, 2], 0.5), [images, 2, side, side + 1]);
    let rois = random_rois(random, images * side / 2, map, 0.5);
    let data = position_sensitive::data(operator, random, map, rois);
    Sample::new(
        data,
        1,
        move |t| position_sensitive::forward(operator, t),
        move |a| position_sensitive::define(operator, a),
    )
}
