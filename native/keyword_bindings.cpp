#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "chunked_texts.h"
#include "keyword_search.h"
#include "search_binding.h"

namespace eigenpack {
namespace {

template <class T>
nb::ndarray<nb::numpy, T> as_array(std::vector<T>&& values) {
    auto held = std::make_unique<std::vector<T>>(std::move(values));
    held->reserve(1);  // This gives even an empty list an address.
    const nb::capsule owner(held.get(),
                            [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
    std::vector<T>& owned = *held.release();
    return {owned.data(), {owned.size()}, owner};
}

// Calls `make` without the GIL, and returns the arrays that it made, by name.
template <class Make>
nb::dict named_arrays(Make make) {
    PostingArrays made;
    {
        const nb::gil_scoped_release unlocked;
        made = make();
    }
    nb::dict arrays;
    arrays["buckets"] = as_array(std::move(made.buckets));
    arrays["data"] = as_array(std::move(made.data));
    arrays["lengths"] = as_array(std::move(made.lengths));
    return arrays;
}

void bind_building(nb::module_& m) {
    m.def("invert_texts", [](const nb::tuple& texts, const nb::callable& analyse) {
        std::vector<std::string_view> views;
        for (const nb::handle text : texts) {
            const auto bytes = nb::cast<nb::bytes>(text);
            views.emplace_back(bytes.c_str(), bytes.size());
        }
        const ChunkedTexts chunked = [&] {
            const nb::gil_scoped_release unlocked;
            return ChunkedTexts(views);
        }();
        const auto analysis = nb::cast<In<uint64_t>>(analyse(chunked.distinct));
        return named_arrays([&] { return chunked.inverted(view(analysis)); });
    });
    m.def("merge_postings", [](const std::vector<const Postings*>& sources,
                               const std::vector<In<int64_t>>& numbers, size_t count) {
        std::vector<View<int64_t>> views;
        for (const In<int64_t>& each : numbers) views.push_back(view(each));
        return named_arrays([&] { return merge_postings(sources, views, count); });
    });
}

}  // namespace

void bind_keywords(nb::module_& m) {
    nb::class_<Postings>(m, "Postings")
        .def(
            "__init__",
            [](Postings* self, In<uint64_t> buckets, In<uint8_t> data, In<uint32_t> lengths) {
                new (self) Postings(view(buckets), view(data), view(lengths));
            },
            array("buckets"), array("data"), array("lengths"), nb::keep_alive<1, 2>(),
            nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
        .def("count_documents", [](const Postings& postings, const std::vector<uint64_t>& terms,
                                   const In<int64_t>& removed) {
            std::vector<size_t> counts;
            for (const uint64_t term : terms)
                counts.push_back(count_documents(postings, term, view(removed)));
            return counts;
        });
    nb::class_<KeywordPick>(m, "KeywordPick")
        .def(
            "__init__",
            [](KeywordPick* self, const Postings& postings, In<int64_t> rows, int64_t first,
               In<bool> allowed) {
                for (const size_t size : {rows.size(), allowed.size()})
                    require(!size || size == postings.lengths.size, "pick");
                new (self) KeywordPick{&postings, view(rows), first, view(allowed)};
            },
            nb::arg("postings"), array("rows"), nb::arg("first"), array("allowed"),
            nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), nb::keep_alive<1, 5>());
    m.def(
        "search_keywords",
        [](const std::vector<KeywordPick>& picks, std::vector<KeywordQuery> queries, double base,
           double slope, size_t k, const std::optional<ExcludedArrays>& exclude, size_t threads) {
            const Excluded without = exclude ? excluded(*exclude, queries.size()) : Excluded{};
            return found_by(nb::make_tuple(queries.size(), k), k, [&](Results results) {
                search_keywords(picks, std::move(queries), {base, slope}, without, threads,
                                results);
            });
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
    m.def("rows_having",
          [](const std::vector<KeywordPick>& picks, const std::vector<uint64_t>& terms) {
              return as_array(rows_having(picks, terms));
          });
    bind_building(m);
}

}  // namespace eigenpack
