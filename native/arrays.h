// Between NumPy's arrays and the drivers' views.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "space.h"

namespace eigenpack {

namespace nb = nanobind;

// Callers pass these with .noconvert(): a converted copy would not outlive the call.
template <class T>
using In = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
template <class T>
using Out = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using AnyMatrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

inline auto array(const char* name) { return nb::arg(name).noconvert(); }

template <class T>
View<T> view(const In<T>& values) {
    return {values.data(), values.size()};
}

template <class T>
T* sized(const Out<T>& values, size_t size) {
    require(values.size() == size, "output");
    return values.data();
}

inline Matrix matrix(const AnyMatrix& values) {
    const nb::dlpack::dtype dtype = values.dtype();
    const int size = __builtin_ctz(dtype.bits) - 3;  // 0 for a byte, 3 for eight
    const auto code = nb::dlpack::dtype_code(dtype.code);
    const bool is_float = code == nb::dlpack::dtype_code::Float,
               is_int = code == nb::dlpack::dtype_code::Int;
    require(size >= is_float && size <= 3 &&
                (is_float || is_int || code == nb::dlpack::dtype_code::UInt),
            "dtype");
    const int first = is_float ? int(Type::f16) - 1 : int(is_int ? Type::i8 : Type::u8);
    return {static_cast<const char*>(values.data()), Type(first + size), values.shape(0),
            values.shape(1), values.shape(1) << size};
}

}  // namespace eigenpack
