// The part of pybind11_abseil's status_casters.h that TensorFlow's Python modules use.
#pragma once

#include <stdexcept>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "pybind11/pybind11.h"

namespace pybind11::google {
inline void ImportStatusModule() {}
}  // namespace pybind11::google

namespace pybind11::detail {

template <>
struct type_caster<absl::Status> {
  static constexpr auto name = const_name("None");
  static handle cast(const absl::Status& status, return_value_policy, handle) {
    if (!status.ok()) throw std::runtime_error(status.ToString());
    return none().release();
  }
};

template <typename T>
struct type_caster<absl::StatusOr<T>> {
  static constexpr auto name = make_caster<T>::name;
  static handle cast(absl::StatusOr<T> result, return_value_policy, handle parent) {
    if (!result.ok()) throw std::runtime_error(result.status().ToString());
    return make_caster<T>::cast(*std::move(result), return_value_policy::move, parent);
  }
};

}  // namespace pybind11::detail
