{% include "shared/checked.wgsl" %}
{% include "shared/order.wgsl" %}

struct Params {
    outer: Span,
    inner: Span,
    targets: Span,
    terms: Span,
    sources: Span,
    rows: Window,
    order: Window,
    updates: Window,
    output: Window,
    has_order: u32,
}

// The row that each term goes to, with equal ones together, and which of the updates it is.
@group(0) @binding(0) var<storage, read> rows: array<u32>;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> updates: array<u32>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;

// Float terms are added in runs of this many, which keeps a long sum accurate.
const RUN = 128u;

fn combine(old: u32, update: u32) -> u32 {
{% if combine == "replace" %}
    return update;
{% elif combine in ["min", "max"] %}
{% if integer %}
    let a = bitcast<i32>(old);
    let b = bitcast<i32>(update);
    return select(old, update, b {{ "<" if combine == "min" else ">" }} a);
{% else %}
    let wins = order_of(update) {{ "<" if combine == "min" else ">" }} order_of(old);
    let is_kept = is_nan(bitcast<f32>(old)) | !(wins | is_nan(bitcast<f32>(update)));
    return select(update, old, is_kept);
{% endif %}
{% elif not integer %}
    return bitcast<u32>(bitcast<f32>(old) {{ {"add": "+", "multiply": "*"}[combine] }} bitcast<f32>(update));
{% else %}
{% if combine == "add" %}
    let result = old + update;
    let overflows = sums_overflow(vec4(old), vec4(update)).x;
{% else %}
    let result = old * update;
    let overflows = products_overflow(vec4(old), vec4(update)).x;
{% endif %}
    if overflows {
        atomicOr(&status[0], 1u);
    }
    return result;
{% endif %}
}

// The first of this launch's terms for a row applies them all, in order, to one element of it.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let head = take_from(&index, p.terms);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let row = rows[at1(p.rows, head)];
    let before = rows[at1(p.rows, max(head, p.terms.start + 1u) - 1u)];
    if (row - p.targets.start >= len(p.targets)) | ((head > p.terms.start) & (before == row)) {
        return;
    }
    let at = at3(p.output, outer, row, inner);
    var value = output[at];
    var run = 0u;
    for (var term = head; term < p.terms.end; term++) {
        if rows[at1(p.rows, term)] != row {
            break;
        }
        var source = term;
        if p.has_order != 0u {
            source = order[at1(p.order, term)];
        }
        if source - p.sources.start < len(p.sources) {
            let update = updates[at3(p.updates, outer, source, inner)];
{% if combine == "add" and not integer %}
            run = combine(run, update);
        }
        if (term - head) % RUN == RUN - 1u {
            value = combine(value, run);
            run = 0u;
        }
    }
    output[at] = combine(value, run);
{% else %}
            value = combine(value, update);
        }
    }
    output[at] = value;
{% endif %}
}
