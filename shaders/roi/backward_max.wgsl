{% include "roi/bin.wgsl" %}
{% include "roi/tile.wgsl" %}

// Each invocation has one word of every cell, and touches no other's.
var<workgroup> sums: array<f32, TILE * TILE * CHANNELS>;

// One invocation adds to one tile of one channel. Each bin that touches the tile hands its gradient
// to its maximum's cell, if that is in the tile.
@compute @workgroup_size(CHANNELS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let corner = corner_of(group);
    let channel = corner.channel + lane;
    if channel >= p.channels.end {
        return;
    }
    let words = mask_words();
    var any_roi = 0u;
    for (var word = words.start; word < words.end; word++) {
        any_roi |= candidates(word, corner);
    }
    if any_roi == 0u {
        return;
    }
    for (var row = 0u; row < TILE; row++) {
{% for column in range(tile) %}
        sums[(row * TILE + {{ column }}u) * CHANNELS + lane] = 0.0;
{% endfor %}
    }

    let shift = column_bits(p.map_size.y);
    for (var word = words.start; word < words.end; word++) {
        for (var mask = candidates(word, corner); mask != 0u; mask &= mask - 1u) {
            let roi = p.block.start + 32u * word + firstTrailingBit(mask);
            let down = bins_near(roi, 0u, p.bin_rows, corner.top);
            let across = bins_near(roi, p.output_size.x, p.bin_columns, corner.left);
            for (var i = down.start; i < down.end; i++) {
                // The bins of a row that share a maximum are neighbours. Their run is summed apart.
                var run_cell = NO_CELL;
                var run = 0.0;
                var before_run = 0.0;
                for (var j = across.start; j < across.end; j++) {
                    let gradient = grad_output[at4(p.grad_output, roi, channel, i, j)];
                    let cell = argmax[at4(p.argmax, roi, channel, i, j)];
                    // Both wrap for a cell before the corner.
                    let column = (cell & ((1u << shift) - 1u)) - corner.left;
                    let row = (cell >> shift) - corner.top;
                    if max(row, column) < TILE {
                        let at = (row * TILE + column) * CHANNELS + lane;
                        before_run = select(sums[at], before_run, cell == run_cell);
                        run = select(0.0, run, cell == run_cell) + gradient;
                        run_cell = cell;
                        sums[at] = before_run + run;
                    }
                }
            }
        }
    }

    for (var row = 0u; row < min(TILE, p.rows.end - corner.top); row++) {
        let start = at4(p.grad_input, corner.image, channel, corner.top + row, corner.left);
{% for column in range(tile) %}
        if corner.left + {{ column }}u < p.columns.end {
            grad_input[start + {{ column }}u] += sums[(row * TILE + {{ column }}u) * CHANNELS + lane];
        }
{% endfor %}
    }
}
