// Stands in for the AVX-512 instructions that the kernels name themselves.
#pragma once

#include <cmath>
#include <cstdint>

#define __AVX512F__ 1

constexpr int kWidth = 16;
using Wide = float __attribute__((vector_size(64), aligned(4), may_alias));
using __m512i = std::uint64_t __attribute__((vector_size(64)));

template <typename Function>
Wide each_lane(Function function) {
  Wide result;
  for (int lane = 0; lane < kWidth; ++lane) result[lane] = function(lane);
  return result;
}

inline Wide _mm512_sqrt_ps(Wide x) {
  return each_lane([&](int lane) { return std::sqrt(x[lane]); });
}

inline Wide _mm512_maskz_loadu_ps(unsigned mask, const float* from) {
  return each_lane([&](int lane) { return mask >> lane & 1 ? from[lane] : 0.0f; });
}

inline void _mm512_mask_storeu_ps(float* to, unsigned mask, Wide value) {
  for (int lane = 0; lane < kWidth; ++lane) {
    if (mask >> lane & 1) to[lane] = value[lane];
  }
}

inline __m512i _mm512_mul_epu32(__m512i a, __m512i b) {
  return (a & 0xffffffff) * (b & 0xffffffff);
}
