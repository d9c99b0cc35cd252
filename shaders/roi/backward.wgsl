struct Params {
    images: Span,
    channels: Span,
    rows: Span,
    columns: Span,
    roi_rows: Span,
    bin_rows: Span,
    bin_columns: Span,
    // The ROIs that the masks stand for, from bit 0 of word 0 on.
    block: Span,
    bins: Window,
    row_masks: Window,
    column_masks: Window,
    grad_output: Window,
    argmax: Window,
    grad_input: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
}

@group(0) @binding(0) var<storage, read> bins: array<Bin>;
@group(0) @binding(1) var<storage, read> row_masks: array<u32>;
@group(0) @binding(2) var<storage, read> column_masks: array<u32>;
@group(0) @binding(3) var<storage, read> grad_output: array<f32>;
@group(0) @binding(4) var<storage, read_write> grad_input: array<f32>;
{% if method == MAX %}
@group(0) @binding(5) var<storage, read> argmax: array<u32>;
{% endif %}

const TILE_ROWS = {{ tile_rows }}u;
const TILE_COLUMNS = {{ tile_columns }}u;
const CHANNELS = {{ channels }}u;

// The ROIs of one word that belong to this launch and may touch a tile.
fn candidates(word: u32, image: u32, top: u32, left: u32) -> u32 {
    let first_roi = p.block.start + 32u * word;
    let skipped = max(p.roi_rows.start, first_roi) - first_roi;
    let reached = min(p.roi_rows.end - first_roi, 32u);
    return (0xffffffffu << skipped) & (0xffffffffu >> (32u - reached))
        & row_masks[at3(p.row_masks, image, top / TILE_ROWS, word)]
        & column_masks[at2(p.column_masks, left / TILE_COLUMNS, word)];
}

fn column_bin(roi: u32, index: u32) -> Bin {
    return bins[at2(p.bins, roi, p.output_size.x + index)];
}

// A range that holds all of an ROI's column bins that touch a tile.
fn columns_near(roi: u32, left: u32) -> Span {
    var near = Span(p.bin_columns.end, 0u);
    for (var index = p.bin_columns.start; index < p.bin_columns.end; index++) {
        if overlaps(column_bin(roi, index), left, left + TILE_COLUMNS) {
            near = Span(min(near.start, index), index + 1u);
        }
    }
    return near;
}

// One workgroup adds to one tile of CHANNELS channels, and one invocation to one cell of it.
// All walk the same bins, those that touch the tile, so every load in the loops is a broadcast.
@compute @workgroup_size(TILE_COLUMNS, TILE_ROWS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) lane: vec3<u32>) {
    var index = group.z;
    let channel = p.channels.start + CHANNELS * take(&index, div_ceil(len(p.channels), CHANNELS));
    let image = p.images.start + index;
    let top = p.rows.start + group.y * TILE_ROWS;
    let left = p.columns.start + group.x * TILE_COLUMNS;
    let y = top + lane.y;
    let x = left + lane.x;

    // Channels past the end read the last one again, and are not stored.
{% for c in range(channels) %}
    let channel{{ c }} = min(channel + {{ c }}u, p.channels.end - 1u);
    var sum{{ c }} = 0.0;
{% endfor %}
    var touched = false;
    let end_word = div_ceil(p.roi_rows.end - p.block.start, 32u);
    for (var word = (p.roi_rows.start - p.block.start) / 32u; word < end_word; word++) {
        for (var mask = candidates(word, image, top, left); mask != 0u; mask &= mask - 1u) {
            touched = true;
            let roi = p.block.start + 32u * word + firstTrailingBit(mask);
            let near = columns_near(roi, left);
            for (var bin_row = p.bin_rows.start; bin_row < p.bin_rows.end; bin_row++) {
                let down = bins[at2(p.bins, roi, bin_row)];
                if !overlaps(down, top, top + TILE_ROWS) {
                    continue;
                }
{% if method != MAX %}
                let row_weight = tap(down, y, p.map_size.x).weight;
{% endif %}
                for (var bin_column = near.start; bin_column < near.end; bin_column++) {
{% if method == MAX %}
                    let cell = y * p.map_size.y + x;
{% else %}
                    let weight = row_weight * tap(column_bin(roi, bin_column), x, p.map_size.y).weight;
{% endif %}
{% for c in range(channels) %}
                    let gradient{{ c }} = grad_output[at4(p.grad_output, roi, channel{{ c }}, bin_row, bin_column)];
{% if method == MAX %}
                    let winner{{ c }} = argmax[at4(p.argmax, roi, channel{{ c }}, bin_row, bin_column)];
                    sum{{ c }} += select(0.0, gradient{{ c }}, winner{{ c }} == cell);
{% else %}
                    // A NaN must not reach a cell with no weight.
                    sum{{ c }} += weight * select(0.0, gradient{{ c }}, weight > 0.0);
{% endif %}
{% endfor %}
                }
            }
        }
    }

    if touched && y < p.rows.end && x < p.columns.end {
{% for c in range(channels) %}
        if channel + {{ c }}u < p.channels.end {
            grad_input[at4(p.grad_input, image, channel{{ c }}, y, x)] += sum{{ c }};
        }
{% endfor %}
    }
}
