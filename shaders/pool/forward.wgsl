{% include "shared/order.wgsl" %}
{% include "shared/window_member.wgsl" %}
{% include "pool/window.wgsl" %}

struct Params {
    planes: Span,
    rows: Span,
    columns: Span,
    window_rows: Span,
    window_columns: Span,
    input: Window,
    output: Window,
    indices: Window,
    size: vec2<u32>,
    kernel: vec2<u32>,
    stride: vec2<u32>,
    dilation: vec2<u32>,
    before: vec2<u32>,
    counted_start: vec2<u32>,
    counted_end: vec2<u32>,
    team_bits: vec2<u32>,
    first: u32,
    last: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;
@group(0) @binding(2) var<storage, read_write> indices: array<u32>;

{% if function == "average" %}
// Sums are made in runs of this many terms, which keeps a large window accurate.
const RUN = 128u;

{{ team_addition("f32") }}
{% elif function == "max" %}
// The `order_of` a value, and its cell.
alias Maximum = vec2<i32>;

// The parts of a window do not come in row-major order, so ties look at the cell.
fn better(a: Maximum, b: Maximum) -> Maximum {
    return select(a, b, (b.x > a.x) | ((b.x == a.x) & (b.y < a.y)));
}

{{ team_join("team_best", "Maximum", "better") }}
{% endif %}

// One team computes one output, over this launch's part of its window.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x);
    var index = member.window;
    let column = take_from(&index, p.columns);
    let row = take_from(&index, p.rows);
    // An invocation past the end must still meet the barriers.
    let is_wanted = index < len(p.planes);
    let plane = p.planes.start + index;
    let corner = vec2(row, column) * p.stride;
    let first_tap = max(vec2(p.window_rows.start, p.window_columns.start), taps_before(corner, p.before)) + member.offset;
    let end_tap = min(vec2(p.window_rows.end, p.window_columns.end), taps_before(corner, p.before + p.size));
    let step = dilation() * member.step;
    let low = corner + first_tap * dilation() - p.before;
    let high = select(low, corner + (end_tap - 1u) * dilation() + 1u - p.before, (end_tap > first_tap) & vec2(is_wanted));
    let stores = is_wanted & (member.team.lane == 0u);
    let at = at3(p.output, plane, row, column);

{% if function == "average" %}
    var sum = 0.0;
    var run = 0.0;
    var terms = 0u;
    for (var y = low.x; y < high.x; y += step.x) {
        for (var x = low.y; x < high.y; x += step.y) {
            run += bitcast<f32>(input[at3(p.input, plane, y, x)]);
            terms++;
            if terms % RUN == 0u {
                sum += run;
                run = 0.0;
            }
        }
    }
    sum = team_sum(member.team, sum + run);
    if !stores {
        return;
    }
    if p.first == 0u {
        sum += bitcast<f32>(output[at]);
    }
    if p.last != 0u {
        sum = rounded_quotient(sum, divisor(vec2(row, column)), p.output.zero);
    }
    output[at] = bitcast<u32>(sum);
{% elif function == "max" %}
    var best = Maximum(BELOW_ALL, 0);
    for (var y = low.x; y < high.x; y += step.x) {
        for (var x = low.y; x < high.y; x += step.y) {
            best = better(best, Maximum(order_of(input[at3(p.input, plane, y, x)]), i32(y * p.size.y + x)));
        }
    }
    best = team_best(member.team, best);
    if !stores {
        return;
    }
    if p.first == 0u {
        // A part that was all padding left a NaN of its own, which no input can give.
        let earlier = select(order_of(output[at]), BELOW_ALL, output[at] == bits_of(BELOW_ALL));
        best = better(best, Maximum(earlier, {% if has_indices %}i32(indices[at3(p.indices, plane, row, column)]){% else %}0{% endif %}));
    }
    output[at] = bits_of(best.x);
{% if has_indices %}
    indices[at3(p.indices, plane, row, column)] = u32(best.y);
{% endif %}
{% endif %}
}
