// The entry point of a product on cooperative matrices, in f16 with f32 sums. One workgroup sums a
// square of BLOCK rows and columns, and each of four subgroups a quarter of its columns. More
// subgroups would repeat that work, and fewer give NaN, from which the host learns the
// WORKGROUP_SIZE that makes four.
//
// The kernel first defines these macros, in which `x` is "a" for the rows or "b" for the columns:
//
//     prepare()          `depth`, the terms of the sum; `x_place`, the (term, line) in the tile of this
//                        lane's first value; and `x_step`, from each of its values to the next
//     begin_round(done)  what the values of the chunk after `done` terms share
//     value(x, i)        this lane's `i`th value of that chunk, which is 0 past the last term
//     store(sums)        writes `sums`, which are at `row` and four `columns` of the square

{% include "conv/half.wgsl" %}

{% set chunk = 2048 // block %}
{% set quads = 512 // workgroup_size %}
{% set down = block // side %}
{% set across = down // 4 %}
const WORKGROUP_SIZE = {{ workgroup_size }}u;
const BLOCK = {{ block }}u;
const CHUNK = {{ chunk }}u;
const SIDE = {{ side }}u;
// Spare values at the end of each row keep a fragment's rows in different banks.
const ROW = BLOCK + 8u;

alias Left = coop_mat{{ side }}x{{ side }}<f16, A>;
alias Right = coop_mat{{ side }}x{{ side }}<f16, B>;
alias Sums = coop_mat{{ side }}x{{ side }}<f32, C>;

// A cooperative load or store checks only its first address, so each goes through these, which
// hold all that it can reach. The tiles have a row for each term of the chunk.
var<workgroup> a_tile: array<f16, CHUNK * ROW>;
var<workgroup> b_tile: array<f16, CHUNK * ROW>;
var<workgroup> finished: array<f32, 4u * SIDE * SIDE>;

// Loads the chunk after `done` terms.
{% macro fetch(done) %}
{{ begin_round(done) }}
    {% for x in ["a", "b"] %}{% for q in range(quads) %}
        let {{ x }}_values{{ q }} = vec4({% for j in range(4) %}{{ value(x, 4 * q + j) }}, {% endfor %});
    {% endfor %}{% endfor %}
{% endmacro %}

{% macro deposit() %}
    {% for x in ["a", "b"] %}{% for q in range(quads) %}
        let {{ x }}_halves{{ q }} = to_half({{ x }}_values{{ q }});
        {% for j in range(4) %}
        {{ x }}_tile[dot({{ x }}_place + {{ 4 * q + j }}u * {{ x }}_step, vec2(ROW, 1u))] = {{ x }}_halves{{ q }}[{{ j }}];
        {% endfor %}
    {% endfor %}{% endfor %}
{% endmacro %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let quarter = subgroup % 4u;
{{ prepare() }}
    if depth > 0u {
{{ fetch("0u") }}
{{ deposit() }}
    }

{% for f in range(down * across) %}
    var sums{{ f }} = Sums();
{% endfor %}
    for (var done = 0u; done < depth; done += CHUNK) {
        workgroupBarrier();
{{ fetch("done + CHUNK") }}
        for (var k = 0u; k < CHUNK; k += SIDE) {
{% for n in range(across) %}
            let right{{ n }} = coopLoadT<Right>(&b_tile[k * ROW + quarter * (BLOCK / 4u) + {{ n }}u * SIDE], ROW);
{% endfor %}
{% for m in range(down) %}
            let left{{ m }} = coopLoad<Left>(&a_tile[k * ROW + {{ m }}u * SIDE], ROW);
    {% for n in range(across) %}
            sums{{ m * across + n }} = coopMultiplyAdd(left{{ m }}, right{{ n }}, sums{{ m * across + n }});
    {% endfor %}
{% endfor %}
        }
        workgroupBarrier();
{{ deposit() }}
    }

    // Each round writes every quarter's first fragment, and moves the others up.
    for (var f = 0u; f < {{ down * across }}u; f++) {
        coopStoreT(sums0, &finished[quarter * SIDE * SIDE], SIDE);
        workgroupBarrier();
        for (var cell = lane; cell < SIDE * SIDE; cell += WORKGROUP_SIZE) {
            let row = f / {{ across }}u * SIDE + cell / SIDE;
            let columns = f % {{ across }}u * SIDE + cell % SIDE + vec4(0u, 1u, 2u, 3u) * (BLOCK / 4u);
            let own = vec4({% for j in range(4) %}finished[{{ j }}u * SIDE * SIDE + cell], {% endfor %});
            let sums_bits = select(bitcast<vec4<u32>>(own), vec4(0x7fc00000u), subgroups < 4u);
{{ store("bitcast<vec4<f32>>(sums_bits)") }}
        }
        workgroupBarrier();
{% for f in range(1, down * across) %}
        sums{{ f - 1 }} = sums{{ f }};
{% endfor %}
    }
}
