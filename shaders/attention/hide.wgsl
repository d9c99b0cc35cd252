{% include "attention/mask.wgsl" %}

struct Params {
    outer: Span,
    inner: Span,
    rows: Span,
    keys: Span,
{% for name in ["scores", "mask", "output"] %}
    {{ name }}: Window,
    {{ name }}_stack: Stack,
{% endfor %}
    masking: Masking,
    // The query that row 0 of the block is.
    first_row: u32,
}

@group(0) @binding(1) var<storage, read> scores: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

const WORKGROUP_SIZE = 64u;

// Masks a block of scores. One invocation takes four keys of a row, which are a workgroup apart.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let batch = vec2(p.outer.start + workgroup.z / len(p.inner), p.inner.start + workgroup.z % len(p.inner));
    let row = p.rows.start + workgroup.y;
    let keys = p.keys.start + lane + (4u * workgroup.x + vec4(0u, 1u, 2u, 3u)) * WORKGROUP_SIZE;
    if keys.x >= p.keys.end {
        return;
    }
    // The first stands in for keys past the end.
    let own = select(vec4(keys.x), keys, keys < vec4(p.keys.end));
    let at = four_at(matrix_of(p.scores, p.scores_stack, batch), row, own);
    var results = words(vec4(scores[at.x], scores[at.y], scores[at.z], scores[at.w]));
    let entries = matrix_of(p.mask, p.mask_stack, batch);
    if entries.present {
        let i = four_at(entries, row, own);
        results = masked(floats(results), Words(mask[i.x], mask[i.y], mask[i.z], mask[i.w]));
    }
    results = select(HIDDEN, results, own < visible_end(vec4(p.first_row + row), p.keys.end));
    let to = four_at(matrix_of(p.output, p.output_stack, batch), row, own);
{% for i in range(4) %}
    output[to[{{ i }}]] = results[{{ i }}];
{% endfor %}
}
