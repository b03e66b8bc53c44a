// A kernel's traffic with none of its arithmetic. It is compiled for one pass, whose STREAMS say
// which rows are read and written, and shares no code with the kernels that it is compared with.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <utility>

namespace {

#if defined(__AVX512F__)
constexpr uint64_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr uint64_t kVectorBytes = 32;
#else
constexpr uint64_t kVectorBytes = 16;
#endif

enum Lookup { by_row, by_node, by_index, by_position };

struct Stream {
  Lookup lookup;
  int64_t bytes;  // of a row
  bool written;
};

// How the loop prefetches and stores. The fastest variant counts.
struct Variant {
  int ahead;  // how many edges ahead rows are prefetched, if at all
  bool whole_rows, non_temporal;
};

constexpr Stream kStreams[] = {STREAMS};
constexpr Variant kVariants[] = {{0, false, false}, {8, false, false}, {32, false, false},
                                 {32, true, false}, {16, true, true},  {32, true, true},
                                 {64, true, true},  {0, false, true}};
constexpr int64_t kLine = 64, kTaskEdges = 16384, kRowsAhead = 8;

struct Call {
  const int64_t* offsets;
  int64_t num_rows;
  char* data[std::size(kStreams)];
  const int32_t* index[std::size(kStreams)];  // readable for 64 places past its end
};

template <int kCount>
[[gnu::always_inline]] inline void unrolled(auto visit) {
  [&]<int... i>(std::integer_sequence<int, i...>) {
    (visit.template operator()<i>(), ...);
  }(std::make_integer_sequence<int, kCount>{});
}

template <Stream kStream, Variant kVariant>
void touch(char* row) {
  constexpr int64_t kStep = std::min(std::bit_floor<uint64_t>(kStream.bytes), kVectorBytes);
  typedef float Vector __attribute__((vector_size(kStep), aligned(4)));
#pragma GCC unroll 64
  for (int64_t i = 0; i < kStream.bytes; i += kStep) {
    char* at = row + std::min(i, kStream.bytes - kStep);
    if constexpr (!kStream.written) {
      [[maybe_unused]] const Vector loaded = *(volatile Vector*)at;
#ifdef __AVX__
    } else if constexpr (kVariant.non_temporal && kStream.bytes % kLine == 0) {
      asm volatile("vmovntps %1, %0" : "=m"(*(Vector*)at) : "v"(Vector{}));
#endif
    } else {
      *(volatile Vector*)at = Vector{};
    }
  }
}

template <Stream kStream, Variant kVariant>
[[gnu::always_inline]] inline void prefetch(const char* row) {
  if constexpr (kStream.written && kVariant.non_temporal && kStream.bytes % kLine == 0) return;
  if constexpr (!kVariant.whole_rows) return __builtin_prefetch(row, kStream.written);
#pragma GCC unroll 64
  for (int64_t i = 0; i < kStream.bytes; i += kLine) __builtin_prefetch(row + i, 0, 2);
  if constexpr (kStream.bytes % kLine && kLine % kStream.bytes) {
    __builtin_prefetch(row + kStream.bytes - 1, 0, 2);
  }
}

template <Variant kVariant>
[[gnu::flatten, gnu::noinline]] void visit_rows(const Call call, int64_t first_row,
                                                int64_t end_row) {
  for (int64_t row = first_row; row < end_row; ++row) {
    for (int64_t edge = call.offsets[row], end = call.offsets[row + 1]; edge < end; ++edge) {
      unrolled<std::size(kStreams)>([&]<int i>() {
        constexpr Stream kStream = kStreams[i];
        if constexpr (kStream.lookup == by_position) {
          touch<kStream, kVariant>(call.data[i] + edge * kStream.bytes);
        } else if constexpr (kStream.lookup == by_index) {
          if constexpr (kVariant.ahead > 0) {
            prefetch<kStream, kVariant>(call.data[i] +
                                        call.index[i][edge + kVariant.ahead] * kStream.bytes);
          }
          touch<kStream, kVariant>(call.data[i] + call.index[i][edge] * kStream.bytes);
        }
      });
    }
    unrolled<std::size(kStreams)>([&]<int i>() {
      constexpr Stream kStream = kStreams[i];
      if constexpr (kStream.lookup == by_row) {
        if constexpr (kVariant.whole_rows)
          prefetch<kStream, kVariant>(call.data[i] + (row + kRowsAhead) * kStream.bytes);
        touch<kStream, kVariant>(call.data[i] + row * kStream.bytes);
      } else if constexpr (kStream.lookup == by_node) {
        prefetch<kStream, kVariant>(call.data[i] + call.index[i][row + kRowsAhead] * kStream.bytes);
        touch<kStream, kVariant>(call.data[i] + call.index[i][row] * kStream.bytes);
      }
    });
  }
}

// The first row of a task. A row counts as an edge, so that empty ones are spread over tasks too.
int64_t first_row_of(const Call& call, int64_t task) {
  const auto before = [&](const int64_t& offset) {
    return offset + (&offset - call.offsets) < task * kTaskEdges;
  };
  return std::partition_point(call.offsets, call.offsets + call.num_rows, before) - call.offsets;
}

}  // namespace

extern "C" int num_variants() { return std::size(kVariants); }

extern "C" void run(const Call* call, int variant, int threads) {
  const int64_t tasks = (call->offsets[call->num_rows] + call->num_rows) / kTaskEdges + 1;
  const int64_t stretch = std::max<int64_t>(1, tasks / (16 * threads));
#pragma omp parallel for num_threads(threads) schedule(dynamic, stretch)
  for (int64_t task = 0; task < tasks; ++task) {
    unrolled<std::size(kVariants)>([&]<int i>() {
      if (i == variant)
        visit_rows<kVariants[i]>(*call, first_row_of(*call, task), first_row_of(*call, task + 1));
    });
  }
}
