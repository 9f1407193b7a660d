// This binds the call that searches through cells. A search can take less time than nanobind needs
// to convert three arrays, so the call reads them by the buffer protocol, and allocates its own
// results.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <cstring>

#include "arrays.h"
#include "gil.h"
#include "routing.h"

namespace eigenpack {

// These are set when the module loads, and never released.
inline nb::handle numpy_empty, numpy_int64;

using GroupArrays = std::pair<In<int32_t>, In<int64_t>>;
using ExcludedArrays = std::pair<In<int64_t>, In<int64_t>>;
using HiddenArrays = std::optional<std::variant<GroupArrays, ExcludedArrays>>;

inline Excluded excluded(const ExcludedArrays& arrays, size_t queries) {
    const View<int64_t> starts = view(arrays.first), rows = view(arrays.second);
    require(starts.size == queries + 1 && starts[0] == 0 && size_t(starts[queries]) == rows.size &&
                std::is_sorted(starts.data, starts.data + starts.size),
            "excluded");
    return {starts, rows};
}

inline Hidden hidden(const HiddenArrays& arrays, size_t queries) {
    if (!arrays) return {};
    if (const auto* rows = std::get_if<ExcludedArrays>(&*arrays))
        return {{}, {}, 0, excluded(*rows, queries)};
    const auto& [groups, lists] = *std::get_if<GroupArrays>(&*arrays);
    require(lists.ndim() == 2 && lists.shape(0) == queries, "hidden");
    return {view(groups), view(lists), lists.shape(1), {}};
}

class Borrowed {
public:
    Borrowed(nb::handle array, int flags) {
        if (PyObject_GetBuffer(array.ptr(), &buffer, flags)) throw nb::python_error();
    }
    Borrowed(const Borrowed&) = delete;
    ~Borrowed() { PyBuffer_Release(&buffer); }

    Py_buffer buffer;
};

// Returns a buffer as a matrix. A one-dimensional buffer becomes a single row.
inline Matrix matrix(const Py_buffer& values) {
    const char code = values.format[std::strspn(values.format, "@=<")];
    const bool is_float = std::strchr("efd", code), is_int = std::strchr("bhilq", code);
    require(is_float || is_int || std::strchr("BHILQ", code), "dtype");
    require(values.ndim == 1 || values.ndim == 2, "queries");
    const size_t rows = values.ndim == 2 ? values.shape[0] : 1,
                 width = values.shape[values.ndim - 1];
    return matrix(values.buf, is_float, is_int, size_t(values.itemsize), rows, width);
}

// Returns the rows and scores, of that shape, which `search` writes without the GIL.
template <class Search>
nb::tuple found_by(nb::handle shape, size_t k, Search search) {
    const nb::object rows = numpy_empty(shape, numpy_int64), scores = numpy_empty(shape);
    const Borrowed to_rows(rows, PyBUF_WRITABLE), to_scores(scores, PyBUF_WRITABLE);
    {
        const BrieflyUnlocked unlocked;
        search(Results{k, static_cast<int64_t*>(to_rows.buffer.buf),
                       static_cast<double*>(to_scores.buffer.buf)});
    }
    return nb::make_tuple(rows, scores);
}

// Returns the hits' rows and scores, each of shape (queries, k), or (k,) for a single vector.
template <class Search>
nb::tuple search_with(const Search& search, nb::handle queries, const Settings& settings,
                      const HiddenArrays& hide, size_t threads) {
    const Borrowed asked(queries, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    const Matrix points = matrix(asked.buffer);
    const nb::object shape = asked.buffer.ndim == 1
                                 ? nb::cast(settings.k)
                                 : nb::object(nb::make_tuple(points.rows, settings.k));
    const Hidden without = hidden(hide, points.rows);
    return found_by(shape, settings.k, [&](Results results) {
        search.search(points, settings, without, threads, results);
    });
}

template <class Search>
void bind_search(nb::class_<Search> search) {
    search.def("search", &search_with<Search>, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

inline void bind_settings(nb::module_& m) {
    nb::object empty = nb::module_::import_("numpy").attr("empty");
    numpy_empty = empty.release();
    numpy_int64 = nb::module_::import_("numpy").attr("dtype")("int64").release();
    nb::class_<Settings>(m, "Settings")
        .def(
            "__init__",
            [](Settings* self, size_t k, size_t depth, double scanned, float window, float usual,
               float power, double care, double beam, float list_tolerance, float walk_tolerance) {
                const Reach reach{scanned, window, usual, power};
                new (self) Settings{k, depth, reach, care, beam, list_tolerance, walk_tolerance};
            },
            nb::arg("k"), nb::arg("depth"), nb::arg("scanned"), nb::arg("window"), nb::arg("usual"),
            nb::arg("power"), nb::arg("care"), nb::arg("beam") = 0, nb::arg("list_tolerance") = 0,
            nb::arg("walk_tolerance") = 0);
}

}  // namespace eigenpack
