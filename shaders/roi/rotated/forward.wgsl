{% include "roi/bin.wgsl" %}
{% include "roi/outputs.wgsl" %}
{% include "roi/rotated/lattice.wgsl" %}

struct Params {
    channels: Span,
    roi_rows: Span,
    bin_rows: Span,
    bin_columns: Span,
    images: Span,
    rows: Span,
    columns: Span,
    rois: Window,
    bins: Window,
    lattices: Window,
    input: Window,
    output: Window,
    // Height, then width.
    map_size: vec2<u32>,
    slack: f32,
    cached_groups: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> bins: array<Bin>;
@group(0) @binding(2) var<storage, read> lattices: array<Lattice>;
@group(0) @binding(3) var<storage, read> input: array<f32>;
@group(0) @binding(4) var<storage, read_write> output: array<f32>;

const CHANNELS = {{ channels }}u;

// One invocation computes one bin of CHANNELS channels, over this launch's part of the map.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let own = output_of(id.x);
    let roi = own.x;
    let channel = own.y;
    let bin_row = own.z;
    let bin_column = own.w;
    if channel >= p.channels.end {
        return;
    }
    // Meaningless for an invalid ROI, but then the hull is empty.
    let image = u32(rois[at2(p.rois, roi, 0u)]);
    let touched = p.images.start <= image && image < p.images.end
        && overlaps(bins[at2(p.bins, roi, 0u)], p.rows.start, p.rows.end)
        && overlaps(bins[at2(p.bins, roi, 1u)], p.columns.start, p.columns.end);
    if !touched && p.first == 0u {
        return;
    }
    let lattice = lattices[at1(p.lattices, roi)];
    let corner = vec2(p.columns.start, p.rows.start);
    let part = vec2(len(p.columns), len(p.rows));
    let offset = vec2<f32>(corner) + 0.5 * (vec2<f32>(part) - 1.0) - rough_place(lattice.origin);
    let reach = 0.5 * (vec2<f32>(part) + 1.0) + p.slack;
    let down = samples_near(lattice.down, Span(bin_row, bin_row + 1u), offset, reach);
    let across = samples_near(lattice.across, Span(bin_column, bin_column + 1u), offset, reach);

    // Channels past the end read the last one again, and are not stored.
{% for c in range(channels) %}
    let plane{{ c }} = at5(p.input, image, min(channel + {{ c }}u, p.channels.end - 1u), 0u, 0u, 0u);
    var sum{{ c }} = 0.0;
{% endfor %}
    var row_start = place_of(lattice, down.start, across.start);
    for (var row = down.start; (row < down.end) & touched; row++) {
{% for c in range(channels) %}
        var row_sum{{ c }} = 0.0;
{% endfor %}
        var place = row_start;
        for (var column = across.start; column < across.end; column++) {
            let sample = footprint(place, p.map_size.yx);
            let low = select(vec2(0.0), sample.low_weight, sample.low - corner < part);
            let high = select(vec2(0.0), sample.high_weight, sample.low + 1u - corner < part);
            let weights = vec4(low.x, high.x, low.x, high.x) * vec4(low.yy, high.yy) * lattice.sample_weight;
            // A cell with no weight must not pass on a NaN.
{% for tap in range(4) %}
            if weights[{{ tap }}] > 0.0 {
                let cell = (sample.low.y + {{ tap // 2 }}u) * p.input.strides.w + sample.low.x + {{ tap % 2 }}u;
{% for c in range(channels) %}
                row_sum{{ c }} += weights[{{ tap }}] * input[plane{{ c }} + cell];
{% endfor %}
            }
{% endfor %}
            place = moved(place, lattice.across.step);
        }
{% for c in range(channels) %}
        sum{{ c }} += row_sum{{ c }};
{% endfor %}
        row_start = moved(row_start, lattice.down.step);
    }

    if p.first == 0u {
{% for c in range(channels) %}
        sum{{ c }} += output[at4(p.output, roi, min(channel + {{ c }}u, p.channels.end - 1u), bin_row, bin_column)];
{% endfor %}
    }
{% for c in range(channels) %}
    if channel + {{ c }}u < p.channels.end {
        output[at4(p.output, roi, channel + {{ c }}u, bin_row, bin_column)] = sum{{ c }};
    }
{% endfor %}
}
