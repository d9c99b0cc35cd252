struct Params {
    runs: Span,
    rows: Span,
    columns: Span,
    offsets: Span,
    left: Window,
    right: Window,
    sums: Window,
    run: u32,
    pixels: u32,
}

@group(0) @binding(0) var<storage, read> left: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> right: array<vec4<f32>>;
// A matrix for each run, with a row for each label.
@group(0) @binding(2) var<storage, read_write> sums: array<vec4<f32>>;

fn add_block(run: u32, row: u32, column: u32, block: mat4x4<f32>) {
    if (row < p.rows.end) & (column < p.columns.end) {
{% for k in range(4) %}
        sums[at3(p.sums, run, 4u * row + {{ k }}u, column)] += block[{{ k }}];
{% endfor %}
    }
}

// One invocation adds the outer products of one run of pixels, for two quads of each field.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = p.columns.start + 2u * take(&index, div_ceil(len(p.columns), 2u));
    let row = p.rows.start + 2u * take(&index, div_ceil(len(p.rows), 2u));
    if index >= len(p.runs) {
        return;
    }
    let run = p.runs.start + index;
{% for i in range(2) %}{% for j in range(2) %}
    var sum{{ i }}{{ j }} = mat4x4<f32>();
{% endfor %}{% endfor %}
    let end = min(run * p.run + p.offsets.end, p.pixels);
    for (var pixel = run * p.run + p.offsets.start; pixel < end; pixel++) {
{% for i in range(2) %}
        let a{{ i }} = left[at2(p.left, pixel, min(row + {{ i }}u, p.rows.end - 1u))];
        let b{{ i }} = right[at2(p.right, pixel, min(column + {{ i }}u, p.columns.end - 1u))];
{% endfor %}
{% for i in range(2) %}{% for j in range(2) %}
        sum{{ i }}{{ j }} += mat4x4({% for k in range(4) %}a{{ i }}[{{ k }}] * b{{ j }}, {% endfor %});
{% endfor %}{% endfor %}
    }
{% for i in range(2) %}{% for j in range(2) %}
    add_block(run, row + {{ i }}u, column + {{ j }}u, sum{{ i }}{{ j }});
{% endfor %}{% endfor %}
}
