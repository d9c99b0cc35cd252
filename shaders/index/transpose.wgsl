{% include "index/views.wgsl" %}

const WORKGROUP_SIZE = {{ workgroup_size }}u;
const TILE_BITS = {{ tile_bits }}u;
const TILE = 1u << TILE_BITS;

// Row by row. The padding spreads a walk down a column over all banks.
var<workgroup> tile: array<u32, TILE + TILE / 32u>;

// One workgroup copies one tile. It reads down the columns, as the source lies, and writes along
// the rows, as the destination does.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let column_bits = TILE_BITS - p.row_bits;
    let height = 1u << p.row_bits;
    let width = 1u << column_bits;
    var index = group.x;
    let left = p.columns.start + width * take(&index, div_ceil(len(p.columns), width));
    let top = p.rows.start + height * take(&index, div_ceil(len(p.rows), height));
    let corner = take_plane(&index) + top * p.row_step + left * p.column_step;
    let size = vec2(p.rows.end - top, p.columns.end - left);

    for (var i = thread; i < TILE; i += WORKGROUP_SIZE) {
        let cell = vec2(i & (height - 1u), i >> p.row_bits);
        let slot = (cell.x << column_bits) + cell.y;
        if all(cell < size) {
            tile[slot + slot / 32u] = source[corner.x + cell.x * p.row_step.x + cell.y * p.column_step.x];
        }
    }
    workgroupBarrier();
    for (var slot = thread; slot < TILE; slot += WORKGROUP_SIZE) {
        let cell = vec2(slot >> column_bits, slot & (width - 1u));
        if all(cell < size) {
            destination[corner.y + cell.x * p.row_step.y + cell.y * p.column_step.y] = tile[slot + slot / 32u];
        }
    }
}
