// This runs tasks on a pool of threads, which stay between calls. Starting a thread takes as long
// as several queries do.
#pragma once

#include <exception>
#include <functional>
#include <mutex>

#include "support.h"

namespace eigenpack {

// Calls `work` on this thread, and on up to `helpers` threads of the pool at the same time. It
// returns once all those calls have. A helper that comes after this thread's call has ended is
// turned away, so the work must not depend on any. `work` must not throw.
void run_with_helpers(size_t helpers, const std::function<void()>& work);

// Runs tasks 0 to count - 1. Each thread calls make_worker() once, and then calls the worker that
// it returns for each of the thread's tasks.
template <class MakeWorker>
void run_tasks(size_t count, size_t threads, MakeWorker make_worker) {
    if (std::min(threads, count) <= 1) {
        auto work = make_worker();
        for (size_t task = 0; task < count; ++task) work(task);
        return;
    }
    std::atomic<size_t> next{0};
    std::exception_ptr failure;
    std::mutex lock;
    run_with_helpers(std::min(threads, count) - 1, [&] {
        try {
            auto work = make_worker();
            for (size_t task; (task = next.fetch_add(1)) < count;) work(task);
        } catch (...) {
            const std::lock_guard<std::mutex> guard(lock);
            failure = std::current_exception();
            next = count;
        }
    });
    if (failure) std::rethrow_exception(failure);
}

// Runs tasks over rows: the worker takes (first, count), for at most `size` rows at a time.
template <class MakeWorker>
void run_ranges(size_t rows, size_t size, size_t threads, MakeWorker make_worker) {
    run_tasks(pieces(rows, size), threads, [&] {
        return [=, work = make_worker()](size_t task) mutable {
            work(task * size, std::min(size, rows - task * size));
        };
    });
}

}  // namespace eigenpack
