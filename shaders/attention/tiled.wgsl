{% include "attention/online.wgsl" %}
{% include "conv/half.wgsl" %}

{% set row_lanes = workgroup_size // 16 %}
{% set own_quads = rows // 4 // row_lanes %}
{% set fetches = 256 // workgroup_size %}
{% set group = 4 %}
{% set Operand = "f16" if half else "f32" %}
const WORKGROUP_SIZE = {{ workgroup_size }}u;
// A row is shared by LANES lanes. Each has four of a round's KEYS keys, and four columns.
const LANES = 16u;
const ROW_LANES = {{ row_lanes }}u;
const KEYS = 4u * LANES;
// The terms that the tiles hold at once.
const CHUNK = LANES;
// A vector holds four rows that are QUADS apart, or four keys or columns that are LANES apart. So
// neighbouring lanes touch neighbouring addresses, along whichever axis an operand is contiguous.
const QUADS = ROWS / 4u;
const FOUR = vec4(0u, 1u, 2u, 3u);

// Both products go through the same tiles: `left` has queries and then weights, and `right` has
// keys and then values.
{% if cooperative is defined %}
    {% set fragments = 16 // side %}
const SIDE = {{ side }}u;
// Spare values at the end of each line keep a fragment's lines in different banks.
const TILE_LINE = 72u;
const SUMS_LINE = 36u;

alias Right = coop_mat{{ side }}x{{ side }}<f16, A>;
alias Left = coop_mat{{ side }}x{{ side }}<f16, B>;
alias Sums = coop_mat{{ side }}x{{ side }}<f32, C>;

// A cooperative load or store checks only its first address, so each goes through these, which
// hold all that it can reach. `finished` has half of the rows, with a line for each key or column.
var<workgroup> left: array<f16, CHUNK * TILE_LINE>;
var<workgroup> right: array<f16, CHUNK * TILE_LINE>;
var<workgroup> finished: array<f32, KEYS * SUMS_LINE>;

    {% for name, index in [["left", "4u * quad + "], ["right", "quad + LANES * "]] %}
fn deposit_{{ name }}(term: u32, quad: u32, values: Floats) {
    let rounded = to_half(values);
        {% for i in range(4) %}
    {{ name }}[term * TILE_LINE + {{ index }}{{ i }}u] = rounded[{{ i }}];
        {% endfor %}
}
    {% endfor %}

fn finished_at(line: u32, quad: u32) -> Floats {
    let at = line * SUMS_LINE + quad % 8u * 4u;
    return vec4(finished[at], finished[at + 1u], finished[at + 2u], finished[at + 3u]);
}

fn post(lane: u32, quad: u32, values: Floats) {
    {% for i in range(4) %}
    finished[(lane + quad / 8u * LANES) * SUMS_LINE + quad % 8u * 4u + {{ i }}u] = values[{{ i }}];
    {% endfor %}
}

fn posted(lane: u32, quad: u32) -> Floats {
    return finished_at(lane + quad / 8u * LANES, quad);
}
{% else %}
// The terms that one round of a loop multiplies.
const GROUP = {{ group }}u;
// The spare vector of each term keeps the lanes that fill one column of a tile in different banks.
var<workgroup> left: array<array<array<vec4<{{ Operand }}>, QUADS + 1u>, GROUP>, CHUNK / GROUP>;
var<workgroup> right: array<array<array<vec4<{{ Operand }}>, LANES + 1u>, GROUP>, CHUNK / GROUP>;
var<workgroup> board: array<array<Floats, QUADS + 1u>, LANES>;

    {% for name in ["left", "right"] %}
fn deposit_{{ name }}(term: u32, quad: u32, values: Floats) {
    {{ name }}[term / GROUP][term % GROUP][quad] = {{ "to_half" if half else "" }}(values);
}
    {% endfor %}

// How the lanes of a row tell each other of their largest scores and their totals.
fn post(lane: u32, quad: u32, values: Floats) {
    board[lane][quad] = values;
}

fn posted(lane: u32, quad: u32) -> Floats {
    return board[lane][quad];
}
{% endif %}

// The term and the vector that this one of a tile's fetches is for.
fn place_of(operand: Matrix, quads: u32, fetch: u32) -> vec2<u32> {
    let along_terms = vec2(fetch % CHUNK, fetch / CHUNK % quads);
    return select(vec2(fetch / quads % CHUNK, fetch % quads), along_terms, operand.column_stride == 1u);
}

// One term of four lines. `start` and `end` have a term and a line, and the last of each stands in
// for those past it.
{% for name, spread in [["query", "QUADS"], ["key", "LANES"], ["value", "LANES"]] %}
fn fetch_{{ name }}(operand: Matrix, start: vec2<u32>, end: vec2<u32>) -> Floats {
    let lines = min(start.y + FOUR * {{ spread }}, vec4(end.y - 1u));
    let at = element_at(operand, 0u, min(start.x, end.x - 1u)) + lines * operand.row_stride;
    return vec4({{ name }}[at.x], {{ name }}[at.y], {{ name }}[at.z], {{ name }}[at.w]);
}
{% endfor %}

{% macro fetch_terms(term, first) %}
    {% for i in range(own_quads) %}
        next_query{{ i }} = fetch_query(task.query, vec2({{ term }}, task.row) + query_place{{ i }}, vec2(p.depth, p.rows.end));
    {% endfor %}
    {% for i in range(fetches) %}
        next_key{{ i }} = fetch_key(task.key, vec2({{ term }}, {{ first }}) + key_place{{ i }}, vec2(p.depth, task.keys_end));
    {% endfor %}
{% endmacro %}

{% macro fetch_values(first) %}
    {% for i in range(fetches) %}
        next_value{{ i }} = fetch_value(by_column, vec2({{ first }}, task.column) + value_place{{ i }}, vec2(task.keys_end, p.columns.end));
    {% endfor %}
{% endmacro %}

// Puts what was fetched into a tile, with zeros for the terms from `end` on.
{% macro deposit(tile, name, count, term, end) %}
    {% for i in range(count) %}
        {% set place = name ~ "_place" ~ i %}
            deposit_{{ tile }}({{ place }}.x, {{ place }}.y, select(ZEROS, next_{{ name }}{{ i }}{{ " * p.query_scale" if name == "query" else "" }}, {{ term }} + {{ place }}.x < {{ end }}));
    {% endfor %}
{% endmacro %}

// These three add the product of the tiles to the vectors `name`. With matrices, each of four
// subgroups has a quarter of the keys or columns, and more subgroups repeat that work.
{% macro begin(name) %}
    {% if cooperative is defined %}{% for m in range(16 // side) %}{% for n in range(rows // side) %}
        var {{ name }}_part{{ m }}_{{ n }} = Sums();
    {% endfor %}{% endfor %}{% endif %}
{% endmacro %}

{% macro multiply(name, terms) %}
    {% if cooperative is defined %}
            for (var k = 0u; k < min(CHUNK, {{ terms }}); k += SIDE) {
        {% for m in range(16 // side) %}
                let right{{ m }} = coopLoad<Right>(&right[k * TILE_LINE + quarter + {{ m }}u * SIDE], TILE_LINE);
        {% endfor %}
        {% for n in range(rows // side) %}
                let left{{ n }} = coopLoadT<Left>(&left[k * TILE_LINE + {{ n }}u * SIDE], TILE_LINE);
            {% for m in range(16 // side) %}
                {{ name }}_part{{ m }}_{{ n }} = coopMultiplyAdd(right{{ m }}, left{{ n }}, {{ name }}_part{{ m }}_{{ n }});
            {% endfor %}
        {% endfor %}
            }
    {% else %}
            for (var group = 0u; group < div_ceil(min(CHUNK, {{ terms }}), GROUP); group++) {
        {% for k in range(group) %}
                let right{{ k }} = Floats(right[group][{{ k }}][lane]);
            {% for q in range(own_quads) %}
                let left{{ k }}_{{ q }} = Floats(left[group][{{ k }}][quad{{ q }}]);
                {% for j in range(4) %}
                {{ name }}{{ q }}_{{ j }} = fma(left{{ k }}_{{ q }}, vec4(right{{ k }}[{{ j }}]), {{ name }}{{ q }}_{{ j }});
                {% endfor %}
            {% endfor %}
        {% endfor %}
            }
    {% endif %}
{% endmacro %}

{% macro end(name) %}
    {% if cooperative is defined %}{% for h in range(2) %}
        {% for m in range(16 // side) %}{% for n in range(32 // side) %}
        coopStoreT({{ name }}_part{{ m }}_{{ h * (32 // side) + n }}, &finished[(quarter + {{ m }}u * SIDE) * SUMS_LINE + {{ n }}u * SIDE], SUMS_LINE);
        {% endfor %}{% endfor %}
        workgroupBarrier();
        {% set q = h % own_quads %}
        if quad{{ q }} / 8u == {{ h }}u {
        {% for j in range(4) %}
            {{ name }}{{ q }}_{{ j }} += finished_at(lane + {{ j }}u * LANES, quad{{ q }});
        {% endfor %}
        }
        workgroupBarrier();
    {% endfor %}{% endif %}
{% endmacro %}

// Attention through workgroup memory. Each chunk is fetched while the one before is multiplied.
// No loop has a length that a compiler knows, since it would take long to unroll them.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) index: u32,
{% if cooperative is defined %}
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
{% endif %}
) {
    let task = task_of(workgroup);
    let lane = index % LANES;
{% if cooperative is defined %}
    let quarter = subgroup % 4u * 16u;
{% endif %}
    let by_column = Matrix(task.value.at, task.value.column_stride, task.value.row_stride, true);
{% for q in range(own_quads) %}
    let quad{{ q }} = {{ q }}u * ROW_LANES + index / LANES % ROW_LANES;
    let rows{{ q }} = task.row + quad{{ q }} + FOUR * QUADS;
    let query_place{{ q }} = place_of(task.query, QUADS, {{ q }}u * WORKGROUP_SIZE + index);
    var next_query{{ q }} = ZEROS;
    var largest{{ q }} = LOWEST;
    // Of this lane's keys only.
    var total{{ q }} = ZEROS;
    {% for j in range(4) %}
    var sum{{ q }}_{{ j }} = ZEROS;
    {% endfor %}
{% endfor %}
{% for i in range(fetches) %}
    let key_place{{ i }} = place_of(task.key, LANES, {{ i }}u * WORKGROUP_SIZE + index);
    let value_place{{ i }} = place_of(by_column, LANES, {{ i }}u * WORKGROUP_SIZE + index);
    var next_key{{ i }} = ZEROS;
    var next_value{{ i }} = ZEROS;
{% endfor %}
    if p.keys.start < task.keys_end {
{{ fetch_terms("0u", "p.keys.start") }}
{{ fetch_values("p.keys.start") }}
    }

    for (var first = p.keys.start; first < task.keys_end; first += KEYS) {
{% for q in range(own_quads) %}{% for j in range(4) %}
        var product{{ q }}_{{ j }} = ZEROS;
{% endfor %}{% endfor %}
{{ begin("product") }}
        for (var term = 0u; term < p.depth; term += CHUNK) {
{{ deposit("left", "query", own_quads, "term", "p.depth") }}
{{ deposit("right", "key", fetches, "term", "p.depth") }}
            workgroupBarrier();
            let next = select(vec2(0u, first + KEYS), vec2(term + CHUNK, first), term + CHUNK < p.depth);
{{ fetch_terms("next.x", "next.y") }}
{{ multiply("product", "p.depth - term") }}
            workgroupBarrier();
        }
{{ end("product") }}

        // Each round takes the first product, moves the others down, and puts its score last.
{% for q in range(own_quads) %}
        let before{{ q }} = largest{{ q }};
    {% for j in range(4) %}
        var scores{{ q }}_{{ j }} = words(product{{ q }}_{{ j }});
    {% endfor %}
{% endfor %}
        for (var key_index = first; key_index < first + KEYS + p.output.zero; key_index += LANES) {
{% for q in range(own_quads) %}
            let scores{{ q }} = scores_of(task, rows{{ q }}, key_index + lane, floats(scores{{ q }}_0));
            largest{{ q }} = max(largest{{ q }}, finite_or_lowest(scores{{ q }}));
    {% for j in range(1, 4) %}
            scores{{ q }}_{{ j - 1 }} = scores{{ q }}_{{ j }};
    {% endfor %}
            scores{{ q }}_3 = scores{{ q }};
{% endfor %}
        }
{% for q in range(own_quads) %}
        post(lane, quad{{ q }}, largest{{ q }});
{% endfor %}
        workgroupBarrier();
        for (var other = 0u; other < min(LANES, task.keys_end - first); other++) {
{% for q in range(own_quads) %}
            largest{{ q }} = max(largest{{ q }}, posted(other, quad{{ q }}));
{% endfor %}
        }
{% for q in range(own_quads) %}
        let factor{{ q }} = rescaling(before{{ q }}, largest{{ q }});
        total{{ q }} *= factor{{ q }};
    {% for j in range(4) %}
        sum{{ q }}_{{ j }} *= factor{{ q }};
    {% endfor %}
{% endfor %}

        // Each chunk takes every lane's first key, and moves the others down.
{{ begin("sum") }}
        for (var term = first; term < min(first + KEYS, task.keys_end); term += CHUNK) {
{% for q in range(own_quads) %}
            let weights{{ q }} = weights_of(scores{{ q }}_0, largest{{ q }});
            total{{ q }} += weights{{ q }};
            deposit_left(lane, quad{{ q }}, weights{{ q }});
    {% for j in range(1, 4) %}
            scores{{ q }}_{{ j - 1 }} = scores{{ q }}_{{ j }};
    {% endfor %}
{% endfor %}
{{ deposit("right", "value", fetches, "term", "task.keys_end") }}
            workgroupBarrier();
{{ fetch_values("term + CHUNK") }}
{{ multiply("sum", "task.keys_end - term") }}
            workgroupBarrier();
        }
{{ end("sum") }}
    }

{% for q in range(own_quads) %}
    post(lane, quad{{ q }}, total{{ q }});
{% endfor %}
    workgroupBarrier();
    // Lane q ends the softmax of the `q`th vector of rows.
    if lane < {{ own_quads }}u {
        let quad = quad0 + lane * ROW_LANES;
        var total = ZEROS;
        for (var other = 0u; other < min(LANES, len(p.keys)); other++) {
            total += posted(other, quad);
        }
        let largest = select(largest0, largest{{ own_quads - 1 }}, lane == 1u);
        let factors = join_launches(task, task.row + quad + FOUR * QUADS, largest, total);
        post(0u, quad, factors.own);
        post(1u, quad, factors.earlier);
    }
    workgroupBarrier();

    // Each round stores the first vector of sums and moves the others down, which keeps the code short.
    let destination = matrix_of(p.output, p.output_stack, task.batch);
    for (var i = 0u; i < {{ 4 * own_quads }}u + p.output.zero; i++) {
        let quad = quad0 + i / 4u * ROW_LANES;
        let column = task.column + lane + i % 4u * LANES;
        if column < p.columns.end {
            let factors = Factors(posted(0u, quad), posted(1u, quad));
{% if cooperative is defined %}
            // Fewer subgroups leave a part undone.
            sum0_0 = with_bits(sum0_0, NANS, Flags(subgroups < 4u));
{% endif %}
            finish(destination, task.row + quad + FOUR * QUADS, column, factors, sum0_0);
        }
{% for i in range(1, 4 * own_quads) %}
        sum{{ (i - 1) // 4 }}_{{ (i - 1) % 4 }} = sum{{ i // 4 }}_{{ i % 4 }};
{% endfor %}
    }
}
