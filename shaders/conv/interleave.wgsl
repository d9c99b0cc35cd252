{% include "conv/epilogue.wgsl" %}

struct Params {
    images: Span,
    channels: Span,
    rows: Span,
    columns: Span,
    phases: Window,
    bias: Window,
    residual: Window,
    output: Window,
    stride: vec2<u32>,
    // The output's first pixel, counted from the first pixel of the first phase.
    shift: vec2<u32>,
    output_step: vec2<u32>,
    output_offset: vec2<u32>,
    output_start: vec2<u32>,
    residual_start: vec2<u32>,
    first: u32,
    last: u32,
    has_bias: u32,
    has_residual: u32,
    residual_is_beside: u32,
    residual_is_last: u32,
    activation: u32,
    gain: f32,
}

@group(0) @binding(0) var<storage, read> phases: array<f32>;

const ROWS = 8u;

// Weaves the phases of a transposed convolution, computed as separate planes, into one image.
// One invocation writes four columns of up to ROWS rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = p.columns.start + 4u * take(&index, div_ceil(len(p.columns), 4u));
    let top = p.rows.start + ROWS * take(&index, div_ceil(len(p.rows), ROWS));
    let channel = take_from(&index, p.channels);
    let image = take_from(&index, p.images);
    if index != 0u {
        return;
    }

    let start = start_of(0u, channel);
    let columns = min(x + vec4(0u, 1u, 2u, 3u), vec4(p.columns.end - 1u)) + p.shift.x;
    let within = columns / p.stride.x;
    let offsets = (columns - within * p.stride.x) * p.phases.strides.z + within;
    var row = top + p.shift.y;
    var phase = take(&row, p.stride.y);
    for (var y = top; y < min(top + ROWS, p.rows.end); y++) {
        let at = at5(p.phases, image, channel, phase * p.stride.x, row, 0u) + offsets;
        let values = vec4(phases[at.x], phases[at.y], phases[at.z], phases[at.w]);
        finish(locate(image, 0u, channel, vec2(x, y)), next_column(), p.columns.end - x, values + start);
        phase = select(phase + 1u, 0u, phase + 1u == p.stride.y);
        row += u32(phase == 0u);
    }
}
