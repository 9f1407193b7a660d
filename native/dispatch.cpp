#include "dispatch.h"

#ifdef HAS_AVX_VNNI
#include <cpuid.h>
#endif

#include <atomic>
#include <stdexcept>

#include "kernels.h"

namespace eigenpack {

extern const Kernels portable_kernels, avx2_kernels, avx2vnni_kernels, avx512_kernels,
    avx512vnni_kernels, neon_kernels;

namespace {

std::vector<const Kernels*> supported() {
    std::vector<const Kernels*> tables;
#if defined(__x86_64__)
    __builtin_cpu_init();
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx512 && __builtin_cpu_supports("avx512vnni")) tables.push_back(&avx512vnni_kernels);
    if (avx512) tables.push_back(&avx512_kernels);
#ifdef HAS_AVX_VNNI
    // Older compilers have no name for this feature, so its bit is read from CPUID.
    unsigned features = 0, unused;
    __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    if (avx2 && features >> 4 & 1) tables.push_back(&avx2vnni_kernels);
#endif
    if (avx2) tables.push_back(&avx2_kernels);
#elif defined(__aarch64__)
    tables.push_back(&neon_kernels);
#endif
    tables.push_back(&portable_kernels);
    return tables;
}

std::atomic<const Kernels*> selected{supported().front()};

}  // namespace

const Kernels& kernels() { return *selected.load(std::memory_order_relaxed); }

std::vector<std::string> supported_kernels() {
    std::vector<std::string> names;
    for (const Kernels* table : supported()) names.emplace_back(table->name);
    return names;
}

void select_kernels(const std::string& name) {
    for (const Kernels* table : supported()) {
        if (name == table->name) return selected.store(table);
    }
    throw std::invalid_argument("this processor has no kernels named " + name);
}

}  // namespace eigenpack
