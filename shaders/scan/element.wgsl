// What a scan adds. Sums of i32 are worked out in words, where wrapping is defined.
alias Element = {{ {"u32": "u32", "i32": "u32", "f32": "f32"}[element] }};
