// Applies the `compute` of the file `family` to up to four broadcast inputs.

// The values of `p.function_code`. Given any other, `compute` copies its first input.
{% for name in functions %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}

{% include "elementwise/" ~ family ~ ".wgsl" %}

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
    // 1 in the dimension along which an invocation walks.
    along: vec4<u32>,
    function_code: u32,
}

{% set inputs = ["a", "b", "c", "d"] %}
{% for name in inputs %}
@group(0) @binding({{ loop.index0 }}) var<storage, read> {{ name }}: array<u32>;
{% endfor %}
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

const WORKGROUP_SIZE = 64u;
const PER_INVOCATION = {{ per_invocation }}u;

// Where a line of elements starts in a binding, and the step from one to the next.
struct Line {
    start: u32,
    step: u32,
}

fn line_in(window: Window, moves: vec4<u32>, origin: vec4<u32>) -> Line {
    let strides = vec4(window.strides.xyz, 1u) * moves;
    return Line(window.base + dot(origin, strides), dot(p.along, strides));
}

// As `take`, but most shapes merge into so few dimensions that they need no slow division.
fn peel(index: ptr<function, u32>, count: u32) -> u32 {
    var coordinate = 0u;
    if count != 1u {
        if *index < count {
            coordinate = *index;
            *index = 0u;
        } else {
            coordinate = take(index, count);
        }
    }
    return coordinate;
}

// One invocation computes a strip of up to PER_INVOCATION elements of one line, four at a time.
// The strips of a workgroup interleave, and cover a block of consecutive elements.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let starts = vec4(p.d0.start, p.d1.start, p.d2.start, p.d3.start);
    let sizes = vec4(p.d0.end, p.d1.end, p.d2.end, p.d3.end) - starts;
    let size = dot(sizes, p.along);
    let strips = div_ceil(size, PER_INVOCATION);
    let counts = select(sizes, vec4(strips), p.along == vec4(1u));
    var index = id.x;
    let w = peel(&index, counts.w);
    let z = peel(&index, counts.z);
    let y = peel(&index, counts.y);
    if index >= counts.x {
        return;
    }
    let place = vec4(index, y, z, w);
    let origin = starts + place * (1u - p.along);
    let strip = dot(place, p.along);
    let block = strip / WORKGROUP_SIZE * WORKGROUP_SIZE;
    let spacing = min(WORKGROUP_SIZE, strips - block);
    let end = min(size, (block + WORKGROUP_SIZE) * PER_INVOCATION);

{% for name in inputs %}
    let {{ name }}_line = line_in(p.{{ name }}, p.moves[{{ loop.index0 }}], origin);
    var {{ name }}_bits = vec4(p.numbers[{{ loop.index0 }}]);
    if (p.is_tensor[{{ loop.index0 }}] != 0u) & ({{ name }}_line.step == 0u) {
        {{ name }}_bits = vec4({{ name }}[{{ name }}_line.start]);
    }
{% endfor %}
    let output_line = line_in(p.output, vec4(1u), origin);

    for (var first = block * PER_INVOCATION + strip - block; first < end; first += 4u * spacing) {
        // Positions past the end repeat the first.
        let ahead = first + vec4(0u, 1u, 2u, 3u) * spacing;
        let positions = select(vec4(first), ahead, ahead < vec4(end));
{% for name in inputs %}
        if {{ name }}_line.step != 0u {
            let at = {{ name }}_line.start + positions * {{ name }}_line.step;
            {{ name }}_bits = vec4({{ name }}[at.x], {{ name }}[at.y], {{ name }}[at.z], {{ name }}[at.w]);
        }
{% endfor %}
        let results = compute(a_bits, b_bits, c_bits, d_bits);
        let at = output_line.start + positions * output_line.step;
        output[at.x] = results.x;
        output[at.y] = results.y;
        output[at.z] = results.z;
        output[at.w] = results.w;
    }
}
