{% include "optimize/watch.wgsl" %}
{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    weight: Window,
    mean: Window,
    square: Window,
    new_weight: Window,
    // What weight decay leaves of a weight.
    kept: f32,
    // These two undo the averages' pull towards their start at zero.
    step_size: f32,
    root_correction: f32,
    epsilon: f32,
}

@group(0) @binding(0) var<storage, read> weight: array<f32>;
@group(0) @binding(1) var<storage, read> mean: array<f32>;
@group(0) @binding(2) var<storage, read> square: array<f32>;
@group(0) @binding(3) var<storage, read_write> new_weight: array<f32>;

fn visit(i: u32) {
    let denominator = sqrt(square[at1(p.square, i)]) * p.root_correction + p.epsilon;
    let change = p.step_size * (mean[at1(p.mean, i)] / denominator);
    new_weight[at1(p.new_weight, i)] = watched(weight[at1(p.weight, i)] * p.kept - change, p.new_weight.zero);
}
