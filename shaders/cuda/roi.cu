// ROI pooling and ROI align in NCHW and f32. A block works out one box's bins once, in double
// precision, and shares them among a run of channels. The backward passes scatter with atomics.

// The same as `Params` in testkit/src/cuda/roi.rs.
struct Roi {
    // The input and the output, or grad_output and a grad_input of zeros.
    const float *source, *rois;
    float *target;
    // The cell that won each bin of max pooling, or -1. May be null in the forward pass.
    int *argmax;
    double scale, pad_ratio;
    int images, channels, height, width, bins_down, bins_across;
    // A ratio of 0 is adaptive.
    int sampling_ratio, aligned, channels_per_block, unused;
};

constexpr int MOST_BINS = 64;

// One axis of a bin of pooling: the cells `start..end`.
struct Cells {
    int start, end;

    __device__ static Cells of(const Roi &p, double low, double high, int bin, int bins, int size) {
        const double pad = (high - low + 1) * p.pad_ratio, first = round((low - pad) * p.scale);
        const double length = fmax(round((high + pad) * p.scale) - first + 1, 1.0);
        const double start = first + floor(bin * length / bins), end = first + ceil((bin + 1) * length / bins);
        return {(int)fmin(fmax(start, 0.0), (double)size), (int)fmin(fmax(end, 0.0), (double)size)};
    }
};

// One axis of a bin of ROI align: those of its samples that lie in the map.
struct Samples {
    float start, step, weight;
    int count;

    __device__ static Samples of(const Roi &p, double low, double high, int bin, int bins, int size) {
        const double shift = p.aligned ? 0.5 : 0.0, begin = low * p.scale - shift, side = high * p.scale - shift - begin;
        const double width = (p.aligned ? side : fmax(side, 1.0)) / bins, origin = begin + bin * width;
        const double all = p.sampling_ratio > 0 ? p.sampling_ratio : ceil(width), step = width / all;
        if (all < 1) return {};
        double first = 0, most = all;
        if (p.sampling_ratio == 0) {
            // Adaptive samples are over half a cell apart, so few of an enormous box's count.
            first = fmax(floor((-1 - origin) / step) - 1, 0.0);
            most = fmax(fmin(all - first, 2.0 * size + 8), 0.0);
        }
        const auto place = [&](double sample) { return origin + (sample + 0.5) * step; };
        const auto outside = [&](double sample) { return !(place(sample) >= -1 && place(sample) <= size); };
        int count = (int)most;
        while (count > 0 && outside(first)) ++first, --count;
        while (count > 0 && outside(first + count - 1)) --count;
        return {(float)place(first), count > 1 ? (float)step : 0.0f, (float)(1 / all), count};
    }
};

// The two cells around a sample, and the weight of the upper one.
struct Between {
    int low, high;
    float up;

    __device__ Between(const Samples &samples, int index, int size) {
        const float place = fminf(fmaxf(samples.start + index * samples.step, 0.0f), size - 1.0f);
        low = (int)place, high = min(low + 1, size - 1), up = place - low;
    }
};

// Calls `visit(output's index, map plane's offset, rows, columns)` for each output of the block.
// An invalid row's bins are empty.
template <class Bin, class Visit>
__device__ __forceinline__ void each_bin(const Roi &p, Visit visit) {
    __shared__ Bin bins[2][MOST_BINS];
    const float *roi = p.rois + blockIdx.x * 5;
    bool valid = roi[0] >= 0 && roi[0] < p.images && roi[0] == floorf(roi[0]);
    for (int i = 1; i < 5; ++i) valid = valid && fabsf(roi[i]) <= 3.402823466e38f;
    const int across = threadIdx.x / MOST_BINS, bin = threadIdx.x % MOST_BINS;
    const int count = across ? p.bins_across : p.bins_down, size = across ? p.width : p.height;
    if (across < 2 && bin < count) {
        bins[across][bin] = valid ? Bin::of(p, roi[2 - across], roi[4 - across], bin, count, size) : Bin{};
    }
    __syncthreads();

    const int area = p.bins_down * p.bins_across, first = blockIdx.y * p.channels_per_block;
    const int outputs = min(p.channels_per_block, p.channels - first) * area, image = valid ? (int)roi[0] : 0;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < (unsigned)outputs; i += blockDim.x) {
        const unsigned line = i / p.bins_across;
        const int plane = (image * p.channels + first + line / p.bins_down) * p.height * p.width;
        visit((blockIdx.x * p.channels + first) * area + i, plane, bins[0][line % p.bins_down], bins[1][i % p.bins_across]);
    }
}

