{% include "roi/bin.wgsl" %}

struct Params {
    images: Span,
    strips: Span,
    words: Span,
    slots: Span,
    // The ROIs that the masks stand for, from bit 0 of word 0 on.
    block: Span,
    rois: Window,
    bins: Window,
    masks: Window,
    strip_cells: u32,
    // Those of one plane. Where each bin has a plane, the first has `first_slot`.
    plane_strips: u32,
    by_position: u32,
    first_slot: u32,
    by_image: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> bins: array<Bin>;
@group(0) @binding(2) var<storage, read_write> masks: array<u32>;

const WORKGROUP_SIZE = 64u;

// One invocation finds which of 32 ROIs have a bin in one strip of the map's rows or columns.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let strip = take_from(&index, p.strips);
    let image = take_from(&index, p.images);
    let word = take_from(&index, p.words);
    if index != 0u {
        return;
    }
    let at = at3(p.masks, word, image, strip);
    var mask = 0u;
    if p.first == 0u {
        mask = masks[at];
    }
    let plane = strip / p.plane_strips;
    let start = (strip - plane * p.plane_strips) * p.strip_cells;
    let all = vec2(p.slots.start, p.slots.end);
    let slots = select(all, clamp(p.first_slot + plane + vec2(0u, 1u), all.xx, all.yy), p.by_position != 0u);
    let first_roi = p.block.start + 32u * word;
    for (var bit = 0u; bit < min(32u, p.block.end - first_roi); bit++) {
        let roi = first_roi + bit;
        if p.by_image == 0u || u32(rois[at2(p.rois, roi, 0u)]) == image {
            for (var slot = slots.x; slot < slots.y; slot++) {
                let bin = bins[at2(p.bins, roi, slot)];
                mask |= u32(overlaps(bin, start, start + p.strip_cells)) << bit;
            }
        }
    }
    masks[at] = mask;
}
