// Elements of f32 or f16 in memory, as doubles. cuDNN and cuBLAS number the two types alike.
#pragma once
#include <cmath>
#include <cstddef>
#include <cstdint>

constexpr int FLOAT = 0, HALF = 2;

inline double read_element(int type, const void *data, size_t i) {
    if (type != HALF) return ((const float *)data)[i];
    const int bits = ((const uint16_t *)data)[i], exponent = bits >> 10 & 31;
    const double size = exponent ? std::ldexp(1024 + (bits & 1023), exponent - 25) : std::ldexp(bits & 1023, -24);
    return bits >> 15 ? -size : size;
}

inline void write_element(int type, void *data, size_t i, double value) {
    if (type != HALF) return void(((float *)data)[i] = value);
    const int exponent = std::ilogb(std::fmax(std::fabs(value), 0x1p-14));
    const long size = ((exponent + 14) << 10) + std::lround(std::ldexp(std::fabs(value), 10 - exponent));
    ((uint16_t *)data)[i] = (value < 0) << 15 | size;
}
