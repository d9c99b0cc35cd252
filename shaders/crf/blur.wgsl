{% include "crf/shard.wgsl" %}
{% include "crf/row_part.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    vertices: Span,
    shard: Span,
    group: Span,
    ahead: Window,
    behind: Window,
    values: Window,
    others: Window,
    output: Window,
    first: u32,
}

@group(0) @binding(0) var<storage, read> ahead: array<u32>;
@group(0) @binding(1) var<storage, read> behind: array<u32>;
// Both are the values before this step.
@group(0) @binding(2) var<storage, read> values: array<Quad>;
@group(0) @binding(3) var<storage, read> others: array<Quad>;
@group(0) @binding(4) var<storage, read_write> output: array<Quad>;

// One invocation adds half of both neighbours to one vertex, for its part of the quads.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let part = row_part_of(id.x, p.vertices);
    if part.row >= p.vertices.end {
        return;
    }
    let beside = vec2(ahead[at1(p.ahead, part.row)], behind[at1(p.behind, part.row)]);
    // Lanes that differ are slow on a CPU. So a lone neighbour comes first, and a lane with none
    // loads something all the same. A missing neighbour has all bits set.
    let lower = min(beside.x, beside.y);
    let upper = max(beside.x, beside.y);
    let has_lower = holds(p.shard, lower);
    let loaded = clamp(select(part.row, lower, has_lower), p.shard.start, p.shard.end - 1u);
    for (var quad = part.quad; quad < p.group.end; quad += part.spacing) {
        var sum: vec4<f32>;
        if p.first != 0u {
            sum = opened(values[at2(p.values, part.row, quad)]);
        } else {
            sum = opened(output[at2(p.output, part.row, quad)]);
        }
        sum += 0.5 * select(vec4(0.0), opened(others[at2(p.others, loaded, quad)]), has_lower);
        if holds(p.shard, upper) {
            sum += 0.5 * opened(others[at2(p.others, upper, quad)]);
        }
        output[at2(p.output, part.row, quad)] = stored(sum);
    }
}
