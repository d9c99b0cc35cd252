{% include "index/lines.wgsl" %}

struct Params {
    outer: Span,
    places: Span,
    inner: Span,
    taps: Span,
    input: Window,
    starts: Window,
    weights: Window,
    output: Window,
    along_outer: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
// One table, bound twice: each place has the position of its first tap, and then its weights.
@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

// Sums are made in runs of this many terms, which keeps a long one accurate.
const RUN = {{ run }}u;

// One invocation computes one place on a few lines, over this launch's part of its taps.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let lines = lines_of(id.x);
    if !has_line(lines.first) {
        return;
    }
    let start = starts[at2(p.starts, lines.place, 0u)];
{% for i in range(each) %}
    // A line past the end repeats the first, and is not stored.
    let wanted{{ i }} = lines.first + {{ i }}u * lines.step;
    let line{{ i }} = select(lines.first, wanted{{ i }}, has_line(wanted{{ i }}));
    var sum{{ i }} = 0.0;
{% endfor %}
    for (var run = p.taps.start; run < p.taps.end; run += RUN) {
{% for i in range(each) %}
        var part{{ i }} = 0.0;
{% endfor %}
        for (var tap = run; tap < min(run + RUN, p.taps.end); tap++) {
            let weight = weights[at2(p.weights, lines.place, tap + 1u)];
            // A tap with no weight may lie outside, and must not spread a NaN.
            if weight != 0.0 {
{% for i in range(each) %}
                part{{ i }} += weight * input[at3(p.input, line{{ i }}.x, start + tap, line{{ i }}.y)];
{% endfor %}
            }
        }
{% for i in range(each) %}
        sum{{ i }} += part{{ i }};
{% endfor %}
    }
{% for i in range(each) %}
    if has_line(wanted{{ i }}) {
        let at = at3(p.output, line{{ i }}.x, lines.place, line{{ i }}.y);
        if p.first == 0u {
            sum{{ i }} += output[at];
        }
        output[at] = sum{{ i }};
    }
{% endfor %}
}
