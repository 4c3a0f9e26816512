/* Asks the CPU what it runs. This file is compiled for the oldest CPU of its kind. */
#include "primitives.h"

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

extern const StapesPrimitives stapes_portable, stapes_avx2, stapes_avx512_vnni, stapes_neon, stapes_neon_dot;

int stapes_supported_primitives(const StapesPrimitives **supported) {
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
            supported[count++] = &stapes_avx512_vnni;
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
