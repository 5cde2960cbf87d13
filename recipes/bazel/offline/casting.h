// All that TensorFlow's core uses of LLVM: casts that ask a class's `classof`.
#pragma once

namespace llvm {

template <typename To, typename From>
bool isa(const From* value) {
  return To::classof(value);
}

template <typename To, typename From>
To* dyn_cast(From* value) {
  return isa<To>(value) ? static_cast<To*>(value) : nullptr;
}

}  // namespace llvm
