{% include "detection/coder.wgsl" %}
{% include "detection/candidate.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Params {
    images: Span,
    ranks: Span,
    rows: Span,
    order: Window,
    scores: Window,
    anchors: Window,
    deltas: Window,
    sizes: Window,
    boxes: Window,
    format: Format,
    coder: Coder,
    // The row of the level's first anchor, from which `order` counts.
    first_row: u32,
    min_size: f32,
    min_score: u32,
}

@group(0) @binding(0) var<storage, read> order: array<u32>;
@group(0) @binding(1) var<storage, read> scores: array<u32>;
@group(0) @binding(2) var<storage, read> anchors: array<f32>;
@group(0) @binding(3) var<storage, read> deltas: array<f32>;
@group(0) @binding(4) var<storage, read> sizes: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read_write> boxes: array<u32>;

// One invocation makes the box of one of an image's best anchors, if that is in this launch's
// rows. A box that is dropped becomes NaN.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let rank = take_from(&index, p.ranks);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let row = p.first_row + order[at2(p.order, image, rank)];
    if row - p.rows.start >= len(p.rows) {
        return;
    }
    let at = vec3(at3(p.deltas, image, row, 0u), at2(p.anchors, row, 0u), at3(p.boxes, image, rank, 0u));
    let found = candidate_from(
        {{ load("deltas", "at.x") }},
        {{ load("anchors", "at.y") }},
        sizes[at1(p.sizes, image)],
    );
    let is_kept = found.is_valid & is_high_enough(scores[at2(p.scores, image, rank)]);
    {{ store("boxes", "at.z", "found.box", "is_kept") }}
}
