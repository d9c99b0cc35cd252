{% include "shared/order.wgsl" %}
{% include "roi/bin.wgsl" %}

struct Params {
    groups: Span,
    roi_rows: Span,
    bin_rows: Span,
    bin_columns: Span,
    rois: Window,
    bins: Window,
    packed: Window,
    output: Window,
    argmax: Window,
    channel_count: u32,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
}

@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> bins: array<Bin>;
@group(0) @binding(2) var<storage, read> packed: array<u64>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;
{% if argmax %}
@group(0) @binding(4) var<storage, read_write> argmax: array<u32>;
{% endif %}

const LANES = 8u;
const PAIRS = {{ pairs }}u;

// One workgroup finds the maxima of one ROI in one group of channels, and one invocation those in
// PAIRS pairs of them. All take the same branches.
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let roi = p.roi_rows.start + id.x;
    let group = p.groups.start + id.y;
    // Meaningless for an invalid ROI, but then the bins are empty.
    let image = u32(rois[at2(p.rois, roi, 0u)]);
    let channel = 2u * (group * PAIRS * LANES + lane);

    // A software driver loads a parameter again wherever it is named.
    let plane = at5(p.packed, image, group, 0u, 0u, lane);
    let row_stride = p.packed.strides.z;
    let shift = column_bits(p.map_size.y);
    let channel_count = p.channel_count;
    let output_window = p.output;
{% if argmax %}
    let argmax_window = p.argmax;
{% endif %}
    let row_bins = at2(p.bins, roi, 0u);
    let bin_rows = p.bin_rows;

    for (var j = p.bin_columns.start; j < p.bin_columns.end; j++) {
        let across = bins[row_bins + p.output_size.x + j];
        // A bin's last row is mostly the next one's first, so its maxima are kept.
        var held_row = NO_CELL;
{% for k in range(pairs) %}
        var row_best{{ k }} = vec2(BELOW_ALL);
        var row_cell{{ k }} = vec2(NO_CELL);
{% endfor %}
        for (var i = bin_rows.start; i < bin_rows.end; i++) {
            let down = bins[row_bins + i];
{% for k in range(pairs) %}
            var best{{ k }} = vec2(BELOW_ALL);
            var cell{{ k }} = vec2(NO_CELL);
{% endfor %}
            for (var y = down.start; (y < down.end) & (across.start < across.end); y++) {
                if y != held_row {
                    held_row = y;
{% for k in range(pairs) %}
                    row_best{{ k }} = vec2(BELOW_ALL);
{% endfor %}
                    // A software driver would run a loop that tests first once more.
                    var x = across.start;
                    loop {
                        let at = plane + y * row_stride + x * PAIRS * LANES;
{% for k in range(pairs) %}
                        let pair{{ k }} = packed[at + {{ k }}u * LANES];
                        let values{{ k }} = bitcast<vec2<i32>>(vec2(u32(pair{{ k }}), u32(pair{{ k }} >> 32u)));
                        row_cell{{ k }} = select(row_cell{{ k }}, vec2((y << shift) | x), values{{ k }} > row_best{{ k }});
                        row_best{{ k }} = max(row_best{{ k }}, values{{ k }});
{% endfor %}
                        continuing {
                            x++;
                            break if x >= across.end;
                        }
                    }
                }
{% for k in range(pairs) %}
                cell{{ k }} = select(cell{{ k }}, row_cell{{ k }}, row_best{{ k }} > best{{ k }});
                best{{ k }} = max(best{{ k }}, row_best{{ k }});
{% endfor %}
            }
{% for k in range(pairs) %}{% for half in range(2) %}
            {% set own = "channel + " ~ (16 * k + half) ~ "u" %}
            if {{ own }} < channel_count {
                let best = best{{ k }}[{{ half }}];
                output[at4(output_window, roi, {{ own }}, i, j)] = select(bits_of(best), 0u, best == BELOW_ALL);
    {% if argmax %}
                argmax[at4(argmax_window, roi, {{ own }}, i, j)] = cell{{ k }}[{{ half }}];
    {% endif %}
            }
{% endfor %}{% endfor %}
        }
    }
}
