// How a product's sums reach its output, as activation((scale * sum + bias) * gain + residual).

{% include "shared/activation.wgsl" %}
{% include "product/stack.wgsl" %}

@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read> gain: array<f32>;
@group(0) @binding(4) var<storage, read> residual: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;

struct Epilogue {
    bias: Matrix,
    gain: Matrix,
    residual: Matrix,
    output: Matrix,
    scale: f32,
    activation: u32,
    is_first: bool,
    is_last: bool,
    columns_end: u32,
}

// The output of a sum that is split has a first dimension for its parts.
fn epilogue_of(part: u32, batch: vec2<u32>) -> Epilogue {
    let own = matrix_of(p.output, p.output_stack, batch);
    return Epilogue(
        matrix_of(p.bias, p.bias_stack, batch),
        matrix_of(p.gain, p.gain_stack, batch),
        matrix_of(p.residual, p.residual_stack, batch),
        Matrix(own.at + part * p.output.strides.x, own.row_stride, own.column_stride, true),
        p.scale,
        p.activation,
        p.first != 0u,
        p.last != 0u,
        p.columns.end,
    );
}

// Four rising `columns`, of which the first is this launch's and stands in for any that are not.
fn own_columns(epilogue: Epilogue, columns: vec4<u32>) -> vec4<u32> {
    return select(vec4(columns.x), columns, columns < vec4(epilogue.columns_end));
}

fn bias_of(epilogue: Epilogue, row: u32, columns: vec4<u32>) -> vec4<f32> {
    if !epilogue.bias.present {
        return vec4(0.0);
    }
    let at = four_at(epilogue.bias, row, own_columns(epilogue, columns));
    return vec4(bias[at.x], bias[at.y], bias[at.z], bias[at.w]);
}

// Stores the sums of four `columns`. They are added to those of earlier launches, and the last
// launch applies what is fused.
fn finish_with(epilogue: Epilogue, row: u32, columns: vec4<u32>, sums: vec4<f32>, biases: vec4<f32>) {
    let own = own_columns(epilogue, columns);
    let at = four_at(epilogue.output, row, own);
    var values = sums;
    if !epilogue.is_first {
        values += vec4(output[at.x], output[at.y], output[at.z], output[at.w]);
    }
    if epilogue.is_last {
        values = values * epilogue.scale + biases;
{% for name, operator in [["gain", "*"], ["residual", "+"]] %}
        if epilogue.{{ name }}.present {
            let i = four_at(epilogue.{{ name }}, row, own);
            values {{ operator }}= vec4({{ name }}[i.x], {{ name }}[i.y], {{ name }}[i.z], {{ name }}[i.w]);
        }
{% endfor %}
        values = activate(values, epilogue.activation);
    }
    // Spare sums land on the first place, and its own sum then overwrites them.
    output[at.w] = values.w;
    output[at.z] = values.z;
    output[at.y] = values.y;
    output[at.x] = values.x;
}

fn finish(epilogue: Epilogue, row: u32, columns: vec4<u32>, sums: vec4<f32>) {
    finish_with(epilogue, row, columns, sums, bias_of(epilogue, row, columns));
}
