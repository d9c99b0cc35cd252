{% include "shared/order.wgsl" %}

struct Params {
    outer: Span,
    places: Span,
    inner: Span,
    taps: Span,
    input: Window,
    windows: Window,
    output: Window,
    earlier: Window,
    winners: Window,
    dilation: u32,
    is_float: u32,
    has_earlier: u32,
    // What a winner's number gains for each step of `outer`, and for each cell of this axis.
    number_steps: vec2<u32>,
    first: u32,
    last: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
// The first cell of each window, how many it has, and what their average divides by.
@group(0) @binding(1) var<storage, read> windows: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;
// The winners of the axes that were pooled before this one, and those of this one too.
@group(0) @binding(3) var<storage, read> earlier: array<u32>;
@group(0) @binding(4) var<storage, read_write> winners: array<u32>;

// Sums are made in runs of this many terms, which keeps a large window accurate.
const RUN = 128u;

fn rank_of(bits: u32) -> i32 {
    return select(bitcast<i32>(bits), order_of(bits), p.is_float != 0u);
}

// One invocation computes one output, over this launch's part of its window.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let place = take_from(&index, p.places);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let window = windows[at1(p.windows, place)];
    let at = at3(p.output, outer, place, inner);
    var result = 0u;
    if p.first == 0u {
        result = output[at];
    }
    var run = 0.0;
    for (var tap = p.taps.start; tap < min(p.taps.end, window.y); tap++) {
        let cell = window.x + tap * p.dilation;
        let value = input[at3(p.input, outer, cell, inner)];
{% if average %}
        run += bitcast<f32>(value);
        if tap % RUN == RUN - 1u {
            result = bitcast<u32>(bitcast<f32>(result) + run);
            run = 0.0;
        }
{% else %}
        if (tap == 0u) | (rank_of(value) > rank_of(result)) {
            result = value;
{% if winners %}
            var number = outer * p.number_steps.x + cell * p.number_steps.y;
            if p.has_earlier != 0u {
                number += earlier[at3(p.earlier, outer, cell, inner)];
            }
            winners[at3(p.winners, outer, place, inner)] = number;
{% endif %}
        }
{% endif %}
    }
{% if average %}
    let count = select(1.0, f32(window.z), p.last != 0u);
    result = bitcast<u32>(rounded_quotient(bitcast<f32>(result) + run, count, p.output.zero));
{% endif %}
    output[at] = result;
}
