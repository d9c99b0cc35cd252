{% include "index/views.wgsl" %}

const PER_INVOCATION = {{ per_invocation }}u;

// One invocation copies or adds one column of up to PER_INVOCATION rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    let spacing = 1u << p.row_bits;
    let turn = index & (spacing - 1u);
    index >>= p.row_bits;
    let strips = ((len(p.rows) + PER_INVOCATION * spacing - 1u) / PER_INVOCATION) >> p.row_bits;
    let top = p.rows.start + take(&index, strips) * PER_INVOCATION * spacing + turn;
    var at = take_plane(&index) + top * p.row_step + column * p.column_step;
    if index != 0u {
        return;
    }
    let step = spacing * p.row_step;
    let end = min(top + PER_INVOCATION * spacing, p.rows.end);
    for (var row = top; row < end; row += spacing) {
{% if write == "copy" %}
        destination[at.y] = source[at.x];
{% elif write == "add" %}
        destination[at.y] = bitcast<u32>(bitcast<f32>(destination[at.y]) + bitcast<f32>(source[at.x]));
{% endif %}
        at += step;
    }
}
