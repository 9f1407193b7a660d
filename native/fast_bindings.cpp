// This is the fast engine's part of the extension module.
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "fast_search.h"
#include "links.h"
#include "search_binding.h"

namespace eigenpack {

void bind_fast(nb::module_& m) {
    nb::class_<FastCodec>(m, "FastCodec")
        .def(
            "__init__",
            [](FastCodec* self, const Space& space, const nb::dict& arrays) {
                FastArrays a;
                take(arrays, "anchors", a.anchors), take(arrays, "anchor_scales", a.anchor_scales);
                take(arrays, "basis", a.basis), take(arrays, "basis_scales", a.basis_scales);
                take(arrays, "centres", a.centres), take(arrays, "centre_scales", a.centre_scales);
                take(arrays, "spread", a.spread), take(arrays, "leans", a.leans);
                a.by_direction = arrays.contains("by_direction");
                new (self) FastCodec(space, a);
            },
            nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
        .def(
            "encode",
            [](const FastCodec& codec, const AnyMatrix& rows, const Out<uint16_t>& cells,
               const Out<int8_t>& bodies, const Out<float>& errors, size_t threads, bool assigned) {
                const size_t count = rows.shape(0);
                codec.encode(matrix(rows), assigned, threads, sized(cells, count),
                             sized(bodies, count * codec.body_bytes), sized(errors, count));
            },
            array("rows"), array("cells"), array("bodies"), array("errors"), nb::arg("threads"),
            nb::arg("assigned") = false, Unlocked())
        .def(
            "write_heads",
            [](const FastCodec& codec, const In<uint16_t>& cells, const In<int8_t>& bodies,
               const Out<uint8_t>& heads, size_t threads) {
                write_heads(codec, view(cells), view(bodies), threads, heads.data(), heads.size());
            },
            array("cells"), array("bodies"), array("heads"), nb::arg("threads"), Unlocked());
    nb::class_<FastRows>(m, "FastRows")
        .def(
            "__init__",
            [](FastRows* self, const FastCodec& codec, In<uint16_t> cells, In<int8_t> bodies,
               In<uint8_t> heads, In<uint8_t> nodes, In<uint32_t> links) {
                new (self) FastRows(codec, view(cells), view(bodies), view(heads), view(nodes),
                                    view(links));
            },
            nb::arg("codec"), array("cells"), array("bodies"), array("heads"), array("nodes"),
            array("links"), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>(),
            nb::keep_alive<1, 5>(), nb::keep_alive<1, 6>(), nb::keep_alive<1, 7>())
        .def(
            "choose_links",
            [](const FastRows& run, const In<int64_t>& rows, const In<int32_t>& candidates,
               const In<bool>& stand_ins, bool fill, const Out<int32_t>& links, size_t threads) {
                require(links.ndim() == 2 && links.shape(0) == rows.size(), "output");
                choose_links(run, view(rows), view(candidates), view(stand_ins), fill,
                             links.shape(1), threads, links.data());
            },
            array("rows"), array("candidates"), array("stand_ins"), nb::arg("fill"), array("links"),
            nb::arg("threads"), Unlocked());
    nb::class_<FastPick>(m, "FastPick")
        .def(
            "__init__",
            [](FastPick* self, const FastRows& rows, const In<bool>& allowed, uint32_t first) {
                new (self) FastPick(rows, view(allowed), first);
            },
            nb::arg("rows"), array("allowed"), nb::arg("first"), nb::keep_alive<1, 2>());
    nb::class_<Tally>(m, "Tally")
        .def(nb::init<>())
        .def_prop_ro("scanned", [](const Tally& tally) { return tally.scanned.load(); })
        .def_prop_ro("walked", [](const Tally& tally) { return tally.walked.load(); })
        .def_prop_ro("scored", [](const Tally& tally) { return tally.scored.load(); });
    bind_search(nb::class_<FastSearch>(m, "FastSearch")
                    .def(nb::init<const FastCodec&, const std::vector<const FastPick*>&,
                                  const CellList&, const CellList&, Tally*>(),
                         nb::arg("codec"), nb::arg("picks"), nb::arg("far_cells") = CellList(),
                         nb::arg("scanned_cells") = CellList(),
                         nb::arg("tally").none() = nb::none(), nb::keep_alive<1, 6>(),
                         nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>()));
}

}  // namespace eigenpack
