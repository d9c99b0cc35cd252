// What the fused kernels share: the softmax of rows whose scores come a few at a time.
//
// A row keeps its largest score so far, the total of its weights, and its weighted sums of values.
// The weights are relative to that score, so the others are rescaled whenever it rises. A vector
// holds four rows.

{% include "attention/mask.wgsl" %}
{% include "attention/empty_rows.wgsl" %}

struct Params {
    outer: Span,
    inner: Span,
    rows: Span,
    columns: Span,
    keys: Span,
{% for name in ["query", "key", "value", "mask", "output"] %}
    {{ name }}: Window,
    {{ name }}_stack: Stack,
{% endfor %}
    running: Window,
    masking: Masking,
    depth: u32,
    // The scale is the product of these two.
    query_scale: f32,
    product_scale: f32,
    // The weight of a row's largest score.
    unit: f32,
    empty_rows: u32,
    first: u32,
    last: u32,
}

{% set Word = "u64" if words is defined and words == 2 else "f32" %}
@group(0) @binding(1) var<storage, read> query: array<f32>;
@group(0) @binding(2) var<storage, read> key: array<{{ Word }}>;
@group(0) @binding(3) var<storage, read> value: array<{{ Word }}>;
// Where keys are split between launches, each row's largest score and total, for each tile of
// columns. The output then holds its sums.
@group(0) @binding(4) var<storage, read_write> running: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;

// One workgroup computes ROWS rows of COLUMNS columns.
const ROWS = {{ rows }}u;
const COLUMNS = {{ columns }}u;
const LOWEST = Floats(-0x1.fffffep127f);

struct Task {
    query: Matrix,
    key: Matrix,
    value: Matrix,
    mask: Matrix,
    batch: vec2<u32>,
    row: u32,
    column: u32,
    keys_end: u32,
}

fn task_of(workgroup: vec3<u32>) -> Task {
    let batch = vec2(p.outer.start + workgroup.z / len(p.inner), p.inner.start + workgroup.z % len(p.inner));
    // The last rows start first, since a causal mask leaves them the most keys.
    let row = p.rows.start + (div_ceil(len(p.rows), ROWS) - 1u - workgroup.x) * ROWS;
    return Task(
{% for name in ["query", "key", "value", "mask"] %}
        matrix_of(p.{{ name }}, p.{{ name }}_stack, batch),
{% endfor %}
        batch,
        row,
        p.columns.start + workgroup.y * COLUMNS,
        visible_end(own_rows(vec4(row + ROWS - 1u)), p.keys.end).x,
    );
}

// A row past the end stands in for the last; its results are not stored.
fn own_rows(rows: vec4<u32>) -> vec4<u32> {
    return min(rows, vec4(p.rows.end - 1u));
}

// The scores of one key, from its `products` with the queries of `rows`.
fn scores_of(task: Task, rows: vec4<u32>, key_index: u32, products: Floats) -> Words {
    let own = own_rows(rows);
    var scores = words(products * p.product_scale);
    if task.mask.present {
        let at = element_at(task.mask, 0u, min(key_index, p.keys.end - 1u)) + own * task.mask.row_stride;
        scores = masked(floats(scores), Words(mask[at.x], mask[at.y], mask[at.z], mask[at.w]));
    }
    return select(HIDDEN, scores | Words(p.output.zero), vec4(key_index) < visible_end(own, p.keys.end));
}

fn finite_or_lowest(scores: Words) -> Floats {
    return floats(select(scores, words(LOWEST), (scores & INFINITIES) == INFINITIES));
}

// exp(lower - higher), for finite values of any size.
fn ratio(lower: Floats, higher: Floats) -> Floats {
    return exp(max(lower - higher, Floats(-104.0)));
}

// What weights are multiplied by when the largest score goes from `before` to `after`. WGSL does
// not promise that exp(0) is 1, and the errors of many rounds would add up.
fn rescaling(before: Floats, after: Floats) -> Floats {
    return select(ratio(before, after), ONES, before == after);
}

// A score that is NaN or plus infinity has a weight of NaN, which makes its row NaN.
fn weights_of(scores: Words, largest: Floats) -> Floats {
    let weights = ratio(finite_or_lowest(scores), largest) * p.unit;
    return with_bits(weights, select(NANS, Words(0u), scores == HIDDEN), (scores & INFINITIES) == INFINITIES);
}

// The factors of this launch's sums and of the earlier ones. A row whose `own` is ZEROED gives 0.
struct Factors {
    own: Floats,
    earlier: Floats,
}

const ZEROED = Words(0xbf800000u);

// Joins this launch's softmax to that of the earlier ones. Only one invocation calls it for a row.
fn join_launches(task: Task, rows: vec4<u32>, own_largest: Floats, own_total: Floats) -> Factors {
    let largest_at = at5(p.running, task.batch.x, task.batch.y, task.column / COLUMNS, 0u, 0u) + own_rows(rows);
    let total_at = largest_at + p.running.strides.w;
    var earlier_largest = LOWEST;
    var earlier_total = ZEROS;
    if p.first == 0u {
{% for name in ["largest", "total"] %}
        earlier_{{ name }} = vec4({% for i in range(4) %}running[{{ name }}_at[{{ i }}]], {% endfor %});
{% endfor %}
    }
    let largest = max(own_largest, earlier_largest);
    let own = rescaling(own_largest, largest);
    let earlier = rescaling(earlier_largest, largest);
    let total = own * own_total + earlier * earlier_total;
    if p.last == 0u {
{% for i in range(4) %}
        if rows[{{ i }}] < p.rows.end {
            running[largest_at[{{ i }}]] = largest[{{ i }}];
            running[total_at[{{ i }}]] = total[{{ i }}];
        }
{% endfor %}
        return Factors(own, earlier);
    }
    let is_empty = are_zero(total);
    let inverse = 1.0 / select(total, ONES, is_empty);
    let undefined = with_bits(own * inverse, NANS, is_empty | are_nan(total));
    return Factors(with_bits(undefined, ZEROED, are_zeroed(is_empty, are_nan(total))), earlier * inverse);
}

// Stores the `sums` of `rows` for one column.
fn finish(matrix: Matrix, rows: vec4<u32>, column: u32, factors: Factors, sums: Floats) {
    let at = element_at(matrix, 0u, column) + own_rows(rows) * matrix.row_stride;
    var results = sums * factors.own;
    if p.first == 0u {
        results += vec4(output[at.x], output[at.y], output[at.z], output[at.w]) * factors.earlier;
    }
    results = with_bits(results, Words(0u), (words(factors.own) | Words(p.output.zero)) == ZEROED);
{% for i in range(4) %}
    if rows[{{ i }}] < p.rows.end {
        output[at[{{ i }}]] = results[{{ i }}];
    }
{% endfor %}
}
