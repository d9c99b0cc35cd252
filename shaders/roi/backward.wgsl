{% include "roi/bin.wgsl" %}
{% include "roi/tile.wgsl" %}

const ROWS = {{ rows }}u;
// So many lanes walk the same bins. Each loads or computes a part of what all of them need.
const SHARERS = {{ subgroup_size }}u;

// The value `i` of those that the lanes hold in `name0`, `name1` and so on.
{% macro held(name, i) -%}
    {% if subgroup_size == 1 -%}
        {{ name }}{{ i }}
    {%- else -%}
        subgroupBroadcast({{ name }}{{ i // subgroup_size }}, {{ i % subgroup_size }}u)
    {%- endif %}
{%- endmacro %}

// Lanes that share their bins test at a loop's end. Others test at its start, since SwiftShader
// loses what a lane has summed if it leaves at the end before its neighbours do.
{% macro leave_at_start(is_done) -%}
    {% if subgroup_size == 1 %}if {{ is_done }} { break; }{% endif %}
{%- endmacro %}
{% macro leave_at_end(is_done) -%}
    {% if subgroup_size > 1 %}break if {{ is_done }};{% endif %}
{%- endmacro %}

// The range of the bins from `at` on that touch `cells`.
fn bins_near(at: u32, among: Span, cells: Span, sharer: u32) -> Span {
    var near = vec2(among.end, 0u);
    var first = among.start;
    loop {
        {{ leave_at_start("first >= among.end") }}
        let index = min(first + sharer, among.end - 1u);
        near = select(near, vec2(min(near.x, index), index + 1u), overlaps(bins[at + index], cells.start, cells.end));
        continuing {
            first += SHARERS;
            {{ leave_at_end("first >= among.end") }}
        }
    }
{% if subgroup_size == 1 %}
    return Span(near.x, near.y);
{% else %}
    return Span(subgroupMin(near.x), subgroupMax(near.y));
{% endif %}
}

// Those of this launch's bins that a plane may get a gradient from.
fn bins_of(among: Span, own: u32) -> Span {
    let ends = select(vec2(among.start, among.end), vec2(own, own + 1u), p.by_position != 0u);
    return Span(ends.x, ends.y);
}

// One workgroup adds to one tile of CHANNELS channels, and one invocation to ROWS cells of a column.
// It walks the bins that touch those, so neighbouring invocations read the same bin or the next. In a
// narrow workgroup all walk the bins of the whole tile. The loops are short, and there test at their ends:
// a software driver runs the rest of a round that no lane enters.
@compute @workgroup_size(TILE, TILE / ROWS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_id) lane: vec3<u32>,
{% if subgroup_size > 1 %}
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
{% endif %}
) {
    let corner = corner_of(group);
    let sharer = {% if subgroup_size > 1 %}subgroup_lane % SHARERS{% else %}0u{% endif %};
    let x = corner.left + lane.x;
{% if rows == tile %}
    let y = corner.top;
    let columns = Span(corner.left, corner.left + TILE);
{% else %}
    let y = corner.top + lane.y * ROWS;
    let columns = Span(x, x + 1u);
{% endif %}
    let channels = min(CHANNELS, p.channels.end - corner.channel);
    // A software driver loads a parameter again wherever it is named.
    let outputs = p.grad_output;
    let bins_window = p.bins;
    let bin_rows = bins_of(p.bin_rows, corner.bin.x);
    let bin_columns = bins_of(p.bin_columns, corner.bin.y);
    let map_size = p.map_size;

    // Channels past the end repeat the last one.
{% for k in range(channels // subgroup_size) %}
    let channel{{ k }} = corner.channel + min({{ k }}u * SHARERS + sharer, channels - 1u);
{% endfor %}
{% for c in range(channels) %}{% for r in range(rows) %}
    var sum{{ c }}_{{ r }} = 0.0;
{% endfor %}{% endfor %}
    var touched = p.first != 0u;
    var place = list_start();
    loop {
        let roi = next_roi(&place, corner);
        if roi == NO_ROI {
            break;
        }
        let row_bins = at2(bins_window, roi, 0u);
        let column_bins = row_bins + p.output_size.x;
        let down = bins_near(row_bins, bin_rows, Span(y, y + ROWS), sharer);
        let across = bins_near(column_bins, bin_columns, columns, sharer);
        if (down.start < down.end) & (across.start < across.end) {
            touched = true;
            var i = down.start;
            loop {
                {{ leave_at_start("i >= down.end") }}
{% for c in range(channels) %}
                var row_sum{{ c }} = 0.0;
{% endfor %}
                var j = across.start;
                loop {
                    {{ leave_at_start("j >= across.end") }}
{% for k in range(channels // subgroup_size) %}
                    let gradient{{ k }} = grad_output[at4(outputs, roi, channel{{ k }}, i, j)];
{% endfor %}
{% if method == "max" %}
                    let cell = (y << column_bits(map_size.y)) | x;
    {% for c in range(channels) %}
                    row_sum{{ c }} += select(0.0, gradient{{ c }}, argmax[at4(p.argmax, roi, channel{{ c }}, i, j)] == cell);
    {% endfor %}
{% else %}
                    // A NaN must not reach a cell with no weight.
                    let weight = tap(bins[column_bins + j], x, map_size.y).weight;
    {% for c in range(channels) %}
                    row_sum{{ c }} += select(0.0, weight * {{ held("gradient", c) }}, weight > 0.0);
    {% endfor %}
{% endif %}
                    continuing {
                        j++;
                        {{ leave_at_end("j >= across.end") }}
                    }
                }
                let bin = bins[row_bins + i];
{% for k in range(rows // subgroup_size) %}
                let weights{{ k }} = {% if method == "max" %}1.0{% else %}tap(bin, y + {{ k }}u * SHARERS + sharer, map_size.x).weight{% endif %};
{% endfor %}
{% for r in range(rows) %}
                let weight{{ r }} = {{ held("weights", r) }};
                if weight{{ r }} > 0.0 {
    {% for c in range(channels) %}
                    sum{{ c }}_{{ r }} += weight{{ r }} * row_sum{{ c }};
    {% endfor %}
                }
{% endfor %}
                continuing {
                    i++;
                    {{ leave_at_end("i >= down.end") }}
                }
            }
        }
    }

    if !touched || x >= p.columns.end {
        return;
    }
    // Each round writes the first row's sums and moves the others up, which keeps the code short.
    let channel_stride = p.grad_input.strides.y;
    for (var row = y; row < min(y + ROWS, p.rows.end); row++) {
        let at = gradient_at(corner, corner.channel, row, x);
        if p.first == 0u {
{% for c in range(channels) %}
            sum{{ c }}_0 += grad_input[at + min({{ c }}u, channels - 1u) * channel_stride];
{% endfor %}
        }
{% for c in range(channels) %}
        grad_input[at + min({{ c }}u, channels - 1u) * channel_stride] = sum{{ c }}_0;
{% for r in range(1, rows) %}
        sum{{ c }}_{{ r - 1 }} = sum{{ c }}_{{ r }};
{% endfor %}
{% endfor %}
    }
}
