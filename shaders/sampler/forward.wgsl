{% include "sampler/patch.wgsl" %}

struct Params {
    sampling: Sampling,
    images: Span,
    groups: Span,
    queries: Span,
    taps: Span,
    channels: Span,
    cells: Span,
    positions: Window,
    weights: Window,
    map: Window,
    values: Window,
    first: u32,
}

@group(0) @binding(0) var<storage, read> positions: array<f32>;
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read> map: array<f32>;
@group(0) @binding(3) var<storage, read_write> values: array<f32>;

const HELD = {{ held }}u;

// One invocation computes HELD channels of one result, from this launch's cells.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let chunks = div_ceil(len(p.channels), HELD);
{% if kind == "attention" %}
    let channel = p.channels.start + HELD * take(&index, chunks);
    let group = take_from(&index, p.groups);
    let query = take_from(&index, p.queries);
    let taps = p.taps;
{% else %}
    let query = take_from(&index, p.queries);
    let tap = take_from(&index, p.taps);
    let channel = p.channels.start + HELD * take(&index, chunks);
    let group = take_from(&index, p.groups);
    let taps = Span(tap, tap + 1u);
{% endif %}
    if index >= len(p.images) {
        return;
    }
    let first = Sample(p.images.start + index, group, query, taps.start);
    // Channels past the end repeat the last one.
    let last = p.channels.end - 1u;
    let step = channel_step(p.map);
{% for c in range(held) %}
    let offset{{ c }} = min(channel + {{ c }}u, last) * step;
    var sum{{ c }} = 0.0;
{% endfor %}

    let count = select(len(taps) * PARTS, 0u, len(p.cells) == 0u);
    var number = 0u;
    // A software driver would run a loop that tests first once more.
    if count > 0u { loop {
        let own = Sample(first.image, group, query, taps.start + number / PARTS);
        let square = patch_of(own, number % PARTS);
        let cells = patch_cells(anchor_of(square));
        let held = clamp(cells, vec4(p.cells.start), vec4(p.cells.end - 1u));
        let bare = outer(square.down.weights, square.across.weights);
        // A cell with no weight must not pass on a NaN.
        let counts = (bare != vec4(0.0)) & (held == cells);
        let shares = select(vec4(0.0), bare * weight_of(own), counts);
        let at = cells_at(p.map, own, held);
{% for c in range(held) %}
        let read{{ c }} = vec4({% for corner in "xyzw" %}map[at.{{ corner }} + offset{{ c }}], {% endfor %});
        sum{{ c }} += dot(shares, select(vec4(0.0), read{{ c }}, counts));
{% endfor %}
        continuing {
            number++;
            break if number >= count;
        }
    } }

    let to = value_at(p.values, first);
    let value_step = channel_step(p.values);
    if p.first == 0u {
{% for c in range(held) %}
        sum{{ c }} += values[to + min(channel + {{ c }}u, last) * value_step];
{% endfor %}
    }
{% for c in range(held) %}
    values[to + min(channel + {{ c }}u, last) * value_step] = sum{{ c }};
{% endfor %}
}
