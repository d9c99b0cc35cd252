// Convolution in NCHW and f32: implicit GEMM in three directions, and a depthwise path.
#include "gemm.cuh"

struct Axis {
    int input, output, kernel, stride, dilation, pad;
};

// The same as `Params` in testkit/src/cuda/conv.rs.
struct Conv {
    // The two operands: input and weight, grad_output and weight, or input and grad_output.
    const float *source, *other;
    // May be null.
    const float *bias;
    // `splits` tensors of `target_len` values, each with a part of the sum.
    float *target;
    Axis y, x;
    // Channels and filters are those of one group.
    int images, groups, channels, filters;
    int backward, splits;
    int source_len, other_len, target_len, unused;
};

typedef Tile<128, 128, 8, 8> Large;
typedef Tile<64, 64, 8, 4> Medium;
typedef Tile<16, 128, 4, 4> Narrow;

// The threads of a block in the kernels that have no tile.
constexpr int FLAT = 256;
// The rows that a thread of the depthwise kernels computes.
constexpr int STRIP = 4;
// A coordinate that no tap brings back into a map.
constexpr int NOWHERE = -(1 << 30);

__device__ inline int divide_up(int a, int b) { return (a + b - 1) / b; }
__device__ inline bool within(int at, int size) { return (unsigned)at < (unsigned)size; }

// What wgpu does to an index where the driver has no robust access.
template <bool CLAMP>
__device__ inline int clamped(int index, int len) {
    return CLAMP ? (int)min((unsigned)index, (unsigned)len - 1u) : index;
}

// One axis of a correlation. Place i is target cell `first + i·spacing`. Its tap t is kernel cell
// `first_tap + t·tap_spacing`, times source cell `origin + i·stride + t·reach`.
struct Walk {
    int source, target, places, first, spacing, taps, first_tap, tap_spacing, origin, stride, reach;
};

// The input gradient is one correlation for each phase of the stride, so it multiplies no zeros.
__device__ inline Walk walk(Axis a, bool backward, int phase) {
    if (!backward) return {a.input, a.output, a.output, 0, 1, a.kernel, 0, 1, -a.pad, a.stride, a.dilation};
    int first = 0, period = 1;
#pragma unroll 1
    while (first < a.kernel && (phase + a.pad - first * a.dilation) % a.stride != 0) ++first;
#pragma unroll 1
    while (period * a.dilation % a.stride != 0) ++period;
    const int places = divide_up(a.input - phase, a.stride), taps = divide_up(a.kernel - first, period);
    const int origin = (phase + a.pad - first * a.dilation) / a.stride;
    return {a.output, a.input, places, phase, a.stride, taps, first, period, origin, 1, -period * a.dilation / a.stride};
}

// The slabs of a sum of `terms` that fall to one split.
struct Part {
    int first_term, steps;

    __device__ Part(int terms, int split, int splits) {
        const int all = divide_up(terms, DEPTH), each = divide_up(all, splits);
        first_term = split * each * DEPTH, steps = min(each, all - split * each);
    }
};

