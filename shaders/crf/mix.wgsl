{% include "crf/stored.wgsl" %}

struct Params {
    pixels: Span,
    outputs: Span,
    inputs: Span,
    base: Window,
    spatial: Window,
    bilateral: Window,
    spatial_matrix: Window,
    bilateral_matrix: Window,
    output: Window,
    has_base: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> base: array<Quad>;
@group(0) @binding(1) var<storage, read> spatial: array<Quad>;
@group(0) @binding(2) var<storage, read> bilateral: array<Quad>;
// A row for each input label, of quads of outputs.
@group(0) @binding(3) var<storage, read> spatial_matrix: array<Quad>;
@group(0) @binding(4) var<storage, read> bilateral_matrix: array<Quad>;
@group(0) @binding(5) var<storage, read_write> output: array<Quad>;

const WORKGROUP_SIZE = {{ workgroup_size }}u;

// One invocation multiplies both filtered rows of {{ pixels }} pixels by their matrices, {{ quads }}
// quads of outputs at a time, and adds them to the base.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let start = p.pixels.start + group.x * WORKGROUP_SIZE * {{ pixels }}u + lane;
    let end = min(start + WORKGROUP_SIZE * {{ pixels }}u, p.pixels.end);
{% for i in range(pixels) %}
    let pixel{{ i }} = min(start + {{ i }}u * WORKGROUP_SIZE, p.pixels.end - 1u);
{% endfor %}
    for (var block = p.outputs.start; block < p.outputs.end; block += {{ quads }}u) {
{% for j in range(quads) %}
        let quad{{ j }} = min(block + {{ j }}u, p.outputs.end - 1u);
{% for i in range(pixels) %}
        var sum{{ i }}_{{ j }} = vec4(0.0);
{% endfor %}
{% endfor %}
        for (var input = p.inputs.start; input < p.inputs.end; input++) {
{% for field in ["spatial", "bilateral"] %}
{% for i in range(pixels) %}
            let {{ field }}{{ i }} = opened({{ field }}[at2(p.{{ field }}, pixel{{ i }}, input)]);
{% endfor %}
{% for j in range(quads) %}
            let {{ field }}_block{{ j }} = mat4x4(
{% for k in range(4) %}
                opened({{ field }}_matrix[at2(p.{{ field }}_matrix, 4u * input + {{ k }}u, quad{{ j }})]),
{% endfor %}
            );
{% for i in range(pixels) %}
            sum{{ i }}_{{ j }} += {{ field }}_block{{ j }} * {{ field }}{{ i }};
{% endfor %}
{% endfor %}
{% endfor %}
        }
        // A loop keeps the code short. The sums of each pixel move up in turn.
        for (var pixel = start; pixel < end; pixel += WORKGROUP_SIZE) {
{% for j in range(quads) %}
            if block + {{ j }}u < p.outputs.end {
                let place = at2(p.output, pixel, quad{{ j }});
                if p.first == 0u {
                    sum0_{{ j }} += opened(output[place]);
                } else if p.has_base != 0u {
                    sum0_{{ j }} += opened(base[at2(p.base, pixel, quad{{ j }})]);
                }
                output[place] = stored(sum0_{{ j }});
            }
{% for i in range(1, pixels) %}
            sum{{ i - 1 }}_{{ j }} = sum{{ i }}_{{ j }};
{% endfor %}
{% endfor %}
        }
    }
}
