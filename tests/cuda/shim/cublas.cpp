// A stand-in for the part of cuBLAS that testkit/src/cuda/cublas.rs calls, by the textbook's loops.
// It tests our layouts, types and order of arguments, and says nothing of cuBLAS itself.
#include <algorithm>

#include "elements.h"

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
constexpr int PLAIN = 0, COMPUTE_32F = 68, COMPUTE_32F_FAST_TF32 = 77, DEFAULT_ALGORITHM = -1;

// Matrices are column-major.
size_t at(int operation, int pitch, size_t row, size_t column) {
    return operation == PLAIN ? row + column * pitch : column + row * pitch;
}

// TF32 keeps 11 bits of an operand.
double to_tf32(double value) {
    int exponent;
    const double mantissa = std::frexp(value, &exponent);
    return std::ldexp(std::round(std::ldexp(mantissa, 11)), exponent - 11);
}

}  // namespace

extern "C" {

int cublasCreate_v2(int **handle) { return *handle = new int, SUCCESS; }
int cublasDestroy_v2(int *handle) { return delete handle, SUCCESS; }
int cublasGetVersion_v2(int *, int *version) { return *version = 120000, SUCCESS; }

int cublasGemmStridedBatchedEx(int *, int a_operation, int b_operation, int m, int n, int k, const float *alpha,
                               const void *a, int a_type, int a_pitch, long long a_stride, const void *b, int b_type,
                               int b_pitch, long long b_stride, const float *beta, void *c, int c_type, int c_pitch,
                               long long c_stride, int batch, int compute, int algorithm) {
    if (a_pitch < std::max(1, a_operation == PLAIN ? m : k) || b_pitch < std::max(1, b_operation == PLAIN ? k : n) ||
        c_pitch < std::max(1, m) || *beta != 0 || algorithm != DEFAULT_ALGORITHM)
        return INVALID_VALUE;
    const bool is_tf32 = compute == COMPUTE_32F_FAST_TF32 && a_type == FLOAT;
    if (a_type != b_type || a_type != c_type || (compute != COMPUTE_32F && !is_tf32)) return NOT_SUPPORTED;
    for (size_t cell = 0; cell < (size_t)batch * m * n; ++cell) {
        const size_t row = cell % m, column = cell / m % n, matrix = cell / m / n;
        double sum = 0;
        for (int term = 0; term < k; ++term) {
            const double left = read_element(a_type, a, matrix * a_stride + at(a_operation, a_pitch, row, term));
            const double right = read_element(b_type, b, matrix * b_stride + at(b_operation, b_pitch, term, column));
            sum += is_tf32 ? to_tf32(left) * to_tf32(right) : left * right;
        }
        write_element(c_type, c, matrix * c_stride + at(PLAIN, c_pitch, row, column), *alpha * sum);
    }
    return SUCCESS;
}

}  // extern "C"
