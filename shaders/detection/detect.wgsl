{% include "detection/coder.wgsl" %}
{% include "detection/candidate.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Params {
    rows: Span,
    classes: Span,
    images: Span,
    rois: Window,
    scores: Window,
    deltas: Window,
    sizes: Window,
    boxes: Window,
    groups: Window,
    format: Format,
    coder: Coder,
    image_count: u32,
    class_count: u32,
    has_deltas_per_class: u32,
    min_size: f32,
    min_score: u32,
}

@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> scores: array<u32>;
@group(0) @binding(2) var<storage, read> deltas: array<f32>;
@group(0) @binding(3) var<storage, read> sizes: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> boxes: array<u32>;
// The image times the number of classes, plus the class; or 0 for a box that is dropped.
@group(0) @binding(5) var<storage, read_write> groups: array<u32>;

fn candidate_of(row: u32, label: u32, image: u32, is_wanted: bool) -> Candidate {
    if !is_wanted {
        return Candidate();
    }
    let at = at3(p.deltas, row, label * p.has_deltas_per_class, 0u);
    let roi = at2(p.rois, row, 1u);
    return candidate_from({{ load("deltas", "at") }}, {{ load("rois", "roi") }}, sizes[at1(p.sizes, image)]);
}

// One invocation makes the box of one ROI for one class, in the launch that holds its image.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let label = take_from(&index, p.classes);
    if index >= len(p.rows) {
        return;
    }
    let row = p.rows.start + index;
    let roi = at2(p.rois, row, 0u);
    let is_wanted = names_an_image(rois[roi], p.image_count, row)
        && label > 0u && is_high_enough(scores[at2(p.scores, row, label)]);
    let image = select(0u, u32(rois[roi]), is_wanted);
    if image - p.images.start >= len(p.images) {
        return;
    }
    let found = candidate_of(row, label, image, is_wanted);
    let place = at3(p.boxes, row, label, 0u);
    {{ store("boxes", "place", "found.box", "found.is_valid") }}
    groups[at2(p.groups, row, label)] = select(0u, image * p.class_count + label, found.is_valid);
}
