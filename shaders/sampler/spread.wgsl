// Sums the sorted patches into the map's gradient. A cell takes the entries of the four anchors
// whose patches cover it. Where those are crowded, each whole run of RUN entries is one term, which
// an earlier launch has summed.

{% include "sampler/layout.wgsl" %}
{% include "sampler/block.wgsl" %}

struct Params {
    sampling: Sampling,
    images: Span,
    groups: Span,
    channels: Span,
    // Runs or cells.
    places: Span,
    block: Block,
    bounds: Window,
    order: Window,
    shares: Window,
    values: Window,
    runs: Window,
{% if into == "cells" %}
    gradient: Window,
    // Whether earlier blocks have written the gradient.
    adds: u32,
{% endif %}
}

{% if into == "runs" %}
// The sorted keys.
@group(0) @binding(0) var<storage, read> bounds: array<u32>;
@group(0) @binding(2) var<storage, read> shares: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> runs: array<vec4<f32>>;
alias Sum = vec4<f32>;
alias Bits = vec4<u32>;
{% elif into == "cells" %}
@group(0) @binding(0) var<storage, read> bounds: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read> shares: array<f32>;
@group(0) @binding(4) var<storage, read> runs: array<f32>;
@group(0) @binding(5) var<storage, read_write> gradient: array<f32>;
alias Sum = f32;
alias Bits = u32;
{% endif %}
@group(0) @binding(1) var<storage, read> order: array<u32>;
// The gradient of the results.
@group(0) @binding(3) var<storage, read> values: array<f32>;

const HELD = {{ held }}u;
const RUN = {{ run }}u;

fn running_sums(counts: vec4<u32>) -> vec4<u32> {
    let pairs = counts + vec4(0u, counts.xyz);
    return pairs + vec4(0u, 0u, pairs.xy);
}

// Where item `number` of four lists lies, and in which. They are cut at the running sums `ends`,
// and each one's items are `shifts` further on.
fn locate(number: u32, ends: vec4<u32>, shifts: vec4<u32>) -> vec2<u32> {
    let is_past = vec3(number) >= ends.xyz;
    let shift = select(select(shifts.x, shifts.y, is_past.x), select(shifts.z, shifts.w, is_past.z), is_past.y);
    return vec2(number + shift, u32(is_past.x) + u32(is_past.y) + u32(is_past.z));
}

// One invocation sums HELD channels of one cell, or of one run for each cell of its patch.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let chunks = div_ceil(len(p.channels), HELD);
{% if kind == "attention" %}
    let channel = p.channels.start + HELD * take(&index, chunks);
    let place = take_from(&index, p.places);
{% else %}
    let place = take_from(&index, p.places);
    let channel = p.channels.start + HELD * take(&index, chunks);
{% endif %}
    let group = take_from(&index, p.groups);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let own_bounds = at3(p.bounds, image, group, 0u);

{% if into == "runs" %}
    let key = bounds[own_bounds + RUN * place];
    if (key != bounds[own_bounds + RUN * place + RUN - 1u]) | (key == first_key(image, group) + p.block.cells) {
        return;
    }
    let count = RUN;
{% else %}
    // At the start of a row, two of these end other rows, and their shares for this cell are 0.
    let reaches = patch_cells(0u);
    let exists = vec4(place) >= reaches;
    let anchors = own_bounds + place - select(vec4(0u), reaches, exists);
{% for corner in "xyzw" %}
    let {{ corner }} = select(vec2(0u), bounds[anchors.{{ corner }}], exists.{{ corner }});
{% endfor %}
    let starts = vec4(x.x, y.x, z.x, w.x);
    let ends = vec4(x.y, y.y, z.y, w.y);
    if (p.adds != 0u) & all(starts == ends) {
        return;
    }
    // The entries that are taken one by one lie before and after the whole runs.
    let first_run = (starts + RUN - 1u) / RUN;
    let run_counts = max(ends / RUN, first_run) - first_run;
    let counts = ends - starts - RUN * run_counts;
    let cuts = running_sums(counts);
    let count = cuts.w;
    let shifts = starts + counts - cuts;
{% endif %}

    // Channels past the end repeat the last one.
    let last = p.channels.end - 1u;
    let value_step = channel_step(p.values);
{% for c in range(held) %}
    let channel{{ c }} = min(channel + {{ c }}u, last);
    var sum{{ c }} = Sum();
{% endfor %}
    let block = p.block;
    let values_window = p.values;
    let sorted = at3(p.order, image, group, 0u);
    let unsorted = at3(p.shares, image, group, 0u);
    let first_entry = map_number(image, group) * block.entries;
    for (var number = 0u; number < count; number++) {
{% if into == "runs" %}
        let entry = order[sorted + RUN * place + number] - first_entry;
        let share = shares[unsorted + entry];
{% else %}
        let found = locate(number, cuts, shifts);
        let skipped = select(vec4(0u), RUN * run_counts, vec4(found.x) >= RUN * first_run);
        let entry = order[sorted + locate(number, cuts, shifts + skipped).x] - first_entry;
        let share = shares[unsorted + 4u * entry + found.y];
{% endif %}
        // Exact, as a block is small, and faster than a division.
        let query = u32((f32(entry) + 0.5) * block.per_patch);
        let tap = (entry - query * block.patches) / PARTS;
        let at = value_at(values_window, Sample(image, group, block.first_query + query, block.first_tap + tap));
        // A NaN must not reach a cell with no weight.
        let has_share = (bitcast<Bits>(share) & Bits(0x7fffffffu ^ values_window.zero)) != Bits();
{% for c in range(held) %}
        sum{{ c }} += share * select(Sum(), Sum(values[at + channel{{ c }} * value_step]), has_share);
{% endfor %}
    }

{% if into == "runs" %}
{% for c in range(held) %}
    runs[at4(p.runs, image, group, place, channel{{ c }})] = sum{{ c }};
{% endfor %}
{% else %}
    let run_cuts = running_sums(run_counts);
    // A software driver would run even a loop of no rounds once.
    if run_cuts.w > 0u { for (var number = 0u; number < run_cuts.w; number++) {
        let found = locate(number, run_cuts, first_run + run_counts - run_cuts);
        let at = at4(p.runs, image, group, found.x, found.y);
{% for c in range(held) %}
        sum{{ c }} += runs[at + 4u * channel{{ c }}];
{% endfor %}
    } }

    let at = cells_at(p.gradient, Sample(image, group, 0u, 0u), vec4(place)).x;
    let step = channel_step(p.gradient);
    if p.adds != 0u {
{% for c in range(held) %}
        sum{{ c }} += gradient[at + channel{{ c }} * step];
{% endfor %}
    }
{% for c in range(held) %}
    gradient[at + channel{{ c }} * step] = sum{{ c }};
{% endfor %}
{% endif %}
}