// A block computes a tile of target channels × places, for one group, phase and split.
template <class T, bool CLAMP>
__device__ __forceinline__ void correlate(const Conv &p) {
    typedef Share<T::ROWS, T::THREADS, true> Weights;
    typedef Share<T::COLUMNS, T::THREADS, false> Pixels;
    const int split = blockIdx.z % p.splits, group = blockIdx.z / p.splits % p.groups;
    const int phase = blockIdx.z / p.splits / p.groups;
    const Walk y = walk(p.y, p.backward, phase / p.x.stride), x = walk(p.x, p.backward, phase % p.x.stride);
    const int rows = p.backward ? p.channels : p.filters, depth = p.backward ? p.filters : p.channels;
    const int first_row = blockIdx.y * T::ROWS, first_place = blockIdx.x * T::COLUMNS;
    const int places = p.images * y.places * x.places, plane = y.source * x.source;
    if (first_place >= places) return;

    const int area = p.y.kernel * p.x.kernel, filter = p.channels * area;
    const int row_stride = p.backward ? area : filter, depth_stride = p.backward ? filter : area;
    int weight_at[Weights::COUNT], pixel_at[Pixels::COUNT], top[Pixels::COUNT], left[Pixels::COUNT];
#pragma unroll
    for (int i = 0; i < Weights::COUNT; ++i) {
        // A row past the last repeats it, and is never stored.
        const int row = min(first_row + Weights::line(i), rows - 1);
        weight_at[i] = group * p.filters * filter + row * row_stride + y.first_tap * p.x.kernel + x.first_tap;
    }
#pragma unroll
    for (int i = 0; i < Pixels::COUNT; ++i) {
        const unsigned place = min(first_place + Pixels::line(i), places - 1), line = place / x.places;
        top[i] = y.origin + (int)(line % y.places) * y.stride;
        left[i] = x.origin + (int)(place % x.places) * x.stride;
        pixel_at[i] = ((int)(line / y.places) * p.groups + group) * depth * plane + top[i] * x.source + left[i];
    }

    const Part part(depth * y.taps * x.taps, split, p.splits);
    Term w(part.first_term + Weights::term(), y.taps, x.taps), s(part.first_term + Pixels::term(), y.taps, x.taps);
    float sums[T::OWN_ROWS][T::OWN_COLUMNS] = {};
    multiply<T, Weights, Pixels>(sums, part.steps, [&](float *weights, float *pixels) {
        const int tap = w.outer * depth_stride + w.y * y.tap_spacing * p.x.kernel + w.x * x.tap_spacing;
        const bool wanted = Weights::busy() && w.outer < depth;
#pragma unroll
        for (int i = 0; i < Weights::COUNT; ++i) {
            weights[i] = wanted ? __ldg(p.other + clamped<CLAMP>(weight_at[i] + tap, p.other_len)) : 0.0f;
        }
        const int dy = s.y * y.reach, dx = s.outer < depth ? s.x * x.reach : NOWHERE;
        const int offset = s.outer * plane + dy * x.source + s.x * x.reach;
#pragma unroll
        for (int i = 0; i < Pixels::COUNT; ++i) {
            const bool inside = within(top[i] + dy, y.source) && within(left[i] + dx, x.source);
            pixels[i] = inside ? __ldg(p.source + clamped<CLAMP>(pixel_at[i] + offset, p.source_len)) : 0.0f;
        }
        w.advance(), s.advance();
    });

    float bias[T::OWN_ROWS];
#pragma unroll
    for (int i = 0; i < T::OWN_ROWS; ++i) {
        bias[i] = p.bias && split == 0 ? p.bias[group * rows + min(first_row + T::row(i), rows - 1)] : 0.0f;
    }
    float *target = p.target + (size_t)split * p.target_len;
#pragma unroll
    for (int j = 0; j < T::OWN_COLUMNS; ++j) {
        const unsigned place = first_place + T::column(j), line = place / x.places;
        if (place >= (unsigned)places) continue;
        const int channel = ((int)(line / y.places) * p.groups + group) * rows + first_row;
        const int cell = (y.first + line % y.places * y.spacing) * x.target + x.first + place % x.places * x.spacing;
#pragma unroll
        for (int i = 0; i < T::OWN_ROWS; ++i) {
            if (first_row + T::row(i) >= rows) continue;
            const int at = (channel + T::row(i)) * y.target * x.target + cell;
            target[clamped<CLAMP>(at, p.target_len)] = sums[i][j] + bias[i];
        }
    }
}

