// This is Lloyd's k-means, with distances computed from points that are rounded to bytes.
#pragma once

#include "panels.h"
#include "thread_pool.h"

namespace eigenpack {

// Moves the centres in place and labels each point. A centre without points stays where it is.
inline void kmeans(const float* points, size_t count, size_t width, float* centres, size_t cells,
                   size_t rounds, bool by_direction, size_t threads, uint32_t* labels) {
    Buffer<int8_t> rounded(count * width);
    std::vector<Probe> probes(count);
    run_ranges(count, 1024, threads, [&] {
        return [&](size_t first, size_t size) {
            for (size_t i = first; i < first + size; ++i) {
                probes[i] = make_probe(points + i * width, width, &rounded[i * width]);
            }
        };
    });
    for (size_t round = 0; round < rounds; ++round) {
        const CentreFinder finder(centres, cells, width, by_direction);
        run_ranges(count, 384, threads, [&] {
            return [&](size_t first, size_t size) {
                finder.find(&probes[first], size, labels + first);
            };
        });
        run_ranges(cells, pieces(cells, threads), threads, [&] {
            return [&](size_t first, size_t size) {
                std::vector<float> members(size);
                for (size_t i = 0; i < count; ++i) {
                    if (labels[i] - first >= size) continue;
                    const float share = 1 / ++members[labels[i] - first];
                    float* __restrict centre = centres + labels[i] * width;
                    const float* point = points + i * width;
                    for (size_t j = 0; j < width; ++j) centre[j] += (point[j] - centre[j]) * share;
                }
            };
        });
    }
}

}  // namespace eigenpack
