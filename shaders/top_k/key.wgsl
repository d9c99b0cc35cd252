{% include "shared/order.wgsl" %}

// A value as a key that is lower the earlier the value is picked.
fn key_of(bits: u32) -> u32 {
    return select(bits, bitcast<u32>(order_of(bits)), p.is_float != 0u) ^ p.flip;
}

