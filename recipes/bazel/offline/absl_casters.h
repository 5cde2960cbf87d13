// The part of pybind11_abseil's absl_casters.h that TensorFlow's Python modules use. No registry has that library.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "pybind11/stl.h"

template <typename Key, typename Value, typename... Rest>
struct pybind11::detail::type_caster<absl::flat_hash_map<Key, Value, Rest...>>
    : pybind11::detail::map_caster<absl::flat_hash_map<Key, Value, Rest...>, Key, Value> {};
