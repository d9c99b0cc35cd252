// A vertex's entries are consecutive, and it may have one for every pixel. So they are summed as
// a tree: a term of level 0 is an entry, and a term of the next level is the sum of an aligned run
// of RUN terms. From each level, a vertex takes the terms that are all its own and in no such run.

{% include "crf/shard.wgsl" %}
{% include "crf/row_part.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    rows: Span,
    terms: Span,
    shard: Span,
    group: Span,
    bounds: Window,
    entry_pixels: Window,
    entry_weights: Window,
    totals: Window,
    source: Window,
    output: Window,
    level: u32,
    // Whether rows are vertices, and not runs.
    into_vertices: u32,
    normalises: u32,
    first: u32,
}

// Where each vertex's entries start, or whether each run of entries is unbroken.
@group(0) @binding(0) var<storage, read> bounds: array<u32>;
@group(0) @binding(1) var<storage, read> entry_pixels: array<u32>;
@group(0) @binding(2) var<storage, read> entry_weights: array<f32>;
@group(0) @binding(3) var<storage, read> totals: array<f32>;
@group(0) @binding(4) var<storage, read> source: array<Quad>;
@group(0) @binding(5) var<storage, read_write> output: array<Quad>;

const RUN = {{ run }}u;

// A row's terms are x..y and z..w.
fn terms_of(row: u32) -> vec4<u32> {
    if p.into_vertices == 0u {
        var count = RUN;
{% if from_pixels %}
        // No vertex will take a run that is broken.
        count *= bounds[at1(p.bounds, row)];
{% endif %}
        return row * RUN + vec4(0u, count, count, count);
    }
    let shift = p.level * firstTrailingBit(RUN);
    let start = (bounds[at1(p.bounds, row)] + (1u << shift) - 1u) >> shift;
    let end = max(start, bounds[at1(p.bounds, row + 1u)] >> shift);
    let head_end = min(div_ceil(start, RUN) * RUN, end);
    return vec4(start, head_end, max(end / RUN * RUN, head_end), end);
}

// One invocation sums one row's terms of one level, for its part of the quads.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let part = row_part_of(id.x, p.rows);
    if part.row >= p.rows.end {
        return;
    }
    let terms = clamp(terms_of(part.row), vec4(p.terms.start), vec4(p.terms.end));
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
        let row = entry_pixels[at1(p.entry_pixels, term)];
        if !holds(p.shard, row) {
            continue;
        }
        var weight = entry_weights[at1(p.entry_weights, term)];
        if p.normalises != 0u {
            weight /= totals[at1(p.totals, row)];
        }
{% else %}
        let row = term;
        let weight = 1.0;
{% endif %}
{% for i in range(held) %}
        if quad{{ i }} < p.group.end {
            sum{{ i }} += weight * opened(source[at2(p.source, row, quad{{ i }})]);
        }
{% endfor %}
    }
{% for i in range(held) %}
    if quad{{ i }} < p.group.end {
        let place = at2(p.output, part.row, quad{{ i }});
        if adds {
            sum{{ i }} += opened(output[place]);
        }
        output[place] = stored(sum{{ i }});
    }
{% endfor %}
}
