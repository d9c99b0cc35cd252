// Upright and rotated boxes as rows of a tensor. The kernel's `Params` has a `format`.

{% include "shared/order.wgsl" %}

struct Format {
    @align(16) columns: u32,
    // The `angles` of rotated/turn.wgsl.
    angles: u32,
    // As a `Window`'s.
    zero: u32,
}

// A box, or the deltas of one. `lead` is x1, y1, x2, y2 or cx, cy, w, h.
struct Row {
    lead: vec4<f32>,
    // Means nothing for an upright box.
    angle: f32,
}

{% macro load(name, at) -%}
Row(vec4({{ name }}[{{ at }}], {{ name }}[{{ at }} + 1u], {{ name }}[{{ at }} + 2u], {{ name }}[{{ at }} + 3u]),
    {{ name }}[{{ at }} + p.format.columns - 1u])
{%- endmacro %}

// Writes NaN unless `is_valid`. The array holds bits, as a compiler may drop a float's NaN.
{% macro store(name, at, row, is_valid) -%}
    {{ name }}[{{ at }} + p.format.columns - 1u] = select(NAN_BITS, bitcast<u32>({{ row }}.angle), {{ is_valid }});
{% for column in range(4) %}
    {{ name }}[{{ at }} + {{ column }}u] = select(NAN_BITS, bitcast<u32>({{ row }}.lead[{{ column }}]), {{ is_valid }});
{% endfor %}
{%- endmacro %}

fn is_rotated() -> bool {
    return p.format.columns == 5u;
}

fn is_finite_row(row: Row) -> bool {
    let exponents = (bitcast<vec4<u32>>(row.lead) | vec4(p.format.zero)) & vec4(INFINITY_BITS);
    return all(exponents != vec4(INFINITY_BITS)) & is_finite(opaque(row.angle, p.format.zero));
}

fn centre_of(box: Row) -> vec2<f32> {
    return select(0.5 * box.lead.xy + 0.5 * box.lead.zw, box.lead.xy, is_rotated());
}

// Halves, since the distance between two finite corners may not be finite.
fn half_sides_of(box: Row) -> vec2<f32> {
    return 0.5 * box.lead.zw - select(0.5 * box.lead.xy, vec2(0.0), is_rotated());
}

fn has_area(box: Row) -> bool {
    return is_finite_row(box) & all(half_sides_of(box) > vec2(0.0));
}

fn box_around(centre: vec2<f32>, half_sides: vec2<f32>, angle: f32) -> Row {
    let corners = vec4(centre - half_sides, centre + half_sides);
    return Row(select(corners, vec4(centre, 2.0 * half_sides), is_rotated()), angle);
}

// The offset `along` the sides of a box whose width lies in `direction`, in the image's axes.
fn to_image_axes(along: vec2<f32>, direction: vec2<f32>) -> vec2<f32> {
    return along.x * direction + along.y * vec2(-direction.y, direction.x);
}

fn to_box_axes(offset: vec2<f32>, direction: vec2<f32>) -> vec2<f32> {
    return to_image_axes(offset, vec2(direction.x, -direction.y));
}

// Whether the first column of an ROI is a whole number below `images`. If not, reports it.
fn names_an_image(index: f32, images: u32, row: u32) -> bool {
    if is_finite(index) && index >= 0.0 && index < f32(images) && index == floor(index) {
        return true;
    }
    if atomicAdd(&status[0], 1u) == 0u {
        atomicStore(&status[1], row);
        atomicStore(&status[2], bitcast<u32>(index));
    }
    return false;
}

