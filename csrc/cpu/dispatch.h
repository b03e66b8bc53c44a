// From names to types. Each function calls a template lambda with the type that a name stands for.
#pragma once

#include <type_traits>

#include "core/operators.h"

namespace mpk {

enum class DType { float16, bfloat16, float32, float64, int32, int64 };
enum class Reducer { none, sum, mean, max, min };

inline namespace MPK_TARGET {

template <class Visit>
auto with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::float16:
      return visit.template operator()<Float16>();
    case DType::bfloat16:
      return visit.template operator()<BFloat16>();
    case DType::float32:
      return visit.template operator()<float>();
    case DType::float64:
      return visit.template operator()<double>();
    case DType::int32:
      return visit.template operator()<int>();
    default:
      return visit.template operator()<long long>();
  }
}

template <class Op, class... Ops>
concept OneOf = (std::is_same_v<Op, Ops> || ...);

// An operator's position in the list `Operators`, or -1 if none has this name.
template <class... Ops>
constexpr int operator_number(const char* name, List<Ops...>) {
  const char* names[] = {Ops::kName...};
  for (int i = 0; i < int{sizeof...(Ops)}; ++i) {
    if (__builtin_strcmp(name, names[i]) == 0) return i;
  }
  return -1;
}

template <class Op>
constexpr int kOperatorNumber = operator_number(Op::kName, Operators{});

// Visits nothing if T has no such operator.
template <class T, class Visit, class... Ops>
void with_operator(int number, Visit visit, List<Ops...>) {
  const auto attempt = [&]<class Op>(Op) {
    if constexpr (DefinedOn<Op, T>) {
      if (number == kOperatorNumber<Op>) visit.template operator()<Op>();
    }
  };
  (attempt(Ops{}), ...);
}

template <class T, class Visit>
void with_operator(int number, Visit visit) {
  with_operator<T>(number, visit, Operators{});
}

// The mean of integers is taken in double, where no sum overflows.
template <class T>
using MeanOf = std::conditional_t<Floating<Wide<T>>, T, double>;

}  // namespace MPK_TARGET
}  // namespace mpk
