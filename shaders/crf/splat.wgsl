{% include "crf/terms.wgsl" %}
{% include "crf/shard.wgsl" %}
{% include "crf/row_part.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    rows: Span,
    terms: Span,
    shard: Span,
    group: Span,
    bounds: Window,
    schedule: Window,
    entries: Window,
    totals: Window,
    source: Window,
    output: Window,
    level: u32,
    // Whether rows are vertices, and not runs.
    into_vertices: u32,
    normalises: u32,
    first: u32,
}

// The order in which to take the rows of level 0.
@group(0) @binding(1) var<storage, read> schedule: array<u32>;
// Each is a pixel and its weight.
@group(0) @binding(2) var<storage, read> entries: array<Pair>;
@group(0) @binding(3) var<storage, read> totals: array<f32>;
@group(0) @binding(4) var<storage, read> source: array<Quad>;
@group(0) @binding(5) var<storage, read_write> output: array<Quad>;

// One invocation sums one row's terms of one level, for its part of the quads.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let part = row_part_of(id.x, p.rows);
    if part.row >= p.rows.end {
        return;
    }
    let own = {{ "schedule[at1(p.schedule, part.row)]" if from_pixels else "part.row" }};
    let terms = clamp(terms_of(own, p.level), vec4(p.terms.start), vec4(p.terms.end));
    let head = terms.y - terms.x;
    let count = min(head + terms.w - terms.z, 2u * RUN);
    let adds = (p.first == 0u) | ((p.into_vertices != 0u) & (p.level > 0u));
    if adds & (count == 0u) {
        return;
    }

{% for i in range(held) %}
    let quad{{ i }} = part.quad + {{ i }}u * part.spacing;
    var sum{{ i }} = vec4(0.0);
{% endfor %}
    for (var n = 0u; n < count; n++) {
        let term = n + select(terms.z - head, terms.x, n < head);
{% if from_pixels %}
        let entry = halves(entries[at1(p.entries, term)]);
        let row = entry.x;
        if !holds(p.shard, row) {
            continue;
        }
        var weight = bitcast<f32>(entry.y);
        if p.normalises != 0u {
            weight /= totals[at1(p.totals, row)];
        }
{% else %}
        let row = term;
        let weight = 1.0;
{% endif %}
        // Both ends of the row come first, so that their cache misses overlap.
{% for turn in range(held) %}
{% set i = (turn + held - 1) % held %}
        if quad{{ i }} < p.group.end {
            sum{{ i }} += weight * opened(source[at2(p.source, row, quad{{ i }})]);
        }
{% endfor %}
    }
{% for i in range(held) %}
    if quad{{ i }} < p.group.end {
        let place = at2(p.output, own, quad{{ i }});
        if adds {
            sum{{ i }} += opened(output[place]);
        }
        output[place] = stored(sum{{ i }});
    }
{% endfor %}
}
