// Where a pool's windows lie. Vectors are (row, column), and padded coordinates start at the
// corner of the padding.

fn dilation() -> vec2<u32> {
    return {% if dilated %}p.dilation{% else %}vec2(1u){% endif %};
}

// How many taps of the window at `corner` lie before the padded coordinates `end`.
fn taps_before(corner: vec2<u32>, end: vec2<u32>) -> vec2<u32> {
    let distance = max(end, corner) - corner;
{% if dilated %}
    return min((distance + p.dilation - 1u) / p.dilation, p.kernel);
{% else %}
    return min(distance, p.kernel);
{% endif %}
}

// The number of cells that the average of the window of this `output` divides by.
fn divisor(output: vec2<u32>) -> f32 {
    let corner = output * p.stride;
    let cells = taps_before(corner, p.counted_end) - taps_before(corner, p.counted_start);
    return f32(cells.x) * f32(cells.y);
}
