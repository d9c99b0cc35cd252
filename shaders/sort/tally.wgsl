// Counting the digits of one run of keys.

{% include "sort/digit.wgsl" %}

const RUN = {{ run }}u;

// A byte for each digit, so that counting needs no array in memory.
alias Tally = vec4<u32>;

fn one_of(digit: u32) -> Tally {
    let is_its_word = vec4(0u, 1u, 2u, 3u) == vec4(digit / 4u);
    return select(Tally(), Tally(1u << (digit % 4u * 8u)), is_its_word);
}

fn count_of(tally: Tally, digit: u32) -> u32 {
    let pair = select(tally.xy, tally.zw, digit >= 8u);
    return (select(pair.x, pair.y, (digit & 4u) != 0u) >> (digit % 4u * 8u)) & 0xffu;
}

