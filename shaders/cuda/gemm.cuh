// A block's tile of a matrix product, whose operands are gathered by the caller's loaders.
#pragma once

// The terms of the sum that go through shared memory at once.
constexpr int DEPTH = 8;

// A block computes ROWS × COLUMNS sums, and each thread holds OWN_ROWS × OWN_COLUMNS of them.
template <int R, int C, int OWN_R, int OWN_C>
struct Tile {
    static constexpr int ROWS = R, COLUMNS = C, OWN_ROWS = OWN_R, OWN_COLUMNS = OWN_C;
    static constexpr int ACROSS = COLUMNS / OWN_COLUMNS, DOWN = ROWS / OWN_ROWS;
    static constexpr int THREADS = ACROSS * DOWN;

    // Quad q of a side holds its lines q, q + side/4, q + side/2 and q + 3·side/4. So a thread
    // reads shared memory four at a time, and yet neighbouring threads touch neighbouring addresses.
    __device__ static int row(int own) {
        return threadIdx.x / ACROSS + own / 4 * DOWN + own % 4 * (ROWS / 4);
    }
    __device__ static int column(int own) {
        return threadIdx.x % ACROSS + own / 4 * ACROSS + own % 4 * (COLUMNS / 4);
    }
};

// What one thread fetches of a DEPTH × SIDE slab: one term of COUNT lines. Neighbouring threads
// take neighbouring terms if ALONG_SUM, and neighbouring lines otherwise.
template <int SIDE, int THREADS, bool ALONG_SUM>
struct Share {
    static constexpr int LANES = THREADS / DEPTH, QUADS = SIDE / 4;
    static constexpr int COUNT = (QUADS + LANES - 1) / LANES * 4;

    __device__ static int term() { return ALONG_SUM ? threadIdx.x % DEPTH : threadIdx.x / LANES; }
    __device__ static int lane() { return ALONG_SUM ? threadIdx.x / DEPTH : threadIdx.x % LANES; }
    __device__ static int line(int i) { return lane() + i / 4 * LANES + i % 4 * QUADS; }
    __device__ static bool busy() { return QUADS >= LANES || lane() < QUADS; }

    // The spare quad of each row spreads a column over the banks.
    typedef float4 Slab[DEPTH][QUADS + 1];

    __device__ static void store(Slab &slab, const float (&v)[COUNT]) {
        if (!busy()) return;
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            slab[term()][lane() + i / 4 * LANES] = make_float4(v[i], v[i + 1], v[i + 2], v[i + 3]);
        }
    }
};

// A term's index as three digits, which advance by DEPTH with no division.
struct Term {
    int outer, y, x;
    int height, width, step_outer, step_y, step_x;

    __device__ Term(int index, int rows, int columns) : height(max(rows, 1)), width(max(columns, 1)) {
        x = index % width, y = index / width % height, outer = index / width / height;
        step_x = DEPTH % width, step_y = DEPTH / width % height, step_outer = DEPTH / width / height;
    }

    __device__ void advance() {
        x += step_x, y += step_y, outer += step_outer;
        if (x >= width) x -= width, ++y;
        if (y >= height) y -= height, ++outer;
    }
};

template <int COUNT>
__device__ __forceinline__ void unpack(float (&values)[COUNT], const float4 *quads, int stride) {
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) {
        const float4 quad = quads[i / 4 * stride];
        values[i] = quad.x, values[i + 1] = quad.y, values[i + 2] = quad.z, values[i + 3] = quad.w;
    }
}

// Adds `steps` slabs' products to `sums`. Each call of `fetch` gives this thread's shares of the
// next pair of slabs, which are in flight while the pair before them is multiplied.
template <class T, class Left, class Right, class Fetch>
__device__ __forceinline__ void multiply(float (&sums)[T::OWN_ROWS][T::OWN_COLUMNS], int steps, Fetch fetch) {
    __shared__ typename Left::Slab left_slabs[2];
    __shared__ typename Right::Slab right_slabs[2];
    float left[Left::COUNT], right[Right::COUNT];
    if (steps > 0) fetch(left, right);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        Left::store(left_slabs[step & 1], left);
        Right::store(right_slabs[step & 1], right);
        __syncthreads();
        if (step + 1 < steps) fetch(left, right);
#pragma unroll
        for (int term = 0; term < DEPTH; ++term) {
            float a[T::OWN_ROWS], b[T::OWN_COLUMNS];
            unpack(a, &left_slabs[step & 1][term][threadIdx.x / T::ACROSS], T::DOWN);
            unpack(b, &right_slabs[step & 1][term][threadIdx.x % T::ACROSS], T::ACROSS);
#pragma unroll
            for (int i = 0; i < T::OWN_ROWS; ++i) {
#pragma unroll
                for (int j = 0; j < T::OWN_COLUMNS; ++j) sums[i][j] += a[i] * b[j];
            }
        }
    }
}
