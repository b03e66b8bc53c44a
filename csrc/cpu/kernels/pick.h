// Chooses the message for a tile, and with that decides which kernels get compiled at all.
// The cases that models spend their time in are specialised. The rest share the general readers.
#pragma once

#include "cpu/kernels/sums.h"

namespace mpk::inline MPK_TARGET {

template <class Op, class... Ops>
concept OneOf = (std::is_same_v<Op, Ops> || ...);

// A family offers `kernel<Message>` and `kScalars`, and `kDense` unless it keeps state from edge to
// edge (kHasState). It says how many vectors fit the registers (kMaxVectors), and whether it serves
// gradients (kLinear), where any operator may be summed.
template <class Family, class Message>
KernelChoice choose(const KernelRequest& request) {
  return {Family::template kernel<Message>(request), Message::kVectors};
}

// Visits the largest N that does not exceed `count`.
template <int N, int... Smaller, class Visit>
KernelChoice with_largest(int64_t count, Visit visit) {
  if constexpr (sizeof...(Smaller) > 0) {
    if (count < N) return with_largest<Smaller...>(count, visit);
  }
  return visit.template operator()<N>();
}

// Visits the N of a dense reader for this many spans, up to kMost.
template <class T, int kMost, class Visit>
KernelChoice with_dense_size(int64_t spans, const KernelRequest& request, Visit visit) {
  if (spans == 1 && request.tail < kLanes<T>) spans = 0;
  if constexpr (kMost == 0) {
    return with_largest<0>(spans, visit);
  } else if constexpr (HalfPrecision<T> && kMost == 8) {
    return with_largest<8, 4, 2, 1, 0>(spans, visit);
  } else if constexpr (kMost == 8) {
    return with_largest<8, 7, 6, 5, 4, 3, 2, 1, 0>(spans, visit);
  } else {
    return with_largest<4, 3, 2, 1, 0>(spans, visit);
  }
}

template <class Family, class T, class Op, template <class, int> class ReadB,
          int kMost = Family::kMaxVectors>
KernelChoice pick_dense(const KernelRequest& request) {
  return with_dense_size<T, kMost>(request.columns_left, request, [&]<int N>() {
    return choose<Family, Elementwise<T, Op, Dense, ReadB, N>>(request);
  });
}

// In the baseline, half precision is bound by its conversions whichever reader it gets.
template <class T>
constexpr bool kHotType = std::is_same_v<T, float> || (HalfPrecision<T> && kVectorBytes > 16);

template <class Family, class T, class Op>
KernelChoice pick_elementwise(const KernelRequest& request) {
  if (request.width == 1) return {Family::template kScalars<T, Op>, 1};
  if constexpr (!Family::kHasState) {
    if (request.a == Access::dense && request.b == Access::dense && request.width >= kLanes<T>) {
      return {Family::template kDense<T, Op>, static_cast<int>(request.columns_left)};
    }
  }
  constexpr int kMostDense = Family::kHasState ? Family::kMaxVectors : 0;
  if constexpr (kHotType<T> && std::is_same_v<Op, Copy>) {
    if (request.a == Access::dense) return pick_dense<Family, T, Op, Absent, kMostDense>(request);
  } else if constexpr (kHotType<T> && Family::kLinear && OneOf<Op, Add, Mul>) {
    if (request.a == Access::dense) {
      if (request.b == Access::dense) return pick_dense<Family, T, Op, Dense, kMostDense>(request);
      if constexpr (std::is_same_v<Op, Mul>) {
        if (request.b == Access::scalar) return pick_dense<Family, T, Op, Scalar>(request);
        // A shuffle's table knows nothing of a last vector that overlaps.
        const bool overlaps = request.width > kLanes<T> && request.tail < kLanes<T>;
        if (request.b_width <= kLanes<T> && !overlaps) {
          return pick_dense<Family, T, Op, Spread>(request);
        }
      }
    }
  }
  // Wider tiles save finding the rows again, which is little beside any other operator's work.
  constexpr bool kCheap = OneOf<Op, Copy, Add, Sub, Mul, Div>;
  constexpr int kWidest = !kCheap ? 1 : kVectorBytes == 16 ? 2 : 4;
  return with_largest<kWidest, std::min(kWidest, 2), 1>(request.columns_left, [&]<int N>() {
    return choose<Family, AnyBroadcast<T, Op, N>>(request);
  });
}

template <class Family, class T, class Op>
KernelChoice pick_summed(const KernelRequest& request) {
  const bool dense = request.a == Access::dense && request.b == Access::dense;
  const bool within = request.summing == Summing::within_vectors;
  if constexpr (kHotType<T> && Family::kLinear && std::is_same_v<Op, Mul>) {
    if (dense && request.in_groups && (!within || request.b_width >= 4 * request.width)) {
      return within ? choose<Family, DotsOfGroups<T>>(request)
                    : choose<Family, DotsAcrossGroups<T>>(request);
    }
    if (dense && within && request.num_depth <= 8) {
      return with_dense_size<Wide<T>, 8>(request.num_depth, request, [&]<int N>() {
        if (request.width > 1) {
          return choose<Family, SumsWithinVectors<T, Op, Dot<T, Dense, N>>>(request);
        }
        return request.b_by_row ? choose<Family, Dot<T, Held, N>>(request)
                                : choose<Family, Dot<T, Dense, N>>(request);
      });
    }
  }
  if constexpr (std::is_same_v<Op, Mul>) {
    if (dense && within) return choose<Family, SumsWithinVectors<T, Op, LongDot<T>>>(request);
  }
  // Beyond `dot`, only gradients sum, and no gradient is a sum of sums or of differences.
  constexpr bool kInGradients = Family::kLinear && Floating<Wide<T>> && !OneOf<Op, Add, Sub>;
  if constexpr (kInGradients) {
    if (!within) return choose<Family, SumsAcrossVectors<T, Op>>(request);
  }
  if constexpr (kInGradients || std::is_same_v<Op, Mul>) {
    if (within) return choose<Family, SumsWithinVectors<T, Op, AnySum<T, Op>>>(request);
  }
  return {};
}

template <class Family, class T>
KernelChoice pick_kernel(const KernelRequest& request) {
  KernelChoice choice{};
  with_operator<T>(request.op, [&]<class Op>() {
    choice = request.summing == Summing::none ? pick_elementwise<Family, T, Op>(request)
                                              : pick_summed<Family, T, Op>(request);
  });
  return choice;
}

}  // namespace mpk::inline MPK_TARGET
