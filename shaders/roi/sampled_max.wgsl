{% include "shared/order.wgsl" %}
{% include "shared/wide.wgsl" %}
{% include "roi/bin.wgsl" %}

struct Params {
    channels: Span,
    roi_rows: Span,
    bin_rows: Span,
    bin_columns: Span,
    images: Span,
    rows: Span,
    columns: Span,
    sample_rows: Span,
    sample_columns: Span,
    rois: Window,
    bins: Window,
    input: Window,
    output: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
    first: u32,
{% if keeps_maxima %}
    channel_count: u32,
    no_element: u32,
    elements: Window,
    weights: Window,
{% endif %}
}

@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> bins: array<Bin>;
@group(0) @binding(2) var<storage, read> input: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;
{% if keeps_maxima %}
@group(0) @binding(4) var<storage, read_write> elements: array<u32>;
@group(0) @binding(5) var<storage, read_write> weights: array<f32>;
{% endif %}

// The cells on either side of a sample along one axis, and their weights.
struct Pair {
    cells: vec2<u32>,
    weights: vec2<f32>,
}

fn pair_of(bin: Bin, number: u32, size: u32) -> Pair {
    let place = wide_add(bin.lowest, wide_product(number, bin.spacing.x));
    let cell = i32(place.y + number * bin.spacing.y);
    let low = u32(clamp(cell, 0, i32(size - 1u)));
    let fraction = select(0.0, f32(place.x) * FRACTION, (cell >= 0) & (low + 1u < size));
    return Pair(vec2(low, min(low + 1u, size - 1u)), vec2(1.0 - fraction, fraction));
}

// Whether the bin has no samples, or some outside the map. Either gives a term of 0.
fn is_partial(bin: Bin) -> bool {
    return (f32(bin.count) + 0.5) * bin.sample_weight < 1.0;
}

// One invocation computes one bin of one channel, over this launch's samples and cells.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let bin_column = take_from(&index, p.bin_columns);
    let bin_row = take_from(&index, p.bin_rows);
    let channel = take_from(&index, p.channels);
    let roi = p.roi_rows.start + index;
    if roi >= p.roi_rows.end {
        return;
    }
    let down = bins[at2(p.bins, roi, bin_row)];
    let across = bins[at2(p.bins, roi, p.output_size.x + bin_column)];
    let image = u32(rois[at2(p.rois, roi, 0u)]);
    let at = at4(p.output, roi, channel, bin_row, bin_column);
    var best = select(-i32(INFINITY_BITS), 0, is_partial(down) | is_partial(across));
    if p.first == 0u {
        best = order_of(output[at]);
    }
{% if keeps_maxima %}
    let element_at = at4(p.elements, roi, channel, bin_row, bin_column);
    let weight_at = at4(p.weights, roi, channel, bin_row, bin_column);
    let plane = image * p.channel_count + channel;
    var best_element = p.no_element;
    var best_weight = 0.0;
    if p.first == 0u {
        best_element = elements[element_at];
        best_weight = weights[weight_at];
    }
{% endif %}
    let bottom = select(0u, min(down.count, p.sample_rows.end), image - p.images.start < len(p.images));
    for (var i = p.sample_rows.start; i < bottom; i++) {
        let y = pair_of(down, i, p.map_size.x);
        for (var j = p.sample_columns.start; j < min(across.count, p.sample_columns.end); j++) {
            let x = pair_of(across, j, p.map_size.y);
{% for a in "xy" %}{% for b in "xy" %}
            if (y.cells.{{ a }} - p.rows.start < len(p.rows)) & (x.cells.{{ b }} - p.columns.start < len(p.columns)) {
                let weight = y.weights.{{ a }} * x.weights.{{ b }};
                let term = weight * input[at4(p.input, image, channel, y.cells.{{ a }}, x.cells.{{ b }})];
                let order = select(0, order_of(bitcast<u32>(term)), weight > 0.0);
{% if keeps_maxima %}
                // Ties go by element and then by weight, so that the cuts of the work do not matter.
                let cell = (plane * p.map_size.x + y.cells.{{ a }}) * p.map_size.y + x.cells.{{ b }};
                let element = select(p.no_element, cell, weight > 0.0);
                let is_first = (element < best_element) | ((element == best_element) & (weight > best_weight));
                if (order > best) | ((order == best) & is_first) {
                    best_element = element;
                    best_weight = weight;
                }
{% endif %}
                best = max(best, order);
            }
{% endfor %}{% endfor %}
        }
    }
    output[at] = bits_of(best);
{% if keeps_maxima %}
    elements[element_at] = best_element;
    weights[weight_at] = best_weight;
{% endif %}
}
