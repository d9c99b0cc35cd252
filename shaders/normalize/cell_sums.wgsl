{% include "shared/runs.wgsl" %}
{% include "normalize/standardize.wgsl" %}

struct Params {
    runs: Span,
    cells: Span,
    input: Window,
    gradient: Window,
    moments: Window,
    sums: Window,
    len: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read> moments: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> sums: array<vec2<f32>>;

// One invocation sums the gradients of one cell's bias and weight over one run of a layer norm's rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let cell = take_from(&index, p.cells);
    if index >= len(p.runs) {
        return;
    }
    let place = p.runs.start + index;
    let run = run_of(place, p.len);

    var sum = vec2(0.0);
    for (var row = run.start; row < run.end; row += run.step) {
        let own = moments[at1(p.moments, row)];
        let slope = gradient[at2(p.gradient, row, cell)];
        let standard = centred(input[at2(p.input, row, cell)], own) * inverse_deviation(own);
        sum += vec2(slope, slope * standard);
    }
    sums[at2(p.sums, place, cell)] = sum;
}
