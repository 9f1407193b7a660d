// These are the shared basics: checks, aligned buffers, views and scratch memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

namespace eigenpack {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline void require(bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(std::string("inconsistent arrays: ") + what);
}

constexpr size_t pieces(size_t count, size_t size) { return (count + size - 1) / size; }
constexpr size_t padded(size_t count, size_t size) { return pieces(count, size) * size; }

template <class T>
struct CacheAligned {
    using value_type = T;
    CacheAligned() = default;
    template <class U>
    CacheAligned(const CacheAligned<U>&) {}
    T* allocate(size_t n) {
        return static_cast<T*>(operator new(n * sizeof(T), std::align_val_t(64)));
    }
    void deallocate(T* p, size_t) { operator delete(p, std::align_val_t(64)); }
    bool operator==(const CacheAligned&) const { return true; }
    bool operator!=(const CacheAligned&) const { return false; }
};

template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

template <class Vector>
void hold(Vector& vector, size_t size) {
    if (vector.size() < size) vector.resize(size);
}

// Prefetches every cache line of those bytes. GCC drops a function that does nothing but prefetch,
// so this one also holds an empty statement that GCC must keep.
inline void fetch(const void* first, size_t bytes) {
    const uintptr_t end = uintptr_t(first) + bytes;
    for (uintptr_t at = uintptr_t(first) / 64 * 64; at < end; at += 64) {
        __builtin_prefetch(reinterpret_cast<const void*>(at));
        asm volatile("");
    }
}

// A view points to memory that Python owns.
template <class T>
struct View {
    const T* data = nullptr;
    size_t size = 0;
    const T& operator[](size_t i) const { return data[i]; }
};

// This lends working memory that is kept between calls, because allocating it would take as long as
// a query. It uses no lock, so a forked child cannot inherit a lock that is held.
template <class T>
class Reused {
public:
    Reused() {
        for (std::atomic<T*>& place : spare_) {
            if (place.load(std::memory_order_relaxed)) own_.reset(place.exchange(nullptr));
            if (own_) return;
        }
        own_ = std::make_unique<T>();
    }
    Reused(Reused&&) = default;
    ~Reused() {
        for (std::atomic<T*>& place : spare_) {
            T* empty = nullptr;
            if (!own_) return;
            if (place.compare_exchange_strong(empty, own_.get())) own_.release();
        }
    }

    T& operator*() const { return *own_; }

private:
    static inline std::atomic<T*> spare_[64] = {};
    std::unique_ptr<T> own_;
};

}  // namespace eigenpack
