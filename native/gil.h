// This releases Python's global lock (the GIL) for a search that may take only microseconds.
//
// A thread that finds the GIL taken goes to sleep, and waking it takes longer than such a search.
// A thread that has just come back from one search usually starts the next within a few
// microseconds. So others wait for that without sleeping, and callers on several threads scale.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>

namespace eigenpack {

class BrieflyUnlocked {
public:
    BrieflyUnlocked() : state_(PyEval_SaveThread()) { taken_until_.store({}); }
    BrieflyUnlocked(const BrieflyUnlocked&) = delete;

    // If the interpreter is shutting down, taking the GIL ends a daemon thread by unwinding it.
    ~BrieflyUnlocked() noexcept(false) {
        const Clock::time_point start = Clock::now();
        for (Clock::time_point now = start; now < start + kLongestWait; now = Clock::now()) {
            Clock::time_point until = taken_until_.load();
            if (now >= until && taken_until_.compare_exchange_weak(until, now + kTurn)) break;
        }
        PyEval_RestoreThread(state_);
    }

private:
    using Clock = std::chrono::steady_clock;

    // A caller is expected back within this time. Longer suits slower callers, and wastes more time
    // on those that do not come back.
    static constexpr std::chrono::microseconds kTurn{10};
    static constexpr std::chrono::microseconds kLongestWait{40};  // Sleeping costs about this much.
    static inline std::atomic<Clock::time_point> taken_until_{};

    PyThreadState* const state_;
};

}  // namespace eigenpack
