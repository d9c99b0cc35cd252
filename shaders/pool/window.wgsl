// Where a pool's windows lie. Vectors are (row, column), and padded coordinates start at the
// corner of the padding.

// The number of cells that the average of the window of this `output` divides by.
fn divisor(output: vec2<u32>) -> f32 {
    let corner = output * p.stride;
    let cells = min(corner + p.kernel, p.counted_end) - max(corner, p.counted_start);
    return f32(cells.x) * f32(cells.y);
}

