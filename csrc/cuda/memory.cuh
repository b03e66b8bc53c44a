// Vectorised loads and stores of up to 16 bytes, which convert half precision to and from float.
#pragma once

#include "core/formats.h"
#include "cuda/call.cuh"

namespace mpk::inline MPK_TARGET {

// N numbers, aligned so that they move in one instruction.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T items[N];

  MPK_INLINE T& operator[](int i) { return items[i]; }
  MPK_INLINE const T& operator[](int i) const { return items[i]; }
};

template <class T>
MPK_INLINE Wide<T> from_memory(T number) {
  return widen(number);
}

template <class T>
MPK_INLINE T to_memory(Wide<T> value) {
  return narrow<T>(value);
}

#ifdef __CUDA_ARCH__
template <>
MPK_INLINE float from_memory(Float16 number) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(number.bits));
  return value;
}

template <>
MPK_INLINE Float16 to_memory<Float16>(float value) {
  Float16 number;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(number.bits) : "f"(value));
  return number;
}
#endif

template <int N, class T>
MPK_INLINE Pack<Wide<T>, N> load(const T* from) {
  const Pack<T, N> stored = *reinterpret_cast<const Pack<T, N>*>(from);
  Pack<Wide<T>, N> values;
  MPK_UNROLL
  for (int j = 0; j < N; ++j) values[j] = from_memory(stored[j]);
  return values;
}

// Stores value(j) for each j below N.
template <int N, class T, class Value>
MPK_INLINE void store(T* to, Value value) {
  Pack<T, N> stored;
  MPK_UNROLL
  for (int j = 0; j < N; ++j) stored[j] = to_memory<T>(value(j));
  *reinterpret_cast<Pack<T, N>*>(to) = stored;
}

}  // namespace mpk::inline MPK_TARGET
