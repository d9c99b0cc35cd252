// Rows that have no softmax. The kernel's `Params` has `empty_rows`.

{% for name in empty_rows %}
const {{ name }} = {{ loop.index0 }}u;
{% endfor %}

// Whether such rows give zeros and not NaN. One `is_empty` if all of its scores are minus
// infinity, and `is_nan` if any is NaN or plus infinity.
fn are_zeroed(is_empty: vec4<bool>, is_nan: vec4<bool>) -> vec4<bool> {
    switch p.empty_rows {
        case Zero: { return is_empty; }
        case ZeroLikeNanRows: { return is_empty | is_nan; }
        case Nan, default: { return vec4(false); }
    }
}