template <class Visit>
__device__ __forceinline__ void each_cell(const Roi &p, Cells rows, Cells columns, Visit visit) {
    for (int y = rows.start; y < rows.end; ++y) {
        for (int x = columns.start; x < columns.end; ++x) visit(y * p.width + x);
    }
}

__device__ inline float cell_count(Cells rows, Cells columns) {
    return (float)max((rows.end - rows.start) * (columns.end - columns.start), 1);
}

template <class Visit>
__device__ __forceinline__ void each_tap(const Roi &p, Samples rows, Samples columns, Visit visit) {
    for (int i = 0; i < rows.count; ++i) {
        const Between y(rows, i, p.height);
#pragma unroll 2
        for (int j = 0; j < columns.count; ++j) {
            const Between x(columns, j, p.width);
            visit(y.low * p.width + x.low, (1 - y.up) * (1 - x.up));
            visit(y.low * p.width + x.high, (1 - y.up) * x.up);
            visit(y.high * p.width + x.low, y.up * (1 - x.up));
            visit(y.high * p.width + x.high, y.up * x.up);
        }
    }
}

extern "C" __global__ void roi_max(const Roi p) {
    each_bin<Cells>(p, [&](int at, int plane, Cells rows, Cells columns) {
        float best = 0.0f;
        int winner = -1;
        each_cell(p, rows, columns, [&](int cell) {
            const float value = __ldg(p.source + (plane + cell));
            if (winner < 0 || value > best) best = value, winner = plane + cell;
        });
        p.target[at] = best;
        if (p.argmax) p.argmax[at] = winner;
    });
}

extern "C" __global__ void roi_max_backward(const Roi p) {
    const int area = p.bins_down * p.bins_across, first = blockIdx.y * p.channels_per_block;
    const int start = (blockIdx.x * p.channels + first) * area;
    const int end = start + min(p.channels_per_block, p.channels - first) * area;
#pragma unroll 1
    for (int at = start + threadIdx.x; at < end; at += blockDim.x) {
        const int winner = __ldg(p.argmax + at);
        if (winner >= 0) atomicAdd(p.target + winner, __ldg(p.source + at));
    }
}

extern "C" __global__ void roi_average(const Roi p) {
    each_bin<Cells>(p, [&](int at, int plane, Cells rows, Cells columns) {
        float sum = 0.0f;
        each_cell(p, rows, columns, [&](int cell) { sum += __ldg(p.source + (plane + cell)); });
        p.target[at] = sum / cell_count(rows, columns);
    });
}

extern "C" __global__ void roi_average_backward(const Roi p) {
    each_bin<Cells>(p, [&](int at, int plane, Cells rows, Cells columns) {
        const float share = p.source[at] / cell_count(rows, columns);
        each_cell(p, rows, columns, [&](int cell) { atomicAdd(p.target + (plane + cell), share); });
    });
}

extern "C" __global__ void roi_align(const Roi p) {
    each_bin<Samples>(p, [&](int at, int plane, Samples rows, Samples columns) {
        float sum = 0.0f;
        each_tap(p, rows, columns, [&](int cell, float weight) { sum += weight * __ldg(p.source + (plane + cell)); });
        p.target[at] = sum * rows.weight * columns.weight;
    });
}

extern "C" __global__ void roi_align_backward(const Roi p) {
    each_bin<Samples>(p, [&](int at, int plane, Samples rows, Samples columns) {
        const float share = p.source[at] * rows.weight * columns.weight;
        each_tap(p, rows, columns, [&](int cell, float weight) { atomicAdd(p.target + (plane + cell), weight * share); });
    });
}
