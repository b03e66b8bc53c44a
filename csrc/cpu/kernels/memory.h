// Moves vectors between memory and registers, widening and narrowing half precision on the way.
// The `_first` forms touch no element past their count.
#pragma once

#include <cstring>

#include "cpu/kernels/vector.h"
#include "cpu/task.h"

namespace mpk::inline MPK_TARGET {

// As many numbers as V has lanes, in the form that they have in memory.
template <class T, class V = Register<T>>
using Packed = With<V, std::conditional_t<HalfPrecision<T>, uint16_t, T>>;

template <class T, int kVectors>
constexpr int kLinesOf = (kVectors * sizeof(Packed<T>) + kCacheLine - 1) / kCacheLine;

template <class T>
MPK_INLINE Register<T> unpack(Packed<T> packed) {
  if constexpr (!HalfPrecision<T>) {
    return packed;
  } else {
    using Bits = With<Register<T>, unsigned>;
#if defined(__AVX512F__)
    if constexpr (std::is_same_v<T, Float16>) return _mm512_cvtph_ps((__m256i)packed);
    return T::widen((Bits)_mm512_cvtepu16_epi32((__m256i)packed));
#elif defined(__AVX2__)
    if constexpr (std::is_same_v<T, Float16>) return _mm256_cvtph_ps((__m128i)packed);
    return T::widen((Bits)_mm256_cvtepu16_epi32((__m128i)packed));
#else
    return T::widen(Bits(convert<unsigned>(packed)));
#endif
  }
}

template <class T, class V>
MPK_INLINE Packed<T, V> pack(V value) {
  if constexpr (!HalfPrecision<T>) {
    return convert<T>(value);
#if defined(__AVX512F__)
  } else if constexpr (std::is_same_v<T, Float16>) {
    return (Packed<T>)_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
  } else if constexpr (std::is_same_v<T, Float16>) {
    return (Packed<T>)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#endif
  } else {
    return convert<uint16_t>(T::narrow(value));
  }
}

template <class Raw>
MPK_INLINE Raw read(const void* from) {
  Raw raw;
  std::memcpy(&raw, from, sizeof raw);
  return raw;
}

// Without masked moves: an even number of bytes below 16, in up to three steps, then zeros.
[[gnu::noinline, maybe_unused]] static Vector<uint64_t, 2> read_short(const char* from, int bytes) {
  const char* rest = from + (bytes & 8);
  uint64_t tail = bytes & 2 ? read<uint16_t>(rest + (bytes & 4)) : 0;
  if (bytes & 4) tail = tail << 32 | read<uint32_t>(rest);
  return bytes & 8 ? Vector<uint64_t, 2>{read<uint64_t>(from), tail} : Vector<uint64_t, 2>{tail, 0};
}

template <class Raw>
[[gnu::noinline]] static void write_short(char* to, Raw raw, int bytes) {
  const char* from = reinterpret_cast<const char*>(&raw);
  MPK_UNROLL
  for (int step = sizeof raw / 2; step >= 2; step /= 2) {
    if (!(bytes & step)) continue;
    std::memcpy(to, from, step);
    to += step, from += step;
  }
}

template <class T>
MPK_INLINE Register<T> load(const T* from) {
  return unpack<T>(read<Packed<T>>(from));
}

// The lanes past `count` are zero.
template <class T>
MPK_INLINE Register<T> load_first(const T* from, int count) {
  using Raw = Packed<T>;
#if defined(__AVX512F__)
  const unsigned mask = _bzhi_u32(~0u, count);
  // Even lanes that are masked off wait for their cache line, so a short load stays short.
  if constexpr (sizeof(T) == 2) return unpack<T>((Raw)_mm256_maskz_loadu_epi16(mask, from));
  if constexpr (sizeof(T) == 4) {
    if (count > 8) return (Raw)_mm512_maskz_loadu_epi32(mask, from);
    if (count > 4) return (Raw)_mm512_zextsi256_si512(_mm256_maskz_loadu_epi32(mask, from));
    return (Raw)_mm512_zextsi128_si512(_mm_maskz_loadu_epi32(mask, from));
  }
  if constexpr (sizeof(T) == 8) return (Raw)_mm512_maskz_loadu_epi64(mask, from);
#else
#ifdef __AVX2__
  if constexpr (!HalfPrecision<T>) {
    const auto mask = lane_numbers<Raw>() < count;
    return (Raw)_mm256_maskload_epi32(reinterpret_cast<const int*>(from), (__m256i)mask);
  } else
#endif
  {
    if (count == kLanes<T>) return load(from);
    const auto raw = read_short(reinterpret_cast<const char*>(from), count * sizeof(T));
    return unpack<T>(read<Raw>(&raw));
  }
#endif
}

template <class T, class V>
MPK_INLINE void store(T* to, V value) {
  const auto raw = pack<T>(value);
  std::memcpy(static_cast<void*>(to), &raw, sizeof raw);
}

template <class T, class V>
MPK_INLINE void store_first(T* to, V value, int count) {
  if (count == kLanesOf<V>) return store(to, value);
  if (count == 1) return void(*to = narrow<T>(value[0]));
  const auto raw = pack<T>(value);
#ifdef __AVX512F__
  const unsigned mask = _bzhi_u32(~0u, count);
  // Even lanes that are masked off claim their cache line, so a short store stays short.
  if constexpr (sizeof(T) == 2) return _mm256_mask_storeu_epi16(to, mask, (__m256i)raw);
  if constexpr (sizeof(T) == 4 && sizeof raw == 64) {
    if (count > 8) return _mm512_mask_storeu_epi32(to, mask, (__m512i)raw);
    return _mm256_mask_storeu_epi32(to, mask, _mm512_castsi512_si256((__m512i)raw));
  }
  if constexpr (sizeof(T) == 8 && sizeof raw == 64)
    return _mm512_mask_storeu_epi64(to, mask, (__m512i)raw);
#endif
  write_short(reinterpret_cast<char*>(to), raw, count * sizeof(T));
}

// Writes a whole, aligned vector past the caches, which saves reading the old contents first.
template <class T, class V>
MPK_INLINE void stream(T* to, V value) {
  [[maybe_unused]] const auto raw = pack<T>(value);
#ifdef __AVX512F__
  if constexpr (sizeof raw == 64) return _mm512_stream_si512((__m512i*)to, (__m512i)raw);
#endif
#ifdef __AVX2__
  if constexpr (sizeof raw == 32) return _mm256_stream_si256((__m256i*)to, (__m256i)raw);
#endif
#ifdef __SSE2__
  if constexpr (sizeof raw == 16) return _mm_stream_si128((__m128i*)to, (__m128i)raw);
#endif
  store(to, value);
}

MPK_INLINE void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

// Brings `count` elements into the second-level cache. No loop remains if the caller knows how
// many lines they fill.
template <int kLines, class T>
MPK_INLINE void prefetch_lines(const T* from, int64_t count) {
  constexpr int kStep = kCacheLine / sizeof(T), kLocality = 2;
  if constexpr (kLines > 0) {
    MPK_UNROLL
    for (int i = 0; i < kLines; ++i) __builtin_prefetch(from + i * kStep, 0, kLocality);
  } else {
    for (int64_t i = 0; i < count - 1; i += kStep) __builtin_prefetch(from + i, 0, kLocality);
  }
  __builtin_prefetch(from + count - 1, 0, kLocality);
}

}  // namespace mpk::inline MPK_TARGET
