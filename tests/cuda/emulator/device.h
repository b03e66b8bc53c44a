// As much of CUDA C++ as the kernels use, for a host compiler. Every variant of every kernel
// compiles this, so it includes nothing.
#pragma once

#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)
#define __shared__ static  // One warp runs at a time.

struct ThreadIndex {
  unsigned x;
};

extern "C" {
extern ThreadIndex threadIdx, blockIdx, blockDim;

// Waits for the lanes in `mask`, then swaps `value` for that of the lane `own ^ lane_xor`.
void emulator_shuffle(unsigned mask, void* value, int size, int lane_xor);
}

// Without optimisation the host compiler contracts nothing.
inline float __fadd_rn(float x, float y) { return x + y; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline float __fmaf_rn(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return __builtin_fma(x, y, z); }

// One lane runs at a time.
inline void atomicAdd(unsigned long long* to, unsigned long long value) { *to += value; }
inline void atomicMax(unsigned* to, unsigned value) { *to = *to < value ? value : *to; }

inline void __syncwarp(unsigned mask) { emulator_shuffle(mask, &mask, sizeof mask, 0); }

#define EMULATOR_SHUFFLE(T)                                        \
  inline T __shfl_xor_sync(unsigned mask, T value, int lane_xor) { \
    emulator_shuffle(mask, &value, sizeof(T), lane_xor);           \
    return value;                                                  \
  }

EMULATOR_SHUFFLE(int)
EMULATOR_SHUFFLE(long long)
EMULATOR_SHUFFLE(float)
EMULATOR_SHUFFLE(double)
