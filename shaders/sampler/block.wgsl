// The patches of a block of samples are sorted by their maps, and then by their anchors: their
// first cells. One that touches no cell has the anchor `cells`, past the last. So each map's
// entries keep their place among the others'.

struct Block {
    @align(16) first_image: u32,
    first_query: u32,
    first_tap: u32,
    groups: u32,
    // Those of one map.
    cells: u32,
    entries: u32,
    // Those of one query.
    patches: u32,
    per_patch: f32,
}

fn map_number(image: u32, group: u32) -> u32 {
    return (image - p.block.first_image) * p.block.groups + group;
}

fn first_key(image: u32, group: u32) -> u32 {
    return map_number(image, group) * (p.block.cells + 1u);
}
