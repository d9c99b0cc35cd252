{% include "product/operands.wgsl" %}
{% include "conv/half.wgsl" %}

{% set own_quads = 2 if block > 32 else 1 %}
{% set chunk = 16 // own_quads %}
{% set lanes = block // 4 // own_quads %}
{% set fetches = block // 4 * chunk // (lanes * lanes) %}
const BLOCK = {{ block }}u;
const CHUNK = {{ chunk }}u;
const QUADS = BLOCK / 4u;
// Lanes form a square of this side.
const LANES = {{ lanes }}u;
const WORKGROUP_SIZE = LANES * LANES;
// A vector holds four rows or columns that are this far apart. So neighbouring lanes touch
// neighbouring addresses, along whichever axis an operand is contiguous.
const SPREAD = vec4(0u, 1u, 2u, 3u) * QUADS;

// One term of the chunk. The reading lane has a dimension of its own, so that one bounds check
// serves all its reads.
struct Term {
    quads: array<array<vec4<{{ "f16" if half else "f32" }}>, LANES>, {{ own_quads }}>,
    // Keeps the lanes that fill one column of the tile in different banks.
    spare: vec4<{{ "f16" if half else "f32" }}>,
}

var<workgroup> a_tile: array<Term, CHUNK>;
var<workgroup> b_tile: array<Term, CHUNK>;

// The term and the vector that this one of the fetches of eight terms is for.
fn place_of(operand: Matrix, fetch: u32) -> vec2<u32> {
    let along_terms = vec2(fetch % 8u, fetch / 8u % QUADS);
    return select(vec2(fetch / QUADS % 8u, fetch % QUADS), along_terms, operand.column_stride == 1u);
}

{% macro fetched(x, i, offset) -%}
    vec4({% for j in range(4) %}{{ x }}[{{ x }}_at{{ i }}[{{ j }}] + {{ offset }}], {% endfor %})
{%- endmacro %}

{% macro deposit(x, i, values) -%}
    {{ x }}_tile[{{ x }}_place{{ i }}.x].quads[{{ x }}_place{{ i }}.y / LANES][{{ x }}_place{{ i }}.y % LANES] = {{ "to_half" if half else "" }}({{ values }});
{%- endmacro %}

// One workgroup computes BLOCK rows of BLOCK columns, through workgroup memory.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let task = task_of(workgroup, BLOCK, BLOCK);
    let column_lane = lane % LANES;
    let row_lane = lane / LANES % LANES;
    // The first chunk is the one that may be short, so the loop masks nothing.
    let short = (task.depth - 1u) % CHUNK + 1u;

{% for x, line, span in [["a", "row", "rows"], ["b", "column", "columns"]] %}
    let {{ x }}_stride = task.{{ x }}.column_stride;
    {% for i in range(fetches) %}
    // In a longer chunk a lane keeps its lines, which saves it their addresses.
    let {{ x }}_place{{ i }} = place_of(task.{{ x }}, {{ i }}u * WORKGROUP_SIZE % (8u * QUADS) + lane) + vec2({{ i }}u * (CHUNK - 8u), 0u);
    // A line past the end stands in for the last; its sums are not stored.
    let {{ x }}_lines{{ i }} = min(task.{{ line }} + {{ x }}_place{{ i }}.y + SPREAD, vec4(p.{{ span }}.end - 1u));
    let {{ x }}_at{{ i }} = element_at(task.{{ x }}, 0u, task.start) + {{ x }}_lines{{ i }} * task.{{ x }}.row_stride;
    var {{ x }}_next{{ i }} = (short + {{ x }}_place{{ i }}.x) * {{ x }}_stride;
    if task.depth > 0u {
        let offset = min({{ x }}_place{{ i }}.x, short - 1u) * {{ x }}_stride;
        let values = select(vec4(0.0), {{ fetched(x, i, "offset") }}, {{ x }}_place{{ i }}.x < short);
        {{ deposit(x, i, "values") }}
    }
    {% endfor %}
{% endfor %}

{% for i in range(4 * own_quads * own_quads) %}
    var sum{{ i }} = vec4(0.0);
{% endfor %}
    for (var remaining = div_ceil(task.depth, CHUNK); remaining > 0u; remaining--) {
        workgroupBarrier();
        // The last round fetches the last term again, which needs no branch.
{% for x in ["a", "b"] %}{% for i in range(fetches) %}
        let {{ x }}_offset{{ i }} = min({{ x }}_next{{ i }}, (task.depth - 1u) * {{ x }}_stride);
        let {{ x }}_values{{ i }} = {{ fetched(x, i, x ~ "_offset" ~ i) }};
        {{ x }}_next{{ i }} += CHUNK * {{ x }}_stride;
{% endfor %}{% endfor %}
{% for k in range(chunk) %}
    {% for q in range(own_quads) %}
        let a{{ k }}_{{ q }} = vec4<f32>(a_tile[{{ k }}].quads[{{ q }}][row_lane]);
        let b{{ k }}_{{ q }} = vec4<f32>(b_tile[{{ k }}].quads[{{ q }}][column_lane]);
    {% endfor %}
    {% for r in range(4 * own_quads) %}{% for q in range(own_quads) %}
        sum{{ r * own_quads + q }} = fma(vec4(a{{ k }}_{{ r // 4 }}[{{ r % 4 }}]), b{{ k }}_{{ q }}, sum{{ r * own_quads + q }});
    {% endfor %}{% endfor %}
{% endfor %}
        workgroupBarrier();
{% for x in ["a", "b"] %}{% for i in range(fetches) %}
        {{ deposit(x, i, x ~ "_values" ~ i) }}
{% endfor %}{% endfor %}
    }

    // Each round writes the first vector of sums and moves the others up, which keeps the code short.
    let epilogue = epilogue_of(task.part, task.batch);
    for (var i = 0u; i < {{ 4 * own_quads * own_quads }}u; i++) {
        let r = i / {{ own_quads }}u;
        let row = task.row + r / 4u * LANES + row_lane + r % 4u * QUADS;
        let columns = task.column + i % {{ own_quads }}u * LANES + column_lane + SPREAD;
        if (row < p.rows.end) & (columns.x < p.columns.end) {
            finish(epilogue, row, columns, sum0);
        }
{% for i in range(1, 4 * own_quads * own_quads) %}
        sum{{ i - 1 }} = sum{{ i }};
{% endfor %}
    }
}
