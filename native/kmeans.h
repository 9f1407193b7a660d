// This is Lloyd's k-means, with distances computed from points that are rounded to bytes.
#pragma once

#include "panels.h"
#include "thread_pool.h"

namespace eigenpack {

// Moves each centre to the mean of the points that have its label. Every `step`-th point counts.
inline void move_centres(const float* points, size_t count, size_t step, size_t width,
                         const uint32_t* labels, float* centres, size_t cells, size_t threads) {
    run_ranges(cells, pieces(cells, threads), threads, [&] {
        return [&](size_t first, size_t size) {
            std::vector<float> members(size);
            for (size_t i = 0; i < count; ++i) {
                if (labels[i] - first >= size) continue;
                const float share = 1 / ++members[labels[i] - first];
                float* __restrict centre = centres + labels[i] * width;
                const float* point = points + i * step * width;
                for (size_t j = 0; j < width; ++j) centre[j] += (point[j] - centre[j]) * share;
            }
        };
    });
}

// Runs a round for each of `steps`, on every so many of the points. It moves the centres in place,
// and writes the labels of the last round's points. A centre without points stays where it is.
inline void kmeans(const float* points, size_t count, size_t width, float* centres, size_t cells,
                   const std::vector<size_t>& steps, bool by_direction, size_t threads,
                   uint32_t* labels) {
    const std::unique_ptr<int8_t[]> rounded(new int8_t[count * width]);
    std::vector<Probe> all(count), probes;
    run_ranges(count, 1024, threads, [&] {
        return [&](size_t first, size_t size) {
            for (size_t i = first; i < first + size; ++i) {
                all[i] = make_probe(points + i * width, width, &rounded[i * width]);
            }
        };
    });
    for (const size_t step : steps) {
        require(step > 0, "steps");
        probes.clear();
        for (size_t i = 0; i < count; i += step) probes.push_back(all[i]);
        const CentreFinder finder(centres, cells, width, by_direction);
        run_ranges(probes.size(), 384, threads, [&] {
            return [&](size_t first, size_t size) {
                finder.find(&probes[first], size, labels + first);
            };
        });
        move_centres(points, probes.size(), step, width, labels, centres, cells, threads);
    }
}

}  // namespace eigenpack
