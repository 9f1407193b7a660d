#include "thread_pool.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <chrono>
#include <condition_variable>
#include <thread>

namespace eigenpack {
namespace {

// A thread that has nothing to do keeps checking for this long before it sleeps, because waking it
// takes longer than a small batch. A longer time bridges longer pauses, and wastes more of a core.
constexpr std::chrono::microseconds kAwake{150};
// A helper ends after sleeping for this long, so that an idle process has no threads of ours.
constexpr std::chrono::milliseconds kAsleep{500};

// Returns true as soon as `is_done` does, or false if it has not after kAwake.
template <class IsDone>
bool stay_awake_until(IsDone is_done) {
    const auto end = std::chrono::steady_clock::now() + kAwake;
    while (!is_done()) {
        if (std::chrono::steady_clock::now() > end) return false;
        std::this_thread::yield();
    }
    return true;
}

struct Job {
    const std::function<void()>& work;
    size_t vacancies;  // This many more helpers may join.
    std::atomic<size_t> working{0};
};

class Pool {
public:
    void run(size_t helpers, const std::function<void()>& work) {
        Job job{work, helpers};
        offer(job);
        work();
        withdraw(job);
        const auto is_done = [&] { return job.working == 0; };
        if (stay_awake_until(is_done)) return;
        std::unique_lock<std::mutex> guard(lock_);
        ++sleeping_callers_;
        job_done_.wait(guard, is_done);
        --sleeping_callers_;
    }

private:
    void offer(Job& job) {
        const size_t helpers = job.vacancies;
        {
            const std::lock_guard<std::mutex> guard(lock_);
            jobs_.push_back(&job), has_jobs_ = true;
            try {
                for (; helpers_ < helpers; ++helpers_) std::thread(&Pool::help, this).detach();
            } catch (const std::exception&) {
                // The system allows no more threads; those that started share the tasks.
            }
        }
        for (size_t i = 0; i < helpers; ++i) job_offered_.notify_one();
    }

    void withdraw(Job& job) {
        const std::lock_guard<std::mutex> guard(lock_);
        jobs_.erase(std::remove(jobs_.begin(), jobs_.end(), &job), jobs_.end());
        has_jobs_ = !jobs_.empty();
    }

    // Waits for a job and joins it. Returns null if none came, and the helper must then end.
    Job* join() {
        std::unique_lock<std::mutex> guard(lock_, std::defer_lock);
        if (!stay_awake_until([&] { return has_jobs_ && guard.try_lock(); })) guard.lock();
        if (!job_offered_.wait_for(guard, kAsleep, [&] { return !jobs_.empty(); })) {
            --helpers_;
            return nullptr;
        }
        Job* job = jobs_.front();
        ++job->working;
        if (--job->vacancies == 0) jobs_.erase(jobs_.begin());
        has_jobs_ = !jobs_.empty();
        return job;
    }

    void help() {
        while (Job* job = join()) {
            job->work();
            --job->working;  // The caller may destroy the job from here on.
            if (sleeping_callers_ == 0) continue;
            const std::lock_guard<std::mutex> guard(lock_);
            job_done_.notify_all();
        }
    }

    std::mutex lock_;
    std::condition_variable job_offered_, job_done_;
    std::vector<Job*> jobs_;  // These have vacancies.
    size_t helpers_ = 0;
    std::atomic<bool> has_jobs_{false};
    std::atomic<size_t> sleeping_callers_{0};
};

// A pool is never destroyed, because its helpers may outlive the interpreter. A forked child has
// none of the helpers, and one of them may have held the lock, so the child starts a new pool.
Pool* pool = [] {
#ifndef _WIN32
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
    return new Pool;
}();

}  // namespace

void run_with_helpers(size_t helpers, const std::function<void()>& work) {
    pool->run(helpers, work);
}

}  // namespace eigenpack
