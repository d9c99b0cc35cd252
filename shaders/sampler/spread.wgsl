// Sums the sorted patches into the map's gradient. A crowded anchor takes each whole run of RUN
// entries as one term, which an earlier launch has summed.

{% include "sampler/layout.wgsl" %}
{% include "sampler/block.wgsl" %}

struct Params {
    sampling: Sampling,
    images: Span,
    groups: Span,
    channels: Span,
    rows: Span,
    columns: Span,
    block: Block,
    bounds: Window,
    order: Window,
    shares: Window,
    values: Window,
    runs: Window,
{% if into == "cells" %}
    gradient: Window,
{% endif %}
    // Of the anchors' rows and columns, so that no two patches of a launch meet.
    parity: vec2<u32>,
}

{% if into == "runs" %}
// The sorted keys.
@group(0) @binding(0) var<storage, read> bounds: array<u32>;
@group(0) @binding(4) var<storage, read_write> runs: array<vec4<f32>>;
{% elif into == "cells" %}
@group(0) @binding(0) var<storage, read> bounds: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read> runs: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> gradient: array<f32>;
{% endif %}
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> shares: array<vec4<f32>>;
// The gradient of the results.
@group(0) @binding(3) var<storage, read> values: array<f32>;

const HELD = {{ held }}u;
const RUN = {{ run }}u;

// One invocation sums HELD channels of one run, which is its column, or of one anchor.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let chunks = div_ceil(len(p.channels), HELD);
{% if kind == "attention" %}
    let channel = p.channels.start + HELD * take(&index, chunks);
{% endif %}
    let column = take_from(&index, p.columns);
    let row = take_from(&index, p.rows);
{% if kind != "attention" %}
    let channel = p.channels.start + HELD * take(&index, chunks);
{% endif %}
    let group = take_from(&index, p.groups);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;

    // The entries that are taken one by one lie before and after `whole`.
{% if into == "runs" %}
    let entries = RUN * vec2(column, column + 1u);
    let key = bounds[at3(p.bounds, image, group, entries.x)];
    if (key != bounds[at3(p.bounds, image, group, entries.y - 1u)]) | (key == first_key(image, group) + p.block.cells) {
        return;
    }
    let whole = entries.yy;
{% else %}
    let corner = 2u * vec2(row, column) + p.parity;
    let anchor = corner.x * p.sampling.map_size.y + corner.y;
    let entries = bounds[at3(p.bounds, image, group, anchor)];
    if entries.x == entries.y {
        return;
    }
    let first_whole = min(div_ceil(entries.x, RUN) * RUN, entries.y);
    let whole = vec2(first_whole, max(entries.y / RUN * RUN, first_whole));
{% endif %}

    // Channels past the end repeat the last one.
    let last = p.channels.end - 1u;
    let value_step = channel_step(p.values);
{% for c in range(held) %}
    let channel{{ c }} = min(channel + {{ c }}u, last);
    var sum{{ c }} = vec4(0.0);
{% endfor %}
    let block = p.block;
    let values_window = p.values;
    let sorted = at3(p.order, image, group, 0u);
    let unsorted = at3(p.shares, image, group, 0u);
    let first_entry = map_number(image, group) * block.entries;
    let before = whole.x - entries.x;
    let count = before + entries.y - whole.y;
    var number = 0u;
    // A software driver would run a loop that tests first once more.
    if count > 0u { loop {
        let entry = order[sorted + number + select(whole.y - before, entries.x, number < before)] - first_entry;
        let own = shares[unsorted + entry];
        // Exact, as a block is small, and faster than a division.
        let query = u32((f32(entry) + 0.5) * block.per_patch);
        let tap = (entry - query * block.patches) / PARTS;
        let at = value_at(values_window, Sample(image, group, block.first_query + query, block.first_tap + tap));
        // A NaN must not reach a cell with no weight.
        let counts = (bitcast<vec4<u32>>(own) & vec4(0x7fffffffu ^ values_window.zero)) != vec4(0u);
{% for c in range(held) %}
        sum{{ c }} += own * select(vec4(0.0), vec4(values[at + channel{{ c }} * value_step]), counts);
{% endfor %}
        continuing {
            number++;
            break if number >= count;
        }
    } }

{% if into == "runs" %}
{% for c in range(held) %}
    runs[at4(p.runs, image, group, column, channel{{ c }})] = sum{{ c }};
{% endfor %}
{% else %}
    var run = whole.x / RUN;
    if whole.x < whole.y { loop {
        let at = at4(p.runs, image, group, run, 0u);
{% for c in range(held) %}
        sum{{ c }} += runs[at + channel{{ c }}];
{% endfor %}
        continuing {
            run++;
            break if run >= whole.y / RUN;
        }
    } }

    let at = cells_at(p.gradient, Sample(image, group, 0u, 0u), patch_cells(anchor));
    let step = channel_step(p.gradient);
    let has_next = corner + 1u < p.sampling.map_size;
{% for cell, is_on_map in [["x", "true"], ["y", "has_next.y"], ["z", "has_next.x"], ["w", "all(has_next)"]] %}
    if {{ is_on_map }} {
    {% for c in range(held) %}
        let total{{ c }} = gradient[at.{{ cell }} + channel{{ c }} * step] + sum{{ c }}.{{ cell }};
    {% endfor %}
    {% for c in range(held) %}
        gradient[at.{{ cell }} + channel{{ c }} * step] = total{{ c }};
    {% endfor %}
    }
{% endfor %}
{% endif %}
}
