/* Asks the CPU what it runs. This file is compiled for the oldest CPU of its kind. */
#include "primitives.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

extern const StapesPrimitives stapes_portable, stapes_avx2, stapes_avx_vnni, stapes_avx512_vnni, stapes_neon,
    stapes_neon_dot;

#if defined(__x86_64__)
/* Clang's __builtin_cpu_supports learnt of it only lately. A virtual machine is slow to answer, so it is asked once. */
static int has_avx_vnni;

__attribute__((constructor)) static void ask_for_avx_vnni(void) {
    unsigned a, b, c, d;
    has_avx_vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & bit_AVXVNNI;
}
#endif

int stapes_supported_primitives(const StapesPrimitives **supported) {
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
            supported[count++] = &stapes_avx512_vnni;
        if (has_avx_vnni)
            supported[count++] = &stapes_avx_vnni;
        supported[count++] = &stapes_avx2;
    }
#elif defined(__aarch64__)
#if defined(__APPLE__)
    supported[count++] = &stapes_neon_dot;
#elif defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        supported[count++] = &stapes_neon_dot;
#endif
    supported[count++] = &stapes_neon;
#endif
    supported[count++] = &stapes_portable;
    return count;
}