// A block computes a tile of filters × (channel, tap), over one split of the output's cells.
template <class T>
__device__ __forceinline__ void weight_gradient(const Conv &p) {
    typedef Share<T::ROWS, T::THREADS, true> Gradients;
    typedef Share<T::COLUMNS, T::THREADS, true> Pixels;
    const Axis y = p.y, x = p.x;
    const int split = blockIdx.z % p.splits, group = blockIdx.z / p.splits;
    const int first_row = blockIdx.y * T::ROWS, first_column = blockIdx.x * T::COLUMNS;
    const int columns = p.channels * y.kernel * x.kernel, plane = y.input * x.input, cells = y.output * x.output;

    int gradient_at[Gradients::COUNT], pixel_at[Pixels::COUNT], top[Pixels::COUNT], left[Pixels::COUNT];
#pragma unroll
    for (int i = 0; i < Gradients::COUNT; ++i) {
        gradient_at[i] = (group * p.filters + min(first_row + Gradients::line(i), p.filters - 1)) * cells;
    }
#pragma unroll
    for (int i = 0; i < Pixels::COUNT; ++i) {
        const unsigned column = min(first_column + Pixels::line(i), columns - 1), line = column / x.kernel;
        top[i] = (int)(line % y.kernel) * y.dilation - y.pad;
        left[i] = (int)(column % x.kernel) * x.dilation - x.pad;
        pixel_at[i] = (group * p.channels + (int)(line / y.kernel)) * plane + top[i] * x.input + left[i];
    }

    const Part part(p.images * cells, split, p.splits);
    Term cell(part.first_term + Pixels::term(), y.output, x.output);
    float sums[T::OWN_ROWS][T::OWN_COLUMNS] = {};
    multiply<T, Gradients, Pixels>(sums, part.steps, [&](float *gradients, float *pixels) {
        const bool wanted = cell.outer < p.images;
        const int image = wanted ? cell.outer * p.groups : 0, dy = cell.y * y.stride, dx = cell.x * x.stride;
        const int at = image * p.filters * cells + cell.y * x.output + cell.x;
#pragma unroll
        for (int i = 0; i < Gradients::COUNT; ++i) {
            gradients[i] = wanted && Gradients::busy() ? __ldg(p.other + (gradient_at[i] + at)) : 0.0f;
        }
        const int offset = image * p.channels * plane + dy * x.input + dx;
#pragma unroll
        for (int i = 0; i < Pixels::COUNT; ++i) {
            const bool inside = wanted && within(top[i] + dy, y.input) && within(left[i] + dx, x.input);
            pixels[i] = inside ? __ldg(p.source + (pixel_at[i] + offset)) : 0.0f;
        }
        cell.advance();
    });

    float *target = p.target + (size_t)split * p.target_len + group * p.filters * columns;
#pragma unroll
    for (int i = 0; i < T::OWN_ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < T::OWN_COLUMNS; ++j) {
            const int row = first_row + T::row(i), column = first_column + T::column(j);
            if (row < p.filters && column < columns) target[row * columns + column] = sums[i][j];
        }
    }
}

// `blocks` of them share a multiprocessor: as many as fit with no register spilled.
#define TILED(name, T, blocks, body) \
    extern "C" __global__ void __launch_bounds__(T::THREADS, blocks) name(const Conv p) { body(p); }

TILED(conv_large, Large, 1, (correlate<Large, false>))
TILED(conv_medium, Medium, 4, (correlate<Medium, false>))
TILED(conv_narrow, Narrow, 4, (correlate<Narrow, false>))
TILED(conv_medium_clamped, Medium, 4, (correlate<Medium, true>))
TILED(conv_weight_large, Large, 2, weight_gradient<Large>)
TILED(conv_weight_medium, Medium, 4, weight_gradient<Medium>)
TILED(conv_weight_narrow, Narrow, 4, weight_gradient<Narrow>)

// A thread adds the parts of one value in `source`, in a fixed order.
extern "C" __global__ void conv_join(const Conv p) {
    const int at = blockIdx.x * FLAT + threadIdx.x;
    if (at >= p.target_len) return;
    float sum = 0.0f;
#pragma unroll 8
    for (int split = 0; split < p.splits; ++split) sum += __ldg(p.source + (size_t)split * p.target_len + at);
    p.target[at] = sum;
}

