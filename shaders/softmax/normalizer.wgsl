{% include "shared/order.wgsl" %}
{% include "shared/runs.wgsl" %}
{% include "axis/exponential.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    input: Window,
    input_rest: Window,
    largest: Window,
    rest: Window,
    total: Window,
    len: u32,
    // 1 if the inputs are the `largest` and the `rest` of shorter runs.
    merges: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> input_rest: array<f32>;
@group(0) @binding(2) var<storage, read_write> largest: array<u32>;
@group(0) @binding(3) var<storage, read_write> rest: array<f32>;
@group(0) @binding(4) var<storage, read_write> total: array<f32>;

// One invocation finds the largest value of one run, and sums exp(value - largest) over the others.
// Beside the largest's own term of 1, small terms would lose their digits.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let place = take_from(&index, p.runs);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let run = run_of(place, p.len);

    var best = BELOW_ALL;
    var winner = run.start;
    for (var i = run.start; i < run.end; i += run.step) {
        let order = order_of(input[at3(p.input, outer, i, inner)]);
        winner = select(winner, i, order > best);
        best = max(best, order);
    }
    let peak = bitcast<f32>(bits_of(best));
    var sum = 0.0;
    for (var i = run.start; i < run.end; i += run.step) {
        var weight = f32(i != winner);
        if p.merges != 0u {
            weight += input_rest[at3(p.input_rest, outer, i, inner)];
        }
        sum += weight * relative_exp(bitcast<f32>(input[at3(p.input, outer, i, inner)]), peak);
    }
    largest[at3(p.largest, outer, place, inner)] = bits_of(best);
    rest[at3(p.rest, outer, place, inner)] = sum;
    total[at3(p.total, outer, place, inner)] = 1.0 + opaque(sum, p.total.zero);
}
