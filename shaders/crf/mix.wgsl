{% include "crf/stored.wgsl" %}

{% set quads = [held, most_quads] | min %}

struct Params {
    rows: Span,
    outputs: Span,
    inputs: Span,
    source: Window,
    weights: Window,
    output: Window,
    scale: f32,
    adds: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> source: array<Quad>;
// A row for each input label, of quads of outputs.
@group(0) @binding(1) var<storage, read> weights: array<Quad>;
@group(0) @binding(2) var<storage, read_write> output: array<Quad>;

const ROWS = {{ rows }}u;

// One invocation multiplies ROWS rows by the matrix. On a card it takes one quad of the outputs,
// and its neighbours the next. On a CPU it takes all, a few at a time.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let spacing = {{ "len(p.outputs)" if coalesced else "1u" }};
    let first_quad = p.outputs.start{% if coalesced %} + take(&index, spacing){% endif %};
    let start = p.rows.start + index * ROWS;
    let end = min(start + ROWS, p.rows.end);
    for (var block = first_quad; block < p.outputs.end; block += {{ quads }}u * spacing) {
{% for j in range(quads) %}
        let quad{{ j }} = min(block + {{ j }}u, p.outputs.end - 1u);
{% for i in range(rows) %}
        var sum{{ i }}_{{ j }} = vec4(0.0);
{% endfor %}
{% endfor %}
        for (var input = p.inputs.start; input < p.inputs.end; input++) {
{% for i in range(rows) %}
            let values{{ i }} = p.scale * opened(source[at2(p.source, min(start + {{ i }}u, p.rows.end - 1u), input)]);
{% endfor %}
{% for j in range(quads) %}
            let block{{ j }} = mat4x4(
{% for k in range(4) %}
                opened(weights[at2(p.weights, 4u * input + {{ k }}u, quad{{ j }})]),
{% endfor %}
            );
{% for i in range(rows) %}
            sum{{ i }}_{{ j }} += block{{ j }} * values{{ i }};
{% endfor %}
{% endfor %}
        }
        // A loop keeps the code short. The sums of each row move up in turn.
        for (var row = start; row < end; row++) {
{% for j in range(quads) %}
            if block + {{ j }}u < p.outputs.end {
                let place = at2(p.output, row, quad{{ j }});
                if (p.first == 0u) | (p.adds != 0u) {
                    sum0_{{ j }} += opened(output[place]);
                }
                output[place] = stored(sum0_{{ j }});
            }
{% for i in range(1, rows) %}
            sum{{ i - 1 }}_{{ j }} = sum{{ i }}_{{ j }};
{% endfor %}
{% endfor %}
        }
    }
}
