{% include "shared/order.wgsl" %}
{% include "roi/bin.wgsl" %}
{% include "roi/outputs.wgsl" %}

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
    input: Window,
    output: Window,
    argmax: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
    cached_groups: u32,
    by_position: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> bins: array<Bin>;
{% if method == "max" %}
// Maxima are found among the bits, so that no compiler may assume away a NaN or an infinity.
@group(0) @binding(2) var<storage, read> input: array<u32>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;
{% else %}
@group(0) @binding(2) var<storage, read> input: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
{% endif %}
{% if argmax %}
@group(0) @binding(4) var<storage, read_write> argmax: array<u32>;
{% endif %}

const WORKGROUP_SIZE = 64u;
const CHANNELS = {{ channels }}u;

{% if method == "max" %}
// Joins this launch's maximum, if it found one, with that of the launches before it.
fn store(at: vec4<u32>, best: i32, cell: u32, empty: bool) {
    let index = at4(p.output, at.x, at.y, at.z, at.w);
    let cell_index = at4(p.argmax, at.x, at.y, at.z, at.w);
    if p.first == 0u {
        let earlier = order_of(output[index]);
        if best < earlier {% if argmax %}|| (best == earlier && cell > argmax[cell_index]) {% endif %}{
            return;
        }
    }
    output[index] = select(bits_of(max(best, -i32(INFINITY_BITS))), 0u, empty);
{% if argmax %}
    argmax[cell_index] = cell;
{% endif %}
}
{% else %}
fn store(at: vec4<u32>, sum: f32) {
    let index = at4(p.output, at.x, at.y, at.z, at.w);
    if p.first != 0u {
        output[index] = sum;
    } else {
        output[index] += sum;
    }
}
{% endif %}

// One invocation computes one bin of CHANNELS channels, over this launch's part of the map.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let own = output_of(id.x);
    let roi = own.x;
    let channel = own.y;
    let bin_row = own.z;
    let bin_column = own.w;
    if channel >= p.channels.end {
        return;
    }
    let down = bins[at2(p.bins, roi, bin_row)];
    let across = bins[at2(p.bins, roi, p.output_size.x + bin_column)];
    // Meaningless for an invalid ROI, but then the bins are empty.
    let image = u32(rois[at2(p.rois, roi, 0u)]);
    let touched = p.images.start <= image && image < p.images.end
        && overlaps(down, p.rows.start, p.rows.end)
        && overlaps(across, p.columns.start, p.columns.end);
    if !touched && p.first == 0u {
        return;
    }
    let top = max(down.start, p.rows.start);
    let bottom = select(0u, min(down.end, p.rows.end), touched);
    let left = max(across.start, p.columns.start);
    let right = min(across.end, p.columns.end);

    let plane = p.by_position * (bin_row * p.output_size.y + bin_column);
    // Channels past the end read the last one again, and are not stored.
{% for c in range(channels) %}
    let plane{{ c }} = at5(p.input, image, min(channel + {{ c }}u, p.channels.end - 1u), plane, 0u, 0u);
{% endfor %}

{% if method == "max" %}
{% for c in range(channels) %}
    var best{{ c }} = BELOW_ALL;
    var cell{{ c }} = NO_CELL;
{% endfor %}
    for (var y = top; y < bottom; y++) {
        for (var x = left; x < right; x++) {
            let offset = y * p.input.strides.w + x;
            let cell = (y << column_bits(p.map_size.y)) | x;
{% for c in range(channels) %}
            let value{{ c }} = order_of(input[plane{{ c }} + offset]);
            cell{{ c }} = select(cell{{ c }}, cell, value{{ c }} > best{{ c }});
            best{{ c }} = max(best{{ c }}, value{{ c }});
{% endfor %}
        }
    }
    let empty = down.start >= down.end || across.start >= across.end;
{% else %}
{% for c in range(channels) %}
    var sum{{ c }} = 0.0;
{% endfor %}
    for (var y = top; y < bottom;) {
        let row = tap(down, y, p.map_size.x);
{% for c in range(channels) %}
        var row_sum{{ c }} = 0.0;
{% endfor %}
        for (var x = left; x < right && row.weight > 0.0;) {
            let column = tap(across, x, p.map_size.y);
            // A cell with no weight must not pass on a NaN.
            if column.weight > 0.0 {
                let offset = y * p.input.strides.w + x;
{% for c in range(channels) %}
                row_sum{{ c }} += column.weight * input[plane{{ c }} + offset];
{% endfor %}
            }
            x = column.next;
        }
{% for c in range(channels) %}
        sum{{ c }} += row.weight * row_sum{{ c }};
{% endfor %}
        y = row.next;
    }
{% endif %}

{% for c in range(channels) %}
    if channel + {{ c }}u < p.channels.end {
        let at = vec4(roi, channel + {{ c }}u, bin_row, bin_column);
        store(at, {% if method == "max" %}best{{ c }}, cell{{ c }}, empty{% else %}sum{{ c }}{% endif %});
    }
{% endfor %}
}
