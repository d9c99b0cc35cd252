struct Params {
    images: Span,
    tile_rows: Span,
    tile_columns: Span,
    words: Span,
    row_masks: Window,
    column_masks: Window,
    lists: Window,
}

@group(0) @binding(0) var<storage, read> row_masks: array<u32>;
@group(0) @binding(1) var<storage, read> column_masks: array<u32>;
@group(0) @binding(2) var<storage, read_write> lists: array<vec2<u32>>;

// One invocation lists the ROIs that touch one tile, for all channels. The entry for a word of 32
// ROIs holds the first word from there on that has any, and its mask, so a reader skips the rest.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.tile_columns);
    let row = take_from(&index, p.tile_rows);
    let image = take_from(&index, p.images);
    if index != 0u {
        return;
    }
    var entry = vec2(p.words.end - 1u, 0u);
    for (var after = p.words.end; after > p.words.start; after--) {
        let word = after - 1u;
        let mask = row_masks[at3(p.row_masks, word, image, row)] & column_masks[at2(p.column_masks, word, column)];
        entry = select(entry, vec2(word, mask), mask != 0u);
        lists[at4(p.lists, word, image, row, column)] = entry;
    }
}
