// Preloading this library hides AVX-512 from a process, so that every library in it chooses the
// kernels that it would on a processor with AVX2 alone. It needs Linux, and a processor whose flags
// in /proc/cpuinfo include cpuid_fault. `race.py --avx2` builds and preloads it.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// These bits of CPUID's leaf 7 announce the parts of AVX-512, and VNNI and AMX.
static const unsigned kInEbx = 0xDC230000, kInEcx = 0x00005842, kInEdx = 0x03C0010C;
static const unsigned kInEaxOfSubleaf1 = 0x30;

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

// The instruction CPUID now faults. This handler runs it, and clears those bits of its answer.
static void answer_cpuid(int signal_number, siginfo_t* info, void* context) {
    greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
    const unsigned char* code = (const unsigned char*)registers[REG_RIP];
    if (info->si_code != SI_KERNEL || code[0] != 0x0F || code[1] != 0xA2) {
        signal(signal_number, SIG_DFL);  // This is a real fault, which now ends the process.
        return;
    }
    const unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
    unsigned a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && subleaf == 0) b &= ~kInEbx, c &= ~kInEcx, d &= ~kInEdx;
    if (leaf == 7 && subleaf == 1) a &= ~kInEaxOfSubleaf1;
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void hide_avx512(void) {
    const struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(0) == 0) return;
    perror("AVX-512 cannot be hidden on this machine");
    exit(1);
}
