// The check of a row of `rois`, which the kernel binds as bits. Needs roi/double.

{% include "roi/double.wgsl" %}

fn is_valid(row: u32, columns: u32) -> bool {
    var finite = true;
    for (var column = 0u; column < columns; column++) {
        finite &= (rois[at2(p.rois, row, column)] & 0x7f800000u) != 0x7f800000u;
    }
    let image = from_f32_bits(rois[at2(p.rois, row, 0u)]);
    let in_range = !has_sign(image) && clamped_floor(image, p.batch) < p.batch;
    return finite && in_range && to_fixed(image).x == 0u;
}

// `status` gets the number of invalid rows, and the complement of the first.
fn report_invalid(row: u32) {
    atomicAdd(&status[0], 1u);
    atomicMax(&status[1], ~row);
}

