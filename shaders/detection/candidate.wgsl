// From a head's output to a box that may enter NMS. `Params` has `min_size` and `min_score`.

{% include "detection/coder.wgsl" %}
{% include "detection/cut.wgsl" %}
{% include "shared/order.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Candidate {
    box: Row,
    is_valid: bool,
}

fn is_high_enough(score: u32) -> bool {
    return (order_of(score) > order_of(p.min_score)) & (order_of(score) != i32(NAN_BITS));
}

fn candidate_from(deltas: Row, reference: Row, image: vec2<f32>) -> Candidate {
    let whole = decoded(deltas, reference);
    let box = cut_to(whole, image);
    let is_sound = is_finite_row(deltas) & is_finite_row(reference) & is_finite_row(whole) & has_area(box);
    // In MSL `&` gives an int, which a struct's braces may not narrow to a bool.
    let is_valid = is_sound & all(2.0 * half_sides_of(box) >= vec2(p.min_size));
    return Candidate(box, is_valid);
}

