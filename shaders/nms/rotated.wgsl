// The overlap of rotated boxes, with the same `criterion`, `reach` and `suppresses` as upright.wgsl.

{% include "nms/candidate.wgsl" %}
{% include "nms/hull.wgsl" %}
{% include "rotated/iou.wgsl" %}
{% include "rotated/gaussian.wgsl" %}

{% set criterion %}
    // The IoU above which boxes conflict, or the Gaussian distance below which they do.
    bar: f32,
    gaussian: u32,
    // The fraction of each side of a hull that the hull of a box in conflict must reach past.
    inset: f32,
    // The most by which the sizes of boxes in conflict can differ.
    size_gap: f32,
{% endset %}

fn shape_of(candidate: Candidate) -> Rotated {
    return Rotated(candidate.centre, candidate.sides, candidate.turn, candidate.extent);
}

fn are_alike(size: f32, other: f32) -> bool {
    return abs(size - other) < p.size_gap;
}

fn reach(candidate: Candidate) -> vec4<i32> {
    // A smaller extent may be far above the true one, or be that of an empty box.
    if p.inset == 0.0 || any(candidate.extent < vec2(1e-20)) {
        return candidate.hull;
    }
    return hull_around(candidate.centre, (1.0 - 2.0 * p.inset) * candidate.extent);
}

// Only an earlier box suppresses. Fast NMS also offers later ones, and the box itself.
fn suppresses(a: Candidate, b: Candidate) -> bool {
    let counts = (a.place < b.place) & (a.extent.x > 0.0) & (b.extent.x > 0.0);
    if p.gaussian != 0u {
        return counts & (gaussian_distance(shape_of(a), shape_of(b)) < p.bar);
    }
    return counts & (rotated_iou(shape_of(a), shape_of(b)) > p.bar);
}

