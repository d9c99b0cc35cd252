{% include "shared/order.wgsl" %}

// Values as integers, of which the highest wins: `p.is_integer` says what the bits hold, and
// `p.is_smallest` turns the order around. A NaN wins either way.
fn rank_of(bits: u32) -> i32 {
    let rank = select(order_of(bits), bitcast<i32>(bits), p.is_integer != 0u);
    let turns = (p.is_smallest != 0u) & ((p.is_integer != 0u) | (rank != i32(NAN_BITS)));
    return select(rank, ~rank, turns);
}

// The rank of -infinity, or of what stands for it.
fn lowest_rank() -> i32 {
    return select(-i32(INFINITY_BITS) - i32(p.is_smallest), -0x7fffffff - 1, p.is_integer != 0u);
}

fn value_of(rank: i32) -> u32 {
    let turns = (p.is_smallest != 0u) & ((p.is_integer != 0u) | (rank != i32(NAN_BITS)));
    let order = select(rank, ~rank, turns);
    return select(bits_of(order), bitcast<u32>(order), p.is_integer != 0u);
}

