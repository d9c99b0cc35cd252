// What the backward kernels share: a workgroup's tile, and the search for the ROIs that touch it.

{% include "roi/bin.wgsl" %}

struct Params {
    images: Span,
    channels: Span,
    rows: Span,
    columns: Span,
    roi_rows: Span,
    bin_rows: Span,
    bin_columns: Span,
    // The ROIs that the lists stand for, from bit 0 of word 0 on.
    block: Span,
    bins: Window,
    lists: Window,
    grad_output: Window,
    argmax: Window,
    grad_input: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
    by_position: u32,
    first: u32,
{% if method == "rotated" %}
    lattices: Window,
    slack: f32,
{% endif %}
}

@group(0) @binding(0) var<storage, read> bins: array<Bin>;
@group(0) @binding(1) var<storage, read> lists: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read> grad_output: array<f32>;
@group(0) @binding(3) var<storage, read_write> grad_input: array<f32>;
{% if method == "max" %}
@group(0) @binding(4) var<storage, read> argmax: array<u32>;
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
    // The row and the column of the one bin that its plane belongs to, or else zeros.
    bin: vec2<u32>,
}

fn corner_of(group: vec3<u32>) -> Corner {
    var index = group.z;
    var bin = vec2(0u);
    if p.by_position != 0u {
        bin.y = take_from(&index, p.bin_columns);
        bin.x = take_from(&index, p.bin_rows);
    }
    let channel = p.channels.start + CHANNELS * take(&index, div_ceil(len(p.channels), CHANNELS));
    return Corner(p.images.start + index, channel, p.rows.start + group.y * TILE, p.columns.start + group.x * TILE, bin);
}

fn gradient_at(corner: Corner, channel: u32, y: u32, x: u32) -> u32 {
    return at5(p.grad_input, corner.image, channel, corner.bin.x * p.output_size.y + corner.bin.y, y, x);
}

const NO_ROI = 0xffffffffu;

// A place in a tile's list: the next word to read, and the ROIs that are left of the one before.
fn list_start() -> vec2<u32> {
    return vec2((p.roi_rows.start - p.block.start) / 32u, 0u);
}

// The next ROI of this launch that touches a tile. See roi/lists.wgsl.
fn next_roi(place: ptr<function, vec2<u32>>, corner: Corner) -> u32 {
    var word = (*place).x;
    var mask = (*place).y;
    let tile = corner.bin * ((p.map_size + TILE - 1u) / TILE) + vec2(corner.top, corner.left) / TILE;
    while (mask == 0u) & (p.block.start + 32u * word < p.roi_rows.end) {
        let entry = lists[at4(p.lists, word, corner.image, tile.x, tile.y)];
        let first_roi = p.block.start + 32u * entry.x;
        mask = entry.y & (0xffffffffu << (max(p.roi_rows.start, first_roi) - first_roi));
        word = entry.x + 1u;
    }
    *place = vec2(word, mask & (mask - 1u));
    let roi = p.block.start + 32u * (word - 1u) + firstTrailingBit(mask);
    return select(NO_ROI, roi, (mask != 0u) & (roi < p.roi_rows.end));
}
