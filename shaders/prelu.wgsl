{% include "shared/strips.wgsl" %}

struct Params {
    batch: Span,
    channels: Span,
    cells: Span,
    input: Window,
    weight: Window,
    gradient: Window,
    output: Window,
    least_strips: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> gradient: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

// One invocation computes up to PER_INVOCATION evenly spaced cells of one plane.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let spacing = spacing_of(p.cells);
    var index = id.x;
    let start = p.cells.start + take(&index, spacing);
    let channel = take_from(&index, p.channels);
    if index >= len(p.batch) {
        return;
    }
    let image = p.batch.start + index;
    let slope = weight[at1(p.weight, channel)];

    for (var cell = start; cell < p.cells.end; cell += spacing) {
        let x = input[at3(p.input, image, channel, cell)];
        let positive = x > 0.0 && !is_nan(x);
{% if function == "forward" %}
        let result = select(slope * x, x, positive);
{% else %}
        let upstream = gradient[at3(p.gradient, image, channel, cell)];
{% if function == "input_gradient" %}
        let result = select(slope * upstream, upstream, positive);
{% elif function == "slope_terms" %}
        let result = select(x * upstream, 0.0, positive);
{% endif %}
{% endif %}
        output[at3(p.output, image, channel, cell)] = result;
    }
}
