{% include "shared/order.wgsl" %}
{% include "random/bits.wgsl" %}
{% include "detection/match_labels.wgsl" %}

struct Params {
    images: Span,
    rows: Span,
    verdicts: Window,
    rois: Window,
    scores: Window,
    keys: Window,
    seed: vec2<u32>,
    // 1 if `rois` gives each row's image. Otherwise each image has its own copy of the rows.
    are_rois: u32,
    has_scores: u32,
    scored_rows: u32,
}

@group(0) @binding(0) var<storage, read> verdicts: array<u32>;
@group(0) @binding(1) var<storage, read> rois: array<f32>;
@group(0) @binding(2) var<storage, read> scores: array<u32>;
@group(0) @binding(3) var<storage, read_write> keys: array<u32>;

// The bits of minus infinity, and of the lowest finite float.
const ABSENT = 0xff800000u;
const LOWEST = 0xff7fffffu;

// The bits of a positive, normal float.
fn lot(image: u32, row: u32) -> u32 {
    let bits = scramble(random_bits(vec2(p.seed.x, image), row) ^ p.seed.y);
    return 0x10000000u + (bits >> 2u);
}

// One invocation gives one box its keys among an image's positives and among its negatives.
// Those with the highest keys are taken.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let row = take_from(&index, p.rows);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let copy = select(image, 0u, p.are_rois != 0u);
    var verdict = verdicts[at2(p.verdicts, copy, row)];
    if verdict > IGNORED && atomicAdd(&status[0], 1u) == 0u {
        atomicStore(&status[1], row);
        atomicStore(&status[2], verdict);
    }
    if p.are_rois != 0u && rois[at2(p.rois, row, 0u)] != f32(image) {
        verdict = IGNORED;
    }

    var key = lot(image, row);
    if verdict == NEGATIVE && p.has_scores != 0u {
        key = LOWEST;
        if row < p.scored_rows {
            let score = scores[at2(p.scores, copy, row)];
            key = select(score, LOWEST, score == ABSENT || order_of(score) == i32(NAN_BITS));
        }
    }
    keys[at3(p.keys, image, 0u, row)] = select(ABSENT, key, verdict == POSITIVE);
    keys[at3(p.keys, image, 1u, row)] = select(ABSENT, key, verdict == NEGATIVE);
}
