#include "dispatch.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <atomic>
#include <stdexcept>

#include "kernels.h"

namespace eigenpack {

extern const Kernels portable_kernels, avx2_kernels, avx2vnni_kernels, avx512_kernels,
    avx512vnni_kernels, neon_kernels;

namespace {

#if defined(__x86_64__)
struct Leaf {
    unsigned a = 0, b = 0, c = 0, d = 0;
    Leaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d); }
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// Returns a bit for each set of registers that the operating system saves for a thread.
unsigned saved_registers() {
    unsigned low = 0, high;
    if (has_all(Leaf(1, 0).c, bit_OSXSAVE)) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

// CPUID is read here, because not every compiler for Windows has __builtin_cpu_supports.
std::vector<const Kernels*> supported() {
    std::vector<const Kernels*> tables;
#if defined(__x86_64__)
    constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xe6;
    const Leaf basic(1, 0), extended(7, 0);
    const bool avx2 = has_all(saved_registers(), kAvxRegisters) &&
                      has_all(basic.c, bit_AVX | bit_FMA) && has_all(extended.b, bit_AVX2);
    const bool avx512 =
        avx2 && has_all(saved_registers(), kAvx512Registers) &&
        has_all(extended.b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    if (avx512 && has_all(extended.c, bit_AVX512VNNI)) tables.push_back(&avx512vnni_kernels);
    if (avx512) tables.push_back(&avx512_kernels);
#ifdef HAS_AVX_VNNI
    constexpr unsigned kAvxVnni = 1 << 4;
    if (avx2 && has_all(Leaf(7, 1).a, kAvxVnni)) tables.push_back(&avx2vnni_kernels);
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
