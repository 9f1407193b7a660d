// This file defines the extension module. Only _kernels/ calls it, and Python allocates the
// results.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "dispatch.h"
#include "encoder.h"
#include "exact_search.h"
#include "kmeans.h"
#include "packed_search.h"
#include "search_binding.h"
#include "thread_pool.h"

namespace eigenpack {

void bind_communities(nb::module_& m);
void bind_fast(nb::module_& m);
void bind_glove(nb::module_& m);
void bind_keywords(nb::module_& m);
void bind_locks(nb::module_& m);
void bind_sparse(nb::module_& m);

namespace {

void bind_space(nb::module_& m) {
    nb::enum_<Metric>(m, "Metric")
        .value("cosine", Metric::cosine)
        .value("dot", Metric::dot)
        .value("euclidean", Metric::euclidean);
    nb::class_<Space>(m, "Space")
        .def(
            "__init__",
            [](Space* self, Metric metric, In<double> mean, double scale) {
                require(mean.size() > 0 && scale > 0, "space");
                new (self) Space{metric, view(mean), scale};
            },
            nb::arg("metric"), array("mean"), nb::arg("scale"), nb::keep_alive<1, 3>())
        .def(
            "place",
            [](const Space& space, const AnyMatrix& rows, const Out<float>& out, size_t threads) {
                const Matrix source = matrix(rows);
                require(source.width == space.width(), "width");
                float* points = sized(out, source.rows * space.stride());
                run_ranges(source.rows, 256, threads, [&] {
                    return [&, reader = Reader(space)](size_t first, size_t count) mutable {
                        for (size_t row = first; row < first + count; ++row) {
                            reader.read(source, row);
                            reader.check();
                            reader.place(points + row * space.stride());
                        }
                    };
                });
            },
            array("rows"), array("out"), nb::arg("threads"), Unlocked());
    m.def(
        "kmeans",
        [](const In<float>& points, const Out<float>& centres, const Out<uint32_t>& labels,
           const std::vector<size_t>& steps, bool by_direction, size_t threads) {
            require(points.ndim() == 2 && centres.ndim() == 2 && centres.size() &&
                        points.shape(1) % kGroup == 0,
                    "points");
            const size_t count = points.shape(0), width = points.shape(1), cells = centres.shape(0);
            kmeans(points.data(), count, width, sized(centres, cells * width), cells, steps,
                   by_direction, threads, sized(labels, count));
        },
        array("points"), array("centres"), array("labels"), nb::arg("steps"),
        nb::arg("by_direction"), nb::arg("threads"), Unlocked());
    // For each of a query's bars, this sums the weights of the cells whose keys are at most that.
    m.def(
        "weigh_cells",
        [](const In<float>& keys, const In<float>& weights, const In<float>& bars,
           const Out<float>& out) {
            const size_t cells = weights.size();
            require(cells % kGroup == 0 && bars.ndim() == 2 && keys.size() == bars.shape(0) * cells,
                    "keys");
            float* sums = sized(out, bars.size());
            for (size_t at = 0; at < bars.size(); ++at) {
                const float* own = keys.data() + at / bars.shape(1) * cells;
                sums[at] = kernels().weigh(own, weights.data(), cells, bars.data()[at]);
            }
        },
        array("keys"), array("weights"), array("bars"), array("out"), Unlocked());
}

void bind_packed(nb::module_& m) {
    nb::class_<Codec>(m, "Codec")
        .def(
            "__init__",
            [](Codec* self, const Space& space, nb::dict arrays) {
                CodecArrays a;
                take(arrays, "basis", a.basis), take(arrays, "bits", a.bits);
                take(arrays, "centres", a.centres), take(arrays, "centre_scales", a.centre_scales);
                take(arrays, "linear", a.linear), take(arrays, "quintic", a.quintic);
                take(arrays, "spread", a.spread), take(arrays, "importance", a.importance);
                take(arrays, "gains", a.gains), take(arrays, "fields", a.fields);
                take(arrays, "head_weights", a.head_weights);
                take(arrays, "head_errors", a.head_errors);
                a.by_direction = arrays.contains("by_direction");
                new (self) Codec(space, a);
            },
            nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());
    nb::class_<Encoder>(m, "Encoder")
        .def(nb::init<const Codec&, bool>(), nb::keep_alive<1, 2>())
        .def(
            "encode",
            [](const Encoder& encoder, const AnyMatrix& rows, const Out<uint32_t>& cells,
               const Out<uint8_t>& codes, const Out<float>& fits, size_t threads) {
                const size_t count = rows.shape(0);
                encoder.encode(matrix(rows), threads, sized(cells, count),
                               sized(codes, count * encoder.codec.code_bytes),
                               sized(fits, count * kFits));
            },
            array("rows"), array("cells"), array("codes"), array("fits"), nb::arg("threads"),
            Unlocked());
    nb::class_<Selection>(m, "Selection");
    nb::class_<PackedRows>(m, "PackedRows")
        .def(
            "__init__",
            [](PackedRows* self, const Codec& codec, In<uint8_t> tags, In<uint8_t> heads,
               In<uint8_t> tails) {
                require(tags.ndim() == 2, "tags");
                new (self) PackedRows(codec, view(tags), tags.shape(0), view(heads), view(tails));
            },
            nb::arg("codec"), array("tags"), array("heads"), array("tails"), nb::keep_alive<1, 2>(),
            nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>(), nb::keep_alive<1, 5>())
        .def(
            "select",
            [](const PackedRows& packed, const In<bool>& allowed) {
                return packed.select(view(allowed));
            },
            array("allowed"), Unlocked())
        .def(
            "decode",
            [](const PackedRows& packed, const In<int64_t>& rows, const Out<float>& out) {
                packed.decode(view(rows), sized(out, rows.size() * packed.codec.width));
            },
            array("rows"), array("out"), Unlocked());
    nb::class_<Pick>(m, "Pick").def(nb::init<const PackedRows*, const Selection*, uint32_t>(),
                                    nb::arg("rows"), nb::arg("selection").none(), nb::arg("first"),
                                    nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());
    nb::class_<PackedSearch> search(m, "PackedSearch");
    search.def(
        "__init__",
        [](PackedSearch* self, const Codec& codec, const std::vector<Pick>& picks,
           const In<float>& leans, const CellList& far_cells) {
            new (self) PackedSearch(codec, picks, view(leans), far_cells);
        },
        nb::arg("codec"), nb::arg("picks"), array("leans"), nb::arg("far_cells") = CellList(),
        nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());
    search.def(
        "inspect",
        [](const PackedSearch& self, const AnyMatrix& queries, const In<int64_t>& rows,
           const Out<float>& out, size_t threads) {
            require(rows.ndim() == 2 && rows.shape(0) == queries.shape(0), "rows");
            auto* inspected = reinterpret_cast<Inspected*>(sized(out, 3 * rows.size()));
            self.inspect(matrix(queries), rows.data(), rows.shape(1), threads, inspected);
        },
        array("queries"), array("rows"), array("out"), nb::arg("threads"), Unlocked());
    bind_search(search);
}

void bind_exact(nb::module_& m) {
    nb::class_<Sketcher>(m, "Sketcher")
        .def(
            "__init__",
            [](Sketcher* self, const Space& space, In<float> basis) {
                const Sketcher sketcher{space, view(basis)};
                sketcher.check();
                new (self) Sketcher(sketcher);
            },
            nb::arg("space"), array("basis"), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
        .def(
            "sketch",
            [](const Sketcher& sketcher, const AnyMatrix& rows, const Out<uint8_t>& values,
               const Out<float>& terms, size_t threads) {
                const size_t count = padded(rows.shape(0), kPanel);
                sketch_rows(sketcher, matrix(rows), threads,
                            sized(values, count * sketcher.width()), sized(terms, count * kTerms));
            },
            array("rows"), array("values"), array("terms"), nb::arg("threads"), Unlocked())
        .def(
            "search",
            [](const Sketcher& sketcher, const AnyMatrix& raw, const In<uint8_t>& values,
               const In<float>& terms, const In<bool>& allowed, const AnyMatrix& queries,
               const ExcludedArrays& exclude, const Out<int64_t>& rows, const Out<double>& scores,
               size_t threads) {
                const size_t count = queries.shape(0);
                const Excluded without =
                    exclude.first.size() ? excluded(exclude, count) : Excluded{};
                return search_exact(
                    sketcher, {matrix(raw), view(values), view(terms), view(allowed), without},
                    matrix(queries), threads, results(rows, scores, count));
            },
            Unlocked());
    m.def(
        "score_rows",
        [](const Space& space, const AnyMatrix& raw, const AnyMatrix& queries,
           const Out<int64_t>& rows, const Out<double>& scores, size_t threads) {
            score_rows(space, matrix(raw), matrix(queries), threads,
                       results(rows, scores, queries.shape(0)));
        },
        Unlocked());
}

}  // namespace
}  // namespace eigenpack

NB_MODULE(_native, m) {
    using namespace eigenpack;
    // Arrays that these objects view may outlive the interpreter's shutdown, which is no leak.
    nb::set_leak_warnings(false);
    nb::exception<UnusableValue>(m, "UnusableValue", PyExc_ValueError);
    m.def("supported_kernels", supported_kernels);
    m.def("select_kernels", select_kernels);
    m.def("selected_kernels", [] { return kernels().name; });
    bind_space(m);
    bind_settings(m);
    bind_packed(m);
    bind_fast(m);
    bind_exact(m);
    bind_glove(m);
    bind_keywords(m);
    bind_locks(m);
    bind_sparse(m);
    bind_communities(m);
}
