// Floats as integers that compare in the same order, whatever a compiler assumes of NaN,
// infinity and denormals. Both zeros are 0, and every NaN is above infinity.

const NAN_BITS = 0x7fc00000u;
const INFINITY_BITS = 0x7f800000u;
const BELOW_ALL = -0x7fffffff;

fn order_of(bits: u32) -> i32 {
    let magnitude = bits & 0x7fffffffu;
    let signed = select(i32(magnitude), -i32(magnitude), bits != magnitude);
    return select(signed, i32(NAN_BITS), magnitude > INFINITY_BITS);
}

fn bits_of(order: i32) -> u32 {
    return u32(abs(order)) | (bitcast<u32>(order) & 0x80000000u);
}

