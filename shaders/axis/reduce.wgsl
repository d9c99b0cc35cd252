{% include "shared/checked.wgsl" %}
{% include "axis/rank.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    input: Window,
    other: Window,
    output: Window,
    len: u32,
    divisor: f32,
    is_integer: u32,
    is_smallest: u32,
    is_product: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> other: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

const RUN = {{ run }}u;

// One invocation reduces one run of up to RUN consecutive positions along the axis.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let run = take_from(&index, p.runs);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let end = min(run * RUN + RUN, p.len);

{% if function == "extreme" %}
    var best = lowest_rank();
    for (var i = run * RUN; i < end; i++) {
        best = max(best, rank_of(input[at3(p.input, outer, i, inner)]));
    }
    output[at3(p.output, outer, run, inner)] = value_of(best);
{% elif function == "product" %}
    var product = 1.0;
    for (var i = run * RUN; i < end; i++) {
        product *= bitcast<f32>(input[at3(p.input, outer, i, inner)]);
    }
    output[at3(p.output, outer, run, inner)] = bitcast<u32>(product);
{% elif function == "integer" %}
    let is_product = p.is_product != 0u;
    var total = p.is_product;
    for (var i = run * RUN; i < end; i++) {
        let value = input[at3(p.input, outer, i, inner)];
        if select(sums_overflow(vec4(total), vec4(value)), products_overflow(vec4(total), vec4(value)), is_product).x {
            report_operands(total, value);
        }
        total = select(total + value, total * value, is_product);
    }
    output[at3(p.output, outer, run, inner)] = total;
{% else %}
    var sum = 0.0;
    for (var i = run * RUN; i < end; i++) {
        let value = bitcast<f32>(input[at3(p.input, outer, i, inner)]);
{% if function == "sum" %}
        sum += value;
{% elif function == "dot" %}
        sum += value * other[at3(p.other, outer, i, inner)];
{% endif %}
    }
    if p.divisor != 1.0 {
        sum = rounded_quotient(sum, p.divisor, p.output.zero);
    }
    output[at3(p.output, outer, run, inner)] = bitcast<u32>(sum);
{% endif %}
}
