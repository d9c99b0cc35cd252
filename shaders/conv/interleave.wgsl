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
    first: u32,
    last: u32,
    has_bias: u32,
    has_residual: u32,
    activation: u32,
}

@group(0) @binding(0) var<storage, read> phases: array<f32>;

const ROWS = 8u;

// Weaves the phases of a transposed convolution, computed as separate planes, into one image.
// One invocation writes one column of up to ROWS rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = take_from(&index, p.columns);
    let top = p.rows.start + ROWS * take(&index, div_ceil(len(p.rows), ROWS));
    let channel = take_from(&index, p.channels);
    let image = take_from(&index, p.images);
    if index != 0u {
        return;
    }

    var at = vec2(x, top) + p.shift;
    var phase = at % p.stride;
    at /= p.stride;
    for (var y = top; y < min(top + ROWS, p.rows.end); y++) {
        let value = phases[at5(p.phases, image, channel, phase.y * p.stride.x + phase.x, at.y, at.x)];
        finish(locate(image, 0u, vec2(x, y)), 0u, channel, value);
        phase.y = select(phase.y + 1u, 0u, phase.y + 1u == p.stride.y);
        at.y += u32(phase.y == 0u);
    }
}
