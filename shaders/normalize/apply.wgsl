{% include "shared/strips.wgsl" %}

struct Params {
    batch: Span,
    channels: Span,
    cells: Span,
    input: Window,
    other: Window,
    coefficients: Window,
    output: Window,
    has_other: u32,
    has_relu: u32,
    least_strips: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> other: array<f32>;
@group(0) @binding(2) var<storage, read> coefficients: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

// One invocation computes `(input - c.x) * c.y + other * c.z + c.w`, for its channel's
// coefficients `c`, in up to PER_INVOCATION evenly spaced cells of one plane.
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
    let c = coefficients[at1(p.coefficients, channel)];

    for (var cell = start; cell < p.cells.end; cell += spacing) {
        var value = (input[at3(p.input, image, channel, cell)] - c.x) * c.y + c.w;
        if p.has_other != 0u {
            value += other[at3(p.other, image, channel, cell)] * c.z;
        }
        let is_cut = (p.has_relu != 0u) & (value <= 0.0) & !is_nan(opaque(value, p.output.zero));
        output[at3(p.output, image, channel, cell)] = select(value, 0.0, is_cut);
    }
}
