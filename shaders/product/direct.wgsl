{% include "product/operands.wgsl" %}
{% include "shared/sums.wgsl" %}

{% set quads = columns // 32 %}
// The rows that one load of each lane brings.
{% set band = subgroup_size * words %}
const WORKGROUP_SIZE = 8u;
const ROWS = {{ rows }}u;
const COLUMNS = {{ columns }}u;
const CHUNK = {{ chunk }}u;
const SUBGROUP_SIZE = {{ subgroup_size }}u;
// The floats in one load. With two, a lane's rows and columns come in pairs of neighbours.
const WORDS = {{ words }}u;

// The `i`th line of a lane, where the lines of `lanes` lanes take turns.
fn own_line(i: u32, lane: u32, lanes: u32) -> u32 {
    return (i / WORDS * lanes + lane) * WORDS + i % WORDS;
}

// Where `line` of an operand begins. One past `end` stands in for the last; its sums are not stored.
fn line_at(operand: Matrix, along_terms: bool, line: u32, end: u32) -> u32 {
    let own = min(line, end - 1u);
    return operand.at + select(own / WORDS, own, along_terms) * operand.row_stride;
}

// From there to `term`.
fn term_offset(operand: Matrix, along_terms: bool, term: u32) -> u32 {
    return select(term, term / WORDS, along_terms) * operand.column_stride;
}

{% if words == 2 %}
fn pair_of(word: u64) -> vec2<f32> {
    return bitcast<vec2<f32>>(vec2(u32(word), u32(word >> 32u)));
}
{% endif %}

// Loads this round's terms of WORDS lines of the operand `x`, from this lane's `i`th on.
{% macro load(x, i) %}
    {% for k in range(0, chunk, words) %}
        {% if words == 1 %}
        let {{ x }}{{ i }}_{{ k }} = select(0.0, {{ x }}[{{ x }}_at{{ i }} + {{ x }}_offset{{ k }}], counts{{ k }});
        {% else %}
            {% set first = x ~ "_first" ~ i ~ "_" ~ k %}
            {% set second = x ~ "_second" ~ i ~ "_" ~ k %}
        // Two words hold two terms of two lines, one way round or the other.
        let {{ first }} = pair_of({{ x }}[{{ x }}_at{{ i }} + {{ x }}_offset{{ k }}]);
        let {{ second }} = pair_of({{ x }}[{{ x }}_at{{ i + 1 }} + {{ x }}_offset{{ k + 1 }}]);
        let {{ x }}{{ i }}_{{ k }} = select(0.0, {{ first }}.x, counts{{ k }});
        let {{ x }}{{ i + 1 }}_{{ k }} = select(0.0, select({{ first }}.y, {{ second }}.x, {{ x }}_along_terms), counts{{ k }});
        let {{ x }}{{ i }}_{{ k + 1 }} = select(0.0, select({{ second }}.x, {{ first }}.y, {{ x }}_along_terms), counts{{ k + 1 }});
        let {{ x }}{{ i + 1 }}_{{ k + 1 }} = select(0.0, {{ second }}.y, counts{{ k + 1 }});
        {% endif %}
    {% endfor %}
{% endmacro %}

// One workgroup computes ROWS rows of COLUMNS columns. Each lane has columns of its
// own. A CPU pays for each load whatever its width, so the lanes load different rows, and
// broadcast them.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
) {
    // The grid runs down the rows first.
    let task = task_of(workgroup.yxz, ROWS, COLUMNS);
    let end = task.start + task.depth;
    let own_rows = min(ROWS, p.rows.end - task.row);
    // Whether the floats of one load are terms of a line, and not lines of a term.
    let a_along_terms = dimension_of(p.a_stack, 3u) == 4u;
    let b_along_terms = dimension_of(p.b_stack, 3u) == 4u;
{% for i in range(rows // subgroup_size) %}
    let row{{ i }} = task.row + own_line({{ i }}u, subgroup_lane % SUBGROUP_SIZE, SUBGROUP_SIZE);
    let a_at{{ i }} = line_at(task.a, a_along_terms, row{{ i }}, p.rows.end);
{% endfor %}
{% for i in range(4 * quads) %}
    let column{{ i }} = task.column + own_line({{ i }}u, lane, WORKGROUP_SIZE);
    let b_at{{ i }} = line_at(task.b, b_along_terms, column{{ i }}, p.columns.end);
{% endfor %}

{{ declare_sums(rows * quads) }}
    var term = task.start;
    // A software driver would run a loop that tests first once more.
    if term < end { loop {
{% for k in range(chunk) %}
        let counts{{ k }} = term + {{ k }}u < end;
        let a_offset{{ k }} = term_offset(task.a, a_along_terms, min(term + {{ k }}u, end - 1u));
        let b_offset{{ k }} = term_offset(task.b, b_along_terms, min(term + {{ k }}u, end - 1u));
{% endfor %}
{% for i in range(0, 4 * quads, words) %}
{{ load("b", i) }}
{% endfor %}
{% for k in range(chunk) %}{% for q in range(quads) %}
        let quad{{ q }}_{{ k }} = vec4({% for j in range(4) %}b{{ 4 * q + j }}_{{ k }}, {% endfor %});
{% endfor %}{% endfor %}
        // The branches skip rows past the end.
{% for first in range(0, rows, band) %}
        if {{ first }}u < own_rows {
{{ load("a", first // band * words) }}
    {% for r in range(first, first + band) %}
        {% if r % subgroup_size == 0 %}
            if {{ r }}u < own_rows {
        {% endif %}
        {% for k in range(chunk) %}
                let factor{{ r }}_{{ k }} = vec4(subgroupBroadcast(a{{ r // band * words + r % words }}_{{ k }}, {{ r % band // words }}u));
        {% endfor %}
        {% for q in range(quads) %}
            {% set own = sum(r * quads + q) %}
                {{ own }} = {% for k in range(chunk) | reverse %}fma(factor{{ r }}_{{ k }}, quad{{ q }}_{{ k }}, {% endfor %}{{ own }}{{ ")" * chunk }};
        {% endfor %}
        {% if (r + 1) % subgroup_size == 0 %}
            }
        {% endif %}
    {% endfor %}
        }
{% endfor %}
        continuing {
            term += CHUNK;
            break if term >= end;
        }
    } }

    let epilogue = epilogue_of(task.part, task.batch);
{% for q in range(quads) %}
    let columns{{ q }} = vec4({% for j in range(4) %}column{{ 4 * q + j }}, {% endfor %});
    var bias{{ q }} = vec4(0.0);
{% endfor %}
    for (var i = 0u; i < own_rows; i++) {
{% for q in range(quads) %}
        if columns{{ q }}.x < epilogue.columns_end {
            if (i == 0u) | (epilogue.bias.row_stride != 0u) {
                bias{{ q }} = bias_of(epilogue, task.row + i, columns{{ q }});
            }
            finish_with(epilogue, task.row + i, columns{{ q }}, {{ sum_of_round("i", quads, q) }}, bias{{ q }});
        }
{% endfor %}
{{ next_round(rows * quads, quads) }}
    }
}
