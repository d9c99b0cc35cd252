// What the kernels that copy between two strided views share.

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
    // Neighbouring invocations take turns at 2 to this power rows.
    row_bits: u32,
}

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;

// Peels d0, d1 and so on off `index`, and gives where row 0 and column 0 of that plane are bound.
fn take_plane(index: ptr<function, u32>) -> vec2<u32> {
    var at = p.origin + vec2(at1(p.source, 0u), at1(p.destination, 0u));
    // Division is slow, so axes that are not in use are skipped.
{% for axis in range(outer) %}
    if p.outer > {{ axis }}u {
        at += take_from(index, p.d{{ axis }}) * p.step{{ axis }};
    }
{% endfor %}
    return at;
}
