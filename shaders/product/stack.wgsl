// Matrices with any strides, stacked along two batch axes.

// How an operand lies in the five dimensions of its `Window`.
struct Stack {
    origin: vec4<u32>,
    last_origin: u32,
    // A hexadecimal digit for each batch axis, the rows and the columns: the dimension along
    // which it moves, or 5 for none.
    axes: u32,
    present: u32,
}

struct Matrix {
    at: u32,
    row_stride: u32,
    column_stride: u32,
    present: bool,
}

fn dimension_of(stack: Stack, axis: u32) -> u32 {
    return (stack.axes >> (4u * axis)) & 15u;
}

fn stride_of(window: Window, stack: Stack, axis: u32) -> u32 {
    let dimension = dimension_of(stack, axis);
    let own = select(vec4(0u), window.strides, vec4(0u, 1u, 2u, 3u) == vec4(dimension));
    return own.x + own.y + own.z + own.w + u32(dimension == 4u);
}

fn matrix_of(window: Window, stack: Stack, batch: vec2<u32>) -> Matrix {
    let origin = at5(window, stack.origin.x, stack.origin.y, stack.origin.z, stack.origin.w, stack.last_origin);
    let at = origin + batch.x * stride_of(window, stack, 0u) + batch.y * stride_of(window, stack, 1u);
    return Matrix(at, stride_of(window, stack, 2u), stride_of(window, stack, 3u), stack.present != 0u);
}

fn element_at(matrix: Matrix, row: u32, column: u32) -> u32 {
    return matrix.at + row * matrix.row_stride + column * matrix.column_stride;
}

fn four_at(matrix: Matrix, row: u32, columns: vec4<u32>) -> vec4<u32> {
    return matrix.at + row * matrix.row_stride + columns * matrix.column_stride;
}
