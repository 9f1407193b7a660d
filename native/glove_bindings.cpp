#include <memory>
#include <numeric>

#include "arrays.h"
#include "cooccurrence.h"
#include "thread_pool.h"

namespace eigenpack {

void bind_glove(nb::module_& m) {
    m.def("count_stripe",
          [](const In<int32_t>& tokens, size_t vocabulary, size_t stripe, size_t window,
             double x_max, double exponent, uint64_t seed, const Out<int64_t>& starts) {
              using Pairs = std::vector<WordPair>;
              require(starts.size() > stripe + 1, "stripe");
              auto pairs = std::make_unique<Pairs>();
              {
                  const nb::gil_scoped_release unlocked;
                  const Counting counting{
                      view(tokens), vocabulary, starts.size() - 1, window, x_max, exponent, seed};
                  *pairs = count_stripe(counting, stripe, starts.data());
                  pairs->reserve(1);  // This gives even an empty list an address.
              }
              const nb::capsule owner(pairs.get(),
                                      [](void* p) noexcept { delete static_cast<Pairs*>(p); });
              Pairs& owned = *pairs.release();
              return nb::ndarray<nb::numpy, uint8_t>(owned.data(),
                                                     {owned.size() * sizeof(WordPair)}, owner);
          });
    // Trains on tiles that share no word and no context, so their order cannot matter. The state is
    // (side, stripe, row, 2, width); tile i is stripe i's words with stripe partners[i]'s contexts.
    m.def(
        "glove_round",
        [](const Out<float>& state, const In<float>& rates, const nb::list& tiles,
           const In<int64_t>& partners, size_t threads) {
            require(state.ndim() == 5 && state.shape(0) == 2 && state.shape(3) == 2, "state");
            const size_t stripes = state.shape(1), width = state.shape(4),
                         each = state.shape(2) * 2 * width;
            require(width % kGroup == 0 && rates.size() == 2 * width && tiles.size() == stripes &&
                        partners.size() == stripes,
                    "tiles");
            std::vector<GloveTile> work;
            for (size_t i = 0; i < stripes; ++i) {
                const auto pairs = nb::cast<In<uint8_t>>(tiles[i], false);
                const size_t partner = size_t(partners.data()[i]);
                require(partner < stripes, "partners");
                work.push_back({reinterpret_cast<const WordPair*>(pairs.data()),
                                pairs.size() / sizeof(WordPair), width, state.data() + i * each,
                                state.data() + (stripes + partner) * each, rates.data()});
            }
            const nb::gil_scoped_release unlocked;
            std::vector<double> losses(stripes);
            run_tasks(stripes, threads,
                      [&] { return [&](size_t i) { losses[i] = kernels().glove(work[i]); }; });
            return std::accumulate(losses.begin(), losses.end(), 0.0);
        },
        array("state"), array("rates"), nb::arg("tiles"), array("partners"), nb::arg("threads"));
}

}  // namespace eigenpack
