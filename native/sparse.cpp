// This multiplies a sparse matrix by a few dense columns, which is most of a sparse PCA's work.
#include "arrays.h"
#include "thread_pool.h"

namespace eigenpack {
namespace {

constexpr size_t kColumns = 8;  // These fill one cache line, and their sums stay in registers.
using Pair = double __attribute__((vector_size(16), may_alias));

// Writes out = rows @ dense - outer(left, right). The second term centres the sparse matrix without
// making it dense.
template <class Index>
void sparse_times(const In<Index>& starts, const In<Index>& places, const In<double>& values,
                  const In<double>& dense, const In<double>& left, const In<double>& right,
                  const Out<double>& out, size_t threads) {
    const size_t rows = left.size(), width = right.size();
    require(starts.size() == rows + 1 && places.size() == values.size(), "sparse rows");
    require(width > 0 && width % kColumns == 0 && dense.size() % width == 0, "dense columns");
    double* const result = sized(out, rows * width);
    const size_t height = dense.size() / width;
    const Index* const place = places.data();
    const double* const value = values.data();
    const size_t entries = values.size();

    // The buffer is aligned, so that an entry reads one cache line and not two.
    Buffer<double> panel(height * kColumns);
    const Pair* const lines = reinterpret_cast<const Pair*>(panel.data());
    for (size_t column = 0; column < width; column += kColumns) {
        for (size_t line = 0; line < height; ++line)
            std::copy_n(dense.data() + line * width + column, kColumns, &panel[line * kColumns]);
        const auto multiply = [=, start = starts.data(), scale = left.data(),
                               offset = right.data() + column](size_t first, size_t count) {
            for (size_t row = first; row < first + count; ++row) {
                const size_t end = size_t(start[row + 1]);
                require(end <= entries, "sparse rows");
                Pair sums[kColumns / 2] = {};
                for (size_t at = size_t(start[row]); at < end; ++at) {
                    require(size_t(place[at]) < height, "sparse places");
                    const Pair* const line = lines + size_t(place[at]) * (kColumns / 2);
                    for (size_t i = 0; i < kColumns / 2; ++i) sums[i] += value[at] * line[i];
                }
                for (size_t i = 0; i < kColumns; ++i)
                    result[row * width + column + i] = sums[i / 2][i % 2] - scale[row] * offset[i];
            }
        };
        run_ranges(rows, 128, threads, [&] { return multiply; });
    }
}

template <class Index>
void bind(nb::module_& m) {
    m.def("sparse_times", &sparse_times<Index>, array("starts"), array("places"), array("values"),
          array("dense"), array("left"), array("right"), array("out"), nb::arg("threads"),
          Unlocked());
}

}  // namespace

void bind_sparse(nb::module_& m) {
    bind<int32_t>(m);
    bind<int64_t>(m);
}

}  // namespace eigenpack
