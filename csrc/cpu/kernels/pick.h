// Chooses the message for a tile, and with that decides which kernels get compiled at all.
// The cases that models spend their time in are specialised. The rest share the general readers.
#pragma once

#include "cpu/kernels/messages.h"

namespace mpk::inline MPK_TARGET {

// A family offers `kernel<Message>()`, says how many vectors of state fit the registers
// (kMaxVectors), and whether it serves gradients (kLinear), where any operator may be summed.
template <class Family, class Message>
KernelChoice choose() {
  return {Family::template kernel<Message>(), Message::kVectors};
}

// Visits the largest N that does not exceed `count`.
template <int N, int... Smaller, class Visit>
KernelChoice with_largest(int64_t count, Visit visit) {
  if constexpr (sizeof...(Smaller) > 0) {
    if (count < N) return with_largest<Smaller...>(count, visit);
  }
  return visit.template operator()<N>();
}

template <class Family, class T, class Op, template <class, int> class ReadB>
KernelChoice pick_dense(int64_t columns) {
  const auto visit = []<int N>() { return choose<Family, Elementwise<T, Op, Dense, ReadB, N>>(); };
  if constexpr (Family::kMaxVectors >= 8) {
    return with_largest<8, 7, 6, 5, 4, 3, 2, 1>(columns, visit);
  } else {
    return with_largest<4, 3, 2, 1>(columns, visit);
  }
}

template <class T>
constexpr bool kHotType = std::is_same_v<Wide<T>, float>;

template <class Family, class T, class Op>
KernelChoice pick_elementwise(const KernelRequest& request) {
  const int64_t columns = request.columns_left;
  if constexpr (kHotType<T> && std::is_same_v<Op, Copy>) {
    if (request.a == Access::dense) return pick_dense<Family, T, Op, Absent>(columns);
    if (request.a == Access::scalar) return choose<Family, Elementwise<T, Op, Scalar, Absent, 1>>();
  } else if constexpr (kHotType<T> && Family::kLinear &&
                       (std::is_same_v<Op, Add> || std::is_same_v<Op, Mul>)) {
    if (request.a == Access::dense) {
      if (request.b == Access::dense) return pick_dense<Family, T, Op, Dense>(columns);
      if constexpr (std::is_same_v<Op, Mul>) {
        return request.b == Access::scalar ? pick_dense<Family, T, Op, Scalar>(columns)
                                           : pick_dense<Family, T, Op, Shuffled>(columns);
      }
    }
    if (request.a == Access::scalar && request.b == Access::scalar) {
      return choose<Family, Elementwise<T, Op, Scalar, Scalar, 1>>();
    }
  }
  return with_largest<4, 1>(columns,
                            []<int N>() { return choose<Family, AnyBroadcast<T, Op, N>>(); });
}

template <class Family, class T, class Op>
KernelChoice pick_summed(const KernelRequest& request) {
  if constexpr (kHotType<T> && Family::kLinear && std::is_same_v<Op, Mul>) {
    if (request.summing == Summing::within_vectors && request.a == Access::dense &&
        request.b == Access::dense && request.num_depth <= 8) {
      return with_largest<8, 7, 6, 5, 4, 3, 2, 1>(request.num_depth, [&]<int N>() {
        return request.width == 1 ? choose<Family, Dot<T, N>>()
                                  : choose<Family, SumsWithinVectors<T, Op, Dot<T, N>>>();
      });
    }
  }
  // Beyond `dot`, only gradients sum, and no gradient is a sum of sums or of differences.
  constexpr bool kInGradients =
      Family::kLinear && Floating<Wide<T>> && !std::is_same_v<Op, Add> && !std::is_same_v<Op, Sub>;
  if constexpr (kInGradients) {
    if (request.summing == Summing::across_vectors) {
      return choose<Family, SumsAcrossVectors<T, Op>>();
    }
  }
  if constexpr (kInGradients || std::is_same_v<Op, Mul>) {
    if (request.summing == Summing::within_vectors) {
      return choose<Family, SumsWithinVectors<T, Op, AnySum<T, Op>>>();
    }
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
