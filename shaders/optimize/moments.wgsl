{% include "optimize/slope.wgsl" %}
{% include "optimize/watch.wgsl" %}
{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    gradient: Window,
    mean: Window,
    square: Window,
    new_mean: Window,
    new_square: Window,
    clip: Window,
    // One minus each beta: the new gradient's weight in the two averages.
    rates: vec2<f32>,
    has_clip: u32,
    has_moments: u32,
}

@group(0) @binding(1) var<storage, read> mean: array<f32>;
@group(0) @binding(2) var<storage, read> square: array<f32>;
@group(0) @binding(3) var<storage, read_write> new_mean: array<f32>;
@group(0) @binding(4) var<storage, read_write> new_square: array<f32>;

// Adam's running averages of the gradient and of its square.
fn visit(i: u32) {
    let slope = clipped_slope(i);
    var moments = vec2(0.0);
    if p.has_moments != 0u {
        moments = vec2(mean[at1(p.mean, i)], square[at1(p.square, i)]);
    }
    moments += p.rates * (vec2(slope, slope * slope) - moments);
    new_mean[at1(p.new_mean, i)] = watched(moments.x, p.new_mean.zero);
    new_square[at1(p.new_square, i)] = watched(moments.y, p.new_square.zero);
}
