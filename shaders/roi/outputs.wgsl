// The order in which the forward kernels take their outputs. Neighbouring invocations have
// neighbouring bins, and all ROIs pass over a few planes of the map while those are in the cache.

// The ROI, the first of CHANNELS channels, and the bin's row and column. For an invocation with no
// output, the channel is past the end.
fn output_of(invocation: u32) -> vec4<u32> {
    var index = invocation;
    let column = take_from(&index, p.bin_columns);
    let row = take_from(&index, p.bin_rows);
    let together = min(p.cached_groups, div_ceil(len(p.channels), CHANNELS));
    let group = take(&index, together);
    let roi = take_from(&index, p.roi_rows);
    return vec4(roi, p.channels.start + CHANNELS * (index * together + group), row, column);
}