// A thread computes STRIP places of one column, in one plane and phase.
extern "C" __global__ void conv_depthwise(const Conv p) {
    const Walk y = walk(p.y, p.backward, blockIdx.z / p.x.stride), x = walk(p.x, p.backward, blockIdx.z % p.x.stride);
    const int strips = divide_up(y.places, STRIP), index = blockIdx.x * FLAT + threadIdx.x;
    if (index >= p.images * p.groups * strips * x.places) return;
    const int column = index % x.places, row = index / x.places % strips * STRIP, plane = index / x.places / strips;
    const int channel = plane % p.groups, top = y.origin + row * y.stride, left = x.origin + column * x.stride;
    const float *source = p.source + plane * y.source * x.source;
    const float *weights = p.other + channel * p.y.kernel * p.x.kernel;
    const auto pixel = [&](int at_y, int at_x) {
        return within(at_y, y.source) && within(at_x, x.source) ? __ldg(source + at_y * x.source + at_x) : 0.0f;
    };

    float sums[STRIP] = {};
    if (p.y.kernel == 3 && p.x.kernel == 3 && p.y.stride * p.x.stride * p.y.dilation * p.x.dilation == 1) {
        // The commonest kernel: each pixel is loaded once for all the rows that use it.
        const int back = p.backward ? 2 : 0;
#pragma unroll
        for (int s = 0; s < 3; ++s) {
            float pixels[STRIP + 2];
#pragma unroll
            for (int i = 0; i < STRIP + 2; ++i) pixels[i] = pixel(top - back + i, left - back + s);
#pragma unroll
            for (int r = 0; r < 3; ++r) {
                const float weight = __ldg(weights + (p.backward ? 8 - r * 3 - s : r * 3 + s));
#pragma unroll
                for (int i = 0; i < STRIP; ++i) sums[i] += weight * pixels[i + r];
            }
        }
    } else {
        for (int r = 0; r < y.taps; ++r) {
#pragma unroll 1
            for (int s = 0; s < x.taps; ++s) {
                const int tap = (y.first_tap + r * y.tap_spacing) * p.x.kernel + x.first_tap + s * x.tap_spacing;
                const float weight = __ldg(weights + tap);
#pragma unroll
                for (int i = 0; i < STRIP; ++i) sums[i] += weight * pixel(top + i * y.stride + r * y.reach, left + s * x.reach);
            }
        }
    }
    const float bias = p.bias ? p.bias[channel] : 0.0f;
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        if (row + i >= y.places) continue;
        const int line = plane * y.target + y.first + (row + i) * y.spacing;
        p.target[line * x.target + x.first + column * x.spacing] = sums[i] + bias;
    }
}

// A block sums one tap of one channel, over one split of the output's cells.
extern "C" __global__ void conv_weight_depthwise(const Conv p) {
    __shared__ float sums[FLAT];
    const Axis y = p.y, x = p.x;
    const int line = blockIdx.x / x.kernel, channel = line / y.kernel;
    const int top = line % y.kernel * y.dilation - y.pad, left = (int)(blockIdx.x % x.kernel) * x.dilation - x.pad;
    float sum = 0.0f;
    for (int cell = blockIdx.z * FLAT + threadIdx.x; cell < p.images * y.output * x.output; cell += p.splits * FLAT) {
        const int column = cell % x.output, row = cell / x.output % y.output;
        const int plane = cell / x.output / y.output * p.groups + channel;
        const int at_y = top + row * y.stride, at_x = left + column * x.stride;
        if (!within(at_y, y.input) || !within(at_x, x.input)) continue;
        sum += __ldg(p.source + (plane * y.input + at_y) * x.input + at_x) *
               __ldg(p.other + (plane * y.output + row) * x.output + column);
    }
    sums[threadIdx.x] = sum;
    for (unsigned half = FLAT / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) p.target[(size_t)blockIdx.z * p.target_len + blockIdx.x] = sums[0];
}
