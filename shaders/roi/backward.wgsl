const ROWS = {{ rows }}u;

// A NaN must not reach a cell with no weight.
fn weighted(weight: f32, value: f32) -> f32 {
    return select(0.0, weight * value, weight > 0.0);
}

// One workgroup adds to one tile of CHANNELS channels, and one invocation to ROWS cells of a column.
// All walk the same bins, those that touch the tile, so every load in the loops is a broadcast.
@compute @workgroup_size(TILE, TILE / ROWS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) lane: vec3<u32>) {
    let corner = corner_of(group);
    let y = corner.top + lane.y * ROWS;
    let x = corner.left + lane.x;

    // Channels past the end read the last one again, and are not stored.
{% for c in range(channels) %}
    let channel{{ c }} = min(corner.channel + {{ c }}u, p.channels.end - 1u);
{% for r in range(rows) %}
    var sum{{ c }}_{{ r }} = 0.0;
{% endfor %}
{% endfor %}
    var touched = false;
    let words = mask_words();
    for (var word = words.start; word < words.end; word++) {
        for (var mask = candidates(word, corner); mask != 0u; mask &= mask - 1u) {
            touched = true;
            let roi = p.block.start + 32u * word + firstTrailingBit(mask);
            let down = bins_near(roi, 0u, p.bin_rows, corner.top);
            let across = bins_near(roi, p.output_size.x, p.bin_columns, corner.left);
            for (var i = down.start; i < down.end; i++) {
{% for c in range(channels) %}
                var row_sum{{ c }} = 0.0;
{% endfor %}
                for (var j = across.start; j < across.end; j++) {
                    let weight = tap(bins[at2(p.bins, roi, p.output_size.x + j)], x, p.map_size.y).weight;
{% for c in range(channels) %}
                    row_sum{{ c }} += weighted(weight, grad_output[at4(p.grad_output, roi, channel{{ c }}, i, j)]);
{% endfor %}
                }
                let bin = bins[at2(p.bins, roi, i)];
{% for r in range(rows) %}
                let weight{{ r }} = tap(bin, y + {{ r }}u, p.map_size.x).weight;
{% for c in range(channels) %}
                sum{{ c }}_{{ r }} += weighted(weight{{ r }}, row_sum{{ c }});
{% endfor %}
{% endfor %}
            }
        }
    }

    if !touched || x >= p.columns.end {
        return;
    }
{% for r in range(rows) %}
{% for c in range(channels) %}
    if y + {{ r }}u < p.rows.end && corner.channel + {{ c }}u < p.channels.end {
        grad_input[at4(p.grad_input, corner.image, channel{{ c }}, y + {{ r }}u, x)] += sum{{ c }}_{{ r }};
    }
{% endfor %}
{% endfor %}
}
