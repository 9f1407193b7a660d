// These replacements for SQLite's system calls keep a collection from losing its locks.
//
// SQLite takes POSIX record locks. A process loses all of those on a file when it closes any
// descriptor of that file, as copying or hashing the folder does. Another process may then delete
// the log, or overwrite it while it is being read. These replacements take the same locks, on the
// same bytes, as open file description locks on one private descriptor for each file. Closing
// another descriptor does not release them. They conflict with POSIX locks, so any other SQLite
// still sees them.
//
// Calls on files that are not a collection's pass through unchanged. Windows needs none of this,
// since its locks belong to the handle that took them.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#ifndef _WIN32
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace nb = nanobind;

namespace eigenpack {
namespace {

#ifdef F_OFD_SETLK

// This descriptor holds all of this process's locks on one file. It is never mapped, because a
// forked child's copy of the mapping would keep the locks after this process had died.
struct LockHolder {
    dev_t device;
    ino_t inode;
    int descriptor = -1;

    LockHolder(dev_t device, ino_t inode) : device(device), inode(inode) {}
    ~LockHolder() {
        if (descriptor < 0) return;
        struct flock everything = {};
        everything.l_type = F_UNLCK;
        fcntl(descriptor, F_OFD_SETLK, &everything);  // A child may not have closed its copy yet.
        close(descriptor);
    }
};

// These are never destroyed, since a thread may still close a file while the process exits.
std::mutex& mutex = *new std::mutex;
std::string& database_name = *new std::string;
// The key is SQLite's own descriptor.
auto& holders = *new std::map<int, std::shared_ptr<LockHolder>>;

bool is_of_a_collection(std::string_view path) {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return name == database_name || name == database_name + "-shm";
}

bool can_hold_locks(int descriptor) {
    struct flock probe = {};
    probe.l_type = F_RDLCK;
    return fcntl(descriptor, F_OFD_GETLK, &probe) == 0;
}

// Returns null, and leaves errno set, if the file cannot be opened a second time.
std::shared_ptr<LockHolder> holder_of(const char* path, int descriptor) {
    struct stat file, again;
    if (fstat(descriptor, &file) != 0) return nullptr;
    for (const auto& [_, holder] : holders) {
        if (holder->descriptor >= 0 && holder->device == file.st_dev &&
            holder->inode == file.st_ino) {
            return holder;
        }
    }
    auto holder = std::make_shared<LockHolder>(file.st_dev, file.st_ino);
    holder->descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (holder->descriptor < 0) holder->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (holder->descriptor < 0 || fstat(holder->descriptor, &again) != 0) return nullptr;
    if (again.st_dev == file.st_dev && again.st_ino == file.st_ino) return holder;
    errno = ESTALE;
    return nullptr;
}

int open_file(const char* path, int flags, int mode) {
    const int descriptor = open(path, flags, mode);
    if (descriptor < 0 || !is_of_a_collection(path) || !can_hold_locks(descriptor)) {
        return descriptor;
    }
    const std::lock_guard<std::mutex> turn(mutex);
    if (auto holder = holder_of(path, descriptor)) {
        holders[descriptor] = std::move(holder);
        return descriptor;
    }
    const int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

int close_file(int descriptor) {
    {
        const std::lock_guard<std::mutex> turn(mutex);
        holders.erase(descriptor);
    }
    return close(descriptor);
}

int control_file(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void* argument = va_arg(rest, void*);  // The C library reads it in the same way.
    va_end(rest);
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) {
        const std::lock_guard<std::mutex> turn(mutex);
        if (const auto found = holders.find(descriptor); found != holders.end()) {
            descriptor = found->second->descriptor;
            command = command == F_SETLK ? F_OFD_SETLK
                                         : (command == F_GETLK ? F_OFD_GETLK : F_OFD_SETLKW);
            static_cast<struct flock*>(argument)->l_pid = 0;
        }
    }
    return fcntl(descriptor, command, argument);
}

// Closes a forked child's copies of the lock descriptors. The child would otherwise share the
// parent's locks, and could release them or keep them after the parent had died.
void let_go_in_child() {
    for (const auto& [_, holder] : holders) {
        if (holder->descriptor >= 0) close(holder->descriptor);
        holder->descriptor = -1;
    }
    mutex.unlock();
}

nb::dict lock_keeping_calls(const std::string& name) {
    static std::once_flag once;
    std::call_once(once, [&] {
        database_name = name;
        pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, let_go_in_child);
    });
    nb::dict calls;
    calls["close"] = reinterpret_cast<uintptr_t>(&close_file);
    calls["fcntl"] = reinterpret_cast<uintptr_t>(&control_file);
    // This is set last, because it needs the other calls.
    calls["open"] = reinterpret_cast<uintptr_t>(&open_file);
    return calls;
}

#else

nb::dict lock_keeping_calls(const std::string&) { return {}; }

#endif

}  // namespace

void bind_locks(nb::module_& m) { m.def("lock_keeping_calls", lock_keeping_calls); }

}  // namespace eigenpack
