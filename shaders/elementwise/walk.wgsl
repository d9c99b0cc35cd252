// Applies one function of the file `family` to up to four broadcast inputs.

// The values of `p.function_code`. Given any other, a family copies its first input.
{% for name in functions %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}

{% include "elementwise/" ~ family ~ ".wgsl" %}
{% include "elementwise/lines.wgsl" %}

struct Params {
    d0: Span,
    d1: Span,
    d2: Span,
    d3: Span,
    a: Window,
    b: Window,
    c: Window,
    d: Window,
    output: Window,
    // For each input, 0 in the dimensions along which it is broadcast, and else 1.
    moves: array<vec4<u32>, 4>,
    // Which inputs are tensors, and the bits of the others.
    is_tensor: vec4<u32>,
    numbers: vec4<u32>,
    along: vec4<u32>,
    least_strips: u32,
    function_code: u32,
}

{% set inputs = ["a", "b", "c", "d"] %}
{% for name in inputs %}
@group(0) @binding({{ loop.index0 }}) var<storage, read> {{ name }}: array<u32>;
{% endfor %}
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

// Where a line of elements starts in a binding, and the step from one to the next.
struct Line {
    start: u32,
    step: u32,
}

fn line_in(window: Window, moves: vec4<u32>, origin: vec4<u32>) -> Line {
    let strides = vec4(window.strides.xyz, 1u) * moves;
    return Line(window.base + dot(origin, strides), dot(p.along, strides));
}

// One invocation computes one strip.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let strip = strip_of(id.x, tile_starts(), tile_ends());
    if strip.end == 0u {
        return;
    }
{% for name in inputs %}
    let {{ name }}_line = line_in(p.{{ name }}, p.moves[{{ loop.index0 }}], strip.origin);
    var {{ name }}_bits = vec4(p.numbers[{{ loop.index0 }}]);
    if (p.is_tensor[{{ loop.index0 }}] != 0u) & ({{ name }}_line.step == 0u) {
        {{ name }}_bits = vec4({{ name }}[{{ name }}_line.start]);
    }
{% endfor %}
    let output_line = line_in(p.output, vec4(1u), strip.origin);

    for (var first = strip.first; first < strip.end; first += 4u * strip.spacing) {
        let positions = positions_from(strip, first);
{% for name in inputs %}
        if {{ name }}_line.step != 0u {
            let at = {{ name }}_line.start + positions * {{ name }}_line.step;
            {{ name }}_bits = vec4({{ name }}[at.x], {{ name }}[at.y], {{ name }}[at.z], {{ name }}[at.w]);
        }
{% endfor %}
        let results = compute_{{ family }}(p.function_code, a_bits, b_bits, c_bits, d_bits);
        let at = output_line.start + positions * output_line.step;
        output[at.x] = results.x;
        output[at.y] = results.y;
        output[at.z] = results.z;
        output[at.w] = results.w;
    }
}
