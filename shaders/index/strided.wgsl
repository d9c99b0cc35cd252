struct Params {
{% for axis in range(outer) %}
    d{{ axis }}: Span,
{% endfor %}
    rows: Span,
    columns: Span,
    source: Window,
    destination: Window,
    // Pairs are (source, destination), and steps backwards wrap.
    origin: vec2<u32>,
    row_step: vec2<u32>,
    column_step: vec2<u32>,
{% for axis in range(outer) %}
    step{{ axis }}: vec2<u32>,
{% endfor %}
    // How many of d0, d1 and so on are in use.
    outer: u32,
    // 2 to this power invocations take turns at the rows of a strip.
    interleave: u32,
}

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;

const PER_INVOCATION = {{ per_invocation }}u;

// One invocation copies or adds one column of up to PER_INVOCATION rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    var at = p.origin + take_from(&index, p.columns) * p.column_step;
    let spacing = 1u << p.interleave;
    let turn = index & (spacing - 1u);
    index >>= p.interleave;
    let strips = ((len(p.rows) + PER_INVOCATION * spacing - 1u) / PER_INVOCATION) >> p.interleave;
    let top = p.rows.start + take(&index, strips) * PER_INVOCATION * spacing + turn;
    // Division is slow, so axes that are not in use are skipped.
{% for axis in range(outer) %}
    if p.outer > {{ axis }}u {
        at += take_from(&index, p.d{{ axis }}) * p.step{{ axis }};
    }
{% endfor %}
    if index != 0u {
        return;
    }
    at += top * p.row_step + vec2(at1(p.source, 0u), at1(p.destination, 0u));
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
