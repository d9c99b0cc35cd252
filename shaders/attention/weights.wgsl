{% include "attention/empty_rows.wgsl" %}
{% include "axis/exponential.wgsl" %}

struct Params {
    rows: Span,
    keys: Span,
    scores: Window,
    largest: Window,
    total: Window,
    empty_rows: u32,
}

@group(0) @binding(0) var<storage, read> largest: array<f32>;
@group(0) @binding(1) var<storage, read> total: array<f32>;
@group(0) @binding(2) var<storage, read_write> scores: array<u32>;

const WORKGROUP_SIZE = 64u;
const PER_INVOCATION = 8u;

// Turns a block of scores into their softmax, in place.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let row = p.rows.start + workgroup.y;
    let peak = largest[at1(p.largest, row)];
    let sum = total[at1(p.total, row)];
    let is_empty = bitcast<u32>(peak) == 0xff800000u;
    let undefined = select(0x7fc00000u, 0u, are_zeroed(vec4(is_empty), vec4(!is_empty)).x);
    let first = p.keys.start + workgroup.x * PER_INVOCATION * WORKGROUP_SIZE;
    let end = min(first + PER_INVOCATION * WORKGROUP_SIZE, p.keys.end);
    for (var key = first + lane; key < end; key += WORKGROUP_SIZE) {
        let at = at2(p.scores, row, key);
        let weight = softmax_of(bitcast<f32>(scores[at]), peak, sum);
        scores[at] = select(undefined, bitcast<u32>(weight), is_finite(peak));
    }
}
