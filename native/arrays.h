// Between NumPy's arrays and the drivers' views.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "best.h"
#include "routing.h"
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

template <class T>
void take(const nb::dict& arrays, const char* name, View<T>& into) {
    In<T> values;
    require(nb::try_cast(arrays[name], values, false), name);
    into = view(values);
}

inline Results results(const Out<int64_t>& rows, const Out<double>& scores, size_t queries) {
    require(rows.ndim() == 2, "output");
    const size_t k = rows.shape(1);
    return {k, sized(rows, queries * k), sized(scores, queries * k)};
}

using HiddenArrays = std::optional<std::pair<In<int32_t>, In<int64_t>>>;

inline Hidden hidden(const HiddenArrays& arrays, size_t queries) {
    if (!arrays) return {};
    const auto& [groups, lists] = *arrays;
    require(lists.ndim() == 2 && lists.shape(0) == queries, "hidden");
    return {view(groups), view(lists), lists.shape(1)};
}

// `care` is the engine's own setting for how many rows it scores in full.
template <class Search>
void search_with(const Search& search, const AnyMatrix& queries, double scanned, float window,
                 float usual, double care, const HiddenArrays& hide, const Out<int64_t>& rows,
                 const Out<double>& scores, size_t threads) {
    const size_t count = queries.shape(0);
    search.search(matrix(queries), {scanned, window, usual}, care, hidden(hide, count), threads,
                  results(rows, scores, count));
}

}  // namespace eigenpack
