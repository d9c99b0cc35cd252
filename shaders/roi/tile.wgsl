// What the backward kernels share: a workgroup's tile, and the search for the bins that touch it.

{% include "roi/bin.wgsl" %}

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
{% if method == "rotated" %}
    lattices: Window,
    slack: f32,
{% endif %}
}

@group(0) @binding(0) var<storage, read> bins: array<Bin>;
@group(0) @binding(1) var<storage, read> row_masks: array<u32>;
@group(0) @binding(2) var<storage, read> column_masks: array<u32>;
@group(0) @binding(3) var<storage, read> grad_output: array<f32>;
@group(0) @binding(4) var<storage, read_write> grad_input: array<f32>;
{% if method == "max" %}
@group(0) @binding(5) var<storage, read> argmax: array<u32>;
{% endif %}

// The side of a workgroup's tile of the map.
const TILE = {{ tile }}u;
const CHANNELS = {{ channels }}u;

// A tile's first cell in its first channel.
struct Corner {
    image: u32,
    channel: u32,
    top: u32,
    left: u32,
}

fn corner_of(group: vec3<u32>) -> Corner {
    var index = group.z;
    let channel = p.channels.start + CHANNELS * take(&index, div_ceil(len(p.channels), CHANNELS));
    return Corner(p.images.start + index, channel, p.rows.start + group.y * TILE, p.columns.start + group.x * TILE);
}

// The words of the masks that hold this launch's ROIs.
fn mask_words() -> Span {
    return Span((p.roi_rows.start - p.block.start) / 32u, div_ceil(p.roi_rows.end - p.block.start, 32u));
}

// The ROIs of one word that belong to this launch and touch a tile.
fn candidates(word: u32, corner: Corner) -> u32 {
    let first_roi = p.block.start + 32u * word;
    let skipped = max(p.roi_rows.start, first_roi) - first_roi;
    let reached = min(p.roi_rows.end - first_roi, 32u);
    return (0xffffffffu << skipped) & (0xffffffffu >> (32u - reached))
        & row_masks[at3(p.row_masks, corner.image, corner.top / TILE, word)]
        & column_masks[at2(p.column_masks, corner.left / TILE, word)];
}

// The range of an ROI's bins that touch a tile from `cell` on, along the axis of `first_slot`.
fn bins_near(roi: u32, first_slot: u32, among: Span, cell: u32) -> Span {
    var start = among.end;
    var end = 0u;
    for (var index = among.start; index < among.end; index++) {
        let meets = overlaps(bins[at2(p.bins, roi, first_slot + index)], cell, cell + TILE);
        start = min(start, select(among.end, index, meets));
        end = select(end, index + 1u, meets);
    }
    return Span(start, end);
}

