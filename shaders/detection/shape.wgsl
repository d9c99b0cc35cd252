// A box in the form in which overlaps are measured.

{% include "detection/boxes.wgsl" %}
{% if rotated %}
{% include "rotated/iou.wgsl" %}
{% else %}
{% include "rotated/upright.wgsl" %}
{% endif %}

{% if rotated %}
alias Shape = Rotated;

fn shape_of(box: Row) -> Shape {
    return rotated_box(box.lead.xy, box.lead.zw, box.angle, p.format.angles);
}

fn are_near(a: Shape, b: Shape) -> bool {
    return may_overlap(a, b);
}

fn overlap_of(a: Shape, b: Shape) -> f32 {
    return rotated_iou(a, b);
}
{% else %}
alias Shape = vec4<f32>;

fn shape_of(box: Row) -> Shape {
    return box.lead;
}

fn are_near(a: Shape, b: Shape) -> bool {
    return all(a.xy < b.zw) & all(b.xy < a.zw);
}

fn overlap_of(a: Shape, b: Shape) -> f32 {
    return upright_iou(a, b);
}
{% endif %}

// A true box. An element's size must be a power of two.
struct Object {
    @size(48) shape: Shape,
    @size(16) image: u32,
}

