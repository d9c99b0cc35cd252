struct Params {
    pixels: Span,
    probabilities: Window,
    gradient: Window,
    total: Window,
    labels: u32,
}

@group(0) @binding(0) var<storage, read> probabilities: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> gradient: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> total: array<vec4<f32>>;

// One invocation turns the gradient of one pixel's probabilities into that of its logits, and
// adds it to the total.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = p.pixels.start + id.x;
    if pixel >= p.pixels.end {
        return;
    }
    let quads = div_ceil(p.labels, 4u);
    var mean = 0.0;
    for (var quad = 0u; quad < quads; quad++) {
        let own = probabilities[at2(p.probabilities, pixel, quad)];
        mean += dot(own, gradient[at2(p.gradient, pixel, quad)]);
    }
    for (var quad = 0u; quad < quads; quad++) {
        let own = probabilities[at2(p.probabilities, pixel, quad)];
        let result = own * (gradient[at2(p.gradient, pixel, quad)] - mean);
        gradient[at2(p.gradient, pixel, quad)] = result;
        total[at2(p.total, pixel, quad)] += result;
    }
}
