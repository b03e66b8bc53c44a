// Chooses the message for a tile, and with that decides which kernels get compiled at all.
// The cases that models spend their time in are specialised. The rest share the general message.
#pragma once

#include "cpu/kernels/messages.h"

namespace mpk::inline MPK_TARGET {

// In the baseline, half precision is bound by its conversions whichever reader it gets.
template <class T>
constexpr bool kHotType = std::is_same_v<T, float> || (HalfPrecision<T> && kVectorBytes > 16);

// What models spend their time in.
template <class T, class Op>
constexpr bool kHot = kHotType<T> && OneOf<Op, Copy, Add, Mul>;

// An operator of one instruction. Several vectors of it are worth one search for the rows.
template <class Op>
constexpr bool kCheap = OneOf<Op, Copy, Add, Sub, Mul, Div>;

// The operators that share a general kernel with Op.
template <class T, class Op, bool kCommon>
using SharedWith = std::conditional_t<
    (kCommon && kHot<T, Op>) || !OneOf<Op, Add, Sub, Mul, Div>, List<Op>,
    std::conditional_t<kCommon && kHotType<T>, List<Div, Sub>, List<Mul, Add, Div, Sub>>>;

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

// In what follows, `Family::choose<Message>(request)` gives the edgewise or the aggregate kernel
// for a message. A choice without a kernel means that the request is of another kind.

template <class Family, class T, class Op, template <class, int> class ReadB, int kMost>
KernelChoice pick_specialised(const KernelRequest& request) {
  return with_dense_size<T, kMost>(request.max_spans, request, [&]<int N>() {
    return Family::template choose<Specialised<T, Op, ReadB, N>>(request);
  });
}

// A dense row times a weight for the whole row or for each head.
template <class Family, class T>
KernelChoice pick_weighted(const KernelRequest& request) {
  if (request.op != kOperatorNumber<Mul> || request.a != Access::dense) return {};
  if (request.b == Access::scalar) return pick_specialised<Family, T, Mul, Scalar, 8>(request);
  if (request.b == Access::by_vector) return pick_specialised<Family, T, Mul, ByVector, 8>(request);
  if (request.b_width > kLanes<T>) return {};
  return pick_specialised<Family, T, Mul, Spread, 8>(request);
}

// A copy, sum or product of dense rows.
template <class Family, class T, int kMost>
KernelChoice pick_dense(const KernelRequest& request) {
  if (request.a != Access::dense || request.b != Access::dense) return {};
  switch (request.op) {
    case kOperatorNumber<Copy>:
      return pick_specialised<Family, T, Copy, Absent, kMost>(request);
    case kOperatorNumber<Add>:
      return pick_specialised<Family, T, Add, Dense, kMost>(request);
    case kOperatorNumber<Mul>:
      return pick_specialised<Family, T, Mul, Dense, kMost>(request);
    default:
      return {};
  }
}

// Any broadcast. Only a family that is `kCommon` is worth a kernel for each hot operator.
template <class Family, class T, class Op, bool kCommon>
KernelChoice pick_general(const KernelRequest& request) {
  constexpr int kWidest = !kCheap<Op> ? 1 : kVectorBytes == 16 ? 2 : 4;
  return with_largest<kWidest, (kWidest + 1) / 2, 1>(request.max_spans, [&]<int N>() {
    return Family::template choose<General<T, SharedWith<T, Op, kCommon>, N>>(request);
  });
}

}  // namespace mpk::inline MPK_TARGET
