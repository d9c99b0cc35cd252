{% include "roi/bin.wgsl" %}
{% include "roi/tile.wgsl" %}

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

    // Channels past the end repeat the last one.
{% for c in range(channels) %}
    let channel{{ c }} = min(corner.channel + {{ c }}u, p.channels.end - 1u);
{% for r in range(rows) %}
    var sum{{ c }}_{{ r }} = 0.0;
{% endfor %}
{% endfor %}
    var touched = false;
    let words = mask_words();
    var word = words.start;
    var mask = 0u;
    // A loop over the words around this one would double FXC's time.
    loop {
        if mask == 0u {
            for (; (mask == 0u) & (word < words.end); word++) {
                mask = candidates(word, corner);
            }
        }
        if mask == 0u {
            break;
        }
        touched = true;
        let roi = p.block.start + 32u * (word - 1u) + firstTrailingBit(mask);
        mask &= mask - 1u;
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

    if !touched || x >= p.columns.end {
        return;
    }
    // Each round writes the first row's sums and moves the others up, which keeps the code short.
    for (var row = y; row < min(y + ROWS, p.rows.end); row++) {
{% for c in range(channels) %}
        let cell{{ c }} = at4(p.grad_input, corner.image, channel{{ c }}, row, x);
        let total{{ c }} = grad_input[cell{{ c }}] + sum{{ c }}_0;
{% endfor %}
{% for c in range(channels) %}
        grad_input[cell{{ c }}] = total{{ c }};
{% for r in range(1, rows) %}
        sum{{ c }}_{{ r - 1 }} = sum{{ c }}_{{ r }};
{% endfor %}
{% endfor %}
    }
}
